"""Engines that say what they were asked, behind the real front."""

import http.client
import json
import socket
import threading
import time
import uuid
from contextlib import ExitStack, closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

from k3prov.agent import haproxy
from k3prov.agent.http_client import authority
from tests.in_lab.support import require_lab
from tests.lab.front import free_ports, running_front

CHAT = "/v1/chat/completions"


class Engine(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, address, port):
        self.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        super().__init__((address, port), Handler)
        self.address, self.url = address, f"http://{authority(address, port)}"
        self.asked, self.stored, self.open = [], set(), 0
        self.proceed = threading.Event()  # a request with "hold" waits for it
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.proceed.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.send(*self.reply(self.server, self.read_body()))

    def reply(self, engine, body):
        if self.path in ("/health", "/metrics", "/get_server_info"):
            return 200, f"vllm:num_requests_running {engine.open}\n".encode()
        engine.asked.append({"path": self.path, "body": body, "headers": self.headers})
        request = json.loads(body) if body.startswith(b"{") else {}
        in_path = self.path.partition("/v1/responses/")[2].partition("/")[0]
        if (named := request.get("previous_response_id") or in_path) and named not in engine.stored:
            return 404, b"{}"
        # Under P/D, "hold" names the pool that waits.
        handover = request.get("kv_transfer_params") or {}
        if request.get("hold") in (True, "prefill" if handover.get("do_remote_decode") else "decode"):
            engine.open += 1
            engine.proceed.wait(60)
            engine.open -= 1
        engine.stored.add(name := f"resp_{uuid.uuid4().hex}")
        said = {"id": name, "engine": engine.address, "prefill": handover.get("prefill")}
        return 200, json.dumps(said | {"kv_transfer_params": {"prefill": engine.address}}).encode()

    do_GET = do_POST = do_DELETE = answer

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        parts = []
        while size := int(self.rfile.readline(), 16):
            parts.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(parts)

    def send(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def front_of(folder, wanted, **settings):
    """`wanted` is the number of replicas, or by pool the addresses. The front gets `engines`, by address."""
    require_lab()
    pools = wanted if isinstance(wanted, dict) else {"vllm": [f"127.0.0.{11 + n}" for n in range(wanted)]}
    (port,) = free_ports(1)
    with ExitStack() as stack:
        engines = {address: Engine(address, port) for addresses in pools.values() for address in addresses}
        stack.callback(lambda: [engine.stop() for engine in engines.values()])
        front = stack.enter_context(running_front(folder, pools, port, **settings))
        stack.enter_context(mock.patch.object(haproxy, "SOCKET", front.socket))
        front.engines = engines
        yield front


def send(front, path, body=None, method=None, source="127.0.0.1", **headers):
    """The response, with its JSON as `said`. In the names of `headers`, `_` stands for `-`."""
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    headers = {"Content-Type": "application/json"} | {k.replace("_", "-"): v for k, v in headers.items()}
    connection = http.client.HTTPConnection("127.0.0.1", front.port, timeout=70, source_address=(source, 0))
    with closing(connection):
        connection.request(method or ("GET" if data is None else "POST"), path, data, headers)
        response = connection.getresponse()
        response.text = response.read().decode()
    response.said = json.loads(response.text) if response.text.startswith("{") else None
    return response


def engine_for(front, body, path=CHAT, **headers):
    response = send(front, path, body, **headers)
    assert response.status == 200, response.text
    return response.said["engine"]


def turn(conversation, number, opening=None):
    """The body of a conversation's turn, counted from 0. All have one system prompt."""
    messages = [{"role": "system", "content": "You are an agent. " * 300}]
    messages.append({"role": "user", "content": opening or f"Task {conversation}"})
    for earlier in range(number):
        messages.append({"role": "assistant", "content": f"Step {earlier} of {conversation}"})
        messages.append({"role": "user", "content": "Go on"})
    return {"model": "m", "messages": messages}


def eventually(holds, seconds=20):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)
