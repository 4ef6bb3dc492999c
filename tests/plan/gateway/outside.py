"""What a client on the machine, which is none of the lab's hosts, can get from them."""

import http.client
import json
import ssl
from contextlib import closing
from urllib.parse import urlsplit

from tests import lab

CHAT = {
    "model": lab.MODEL_ID,
    "messages": [{"role": "user", "content": "The capital of France?"}],
    "max_tokens": 8,
}


def ask(url, key=None, method="GET", body=None, trust=None, timeout=120):
    """The status and the body. `trust` is the file of the certificate that an https server must show."""
    parts = urlsplit(url)
    if parts.scheme == "https":
        context = ssl.create_default_context(cafile=trust)
        connection = http.client.HTTPSConnection(parts.netloc, timeout=timeout, context=context)
    else:
        connection = http.client.HTTPConnection(parts.netloc, timeout=timeout)
    headers = {"Content-Type": "application/json"} | (
        {"Authorization": f"Bearer {key}".encode()} if key else {}
    )
    with closing(connection):
        path = url.removeprefix(f"{parts.scheme}://{parts.netloc}")
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def chat(endpoint, key, trust=None, **more):
    return ask(f"{endpoint}/chat/completions", key, "POST", CHAT | more, trust)


def http_ports(cluster, host):
    """Those of the host's deployed services, with the router's port for metrics."""
    services = json.loads(cluster.run(host, "cat /etc/k3prov/deployment.json").stdout)["services"]
    ports = {service["http_port"] for service in services.values() if service["http_port"]}
    return ports | set(services.get("router", {}).get("ports", ()))


def is_open(address, port):
    with closing(http.client.HTTPConnection(address, port, timeout=10)) as connection:
        try:
            connection.connect()
        except ConnectionRefusedError:
            return False
        return True


def open_ports(cluster, *hosts):
    return {
        (host, port)
        for host in hosts
        for port in http_ports(cluster, host)
        if is_open(cluster.host(host).address, port)
    }
