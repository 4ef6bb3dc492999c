"""Asking the lab's deployments, as their clients and their operators would."""

import json
import re
import threading
import time
import urllib.request
from collections import namedtuple
from contextlib import contextmanager

from tests import lab

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
Request = namedtuple("Request", "began ended error")


def fetch(url, body=None, key=None):
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
    request = urllib.request.Request(url, body and json.dumps(body).encode(), headers)
    with DIRECT.open(request, timeout=60) as response:
        return json.load(response)


def chat(endpoint, key=None):
    body = {"model": lab.MODEL_ID, "messages": [{"role": "user", "content": "Hello"}]}
    return fetch(f"{endpoint}/chat/completions", body, key)["choices"][0]["message"]["content"]


def rotation(host):
    """The addresses of the engines that the host's HAProxy sends new requests to."""
    page = host.run("curl -s -m 5 127.0.0.1:29000/metrics 127.0.0.1:29001/metrics").stdout
    sample = r'^haproxy_server_%s{proxy="(?:engines|prefill|decode)",server="(.*):\d+"%s} 1$'
    up, weighted = (
        re.findall(sample % parts, page, re.M) for parts in (("status", ',state="UP"'), ("weight", ""))
    )
    return sorted(set(up) & set(weighted))


def unit(cluster, host, service, field):
    return cluster.run(host, f"systemctl show --value -p {field} k3prov-{service}").stdout.strip()


def engine(cluster, host, key=None):
    """What the stand-in on a host says of itself. With a key, only its own host can ask."""
    state = json.loads(cluster.run(host, "cat /etc/k3prov/deployment.json").stdout)
    url = f"http://localhost:{state['services']['vllm']['http_port']}/standin"
    header = f"Authorization: Bearer {key}" if key else ""
    return json.loads(cluster.run(host, f"curl -s -H @- {url}", stdin=header).stdout)


@contextmanager
def constant_load(endpoint, seconds, clients=4, key=lambda: None, log=None):
    """Streams that take `seconds` each, and which a router cannot retry once they have begun.

    Yields the outcome of every request: None for one that came whole, and otherwise what went wrong.
    The list `log` also gets each one's times.
    """
    outcomes, done = [], threading.Event()
    body = json.dumps(
        {"model": lab.MODEL_ID, "prompt": "Hello", "stream": True, "standin_seconds": seconds}
    ).encode()

    def client():
        while not done.is_set():
            headers = {"Content-Type": "application/json", "Authorization": f"Bearer {key()}"}
            began = time.monotonic()
            try:
                with DIRECT.open(
                    urllib.request.Request(f"{endpoint}/completions", body, headers), timeout=120
                ) as reply:
                    text = reply.read().decode()
                outcome = None if text.rstrip().endswith("[DONE]") else f"cut short: {text[-80:]}"
            except Exception as error:
                outcome = repr(error)
            outcomes.append(outcome)
            if log is not None:
                log.append(Request(began, time.monotonic(), outcome))
            done.wait(0.5 if outcome else 0)

    threads = [threading.Thread(target=client) for _ in range(clients)]
    for thread in threads:
        thread.start()
    try:
        yield outcomes
    finally:
        done.set()
        for thread in threads:
            thread.join()
