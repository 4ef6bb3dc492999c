"""Requests a completion, and the load, from the servers on this host."""

from __future__ import annotations

import json
import socket
import threading
import time
from contextlib import suppress
from typing import Any, NamedTuple

from . import haproxy
from .access_log import PROBE_QUERY
from .files import read_env_file
from .http_client import authority, request

_PAGE_TIMEOUT_S = 5  # for a route that does not wait for the engine
_POLL_S = 2
_INTERNAL_KEY_FILE = "/etc/k3prov/private/named-keys.env"


class Server(NamedTuple):
    address: str
    port: int
    key: str | None
    tls: bool = False
    query: str = ""  # for an engine, so that `logs` can hide the requests

    def request(self, path: str, body: Any = None, timeout: float = _PAGE_TIMEOUT_S) -> tuple[int, str]:
        """The status and the text. Raises OSError."""
        headers, context = {"Content-Type": "application/json"}, None
        if self.key:
            headers["Authorization"] = f"Bearer {self.key}"
        if self.tls:
            import ssl  # slow to import

            # The server is this host's own, and its certificate is for the name that clients use.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        url = f"{'https' if self.tls else 'http'}://{authority(self.address, self.port)}{path}{self.query}"
        response = request(url, timeout, json.dumps(body).encode() if body else None, headers, tls=context)
        return response.status, response.text

    def page(self, path: str) -> str:
        """The text at a path, or nothing on any error."""
        with suppress(OSError):
            status, text = self.request(path)
            return text if status == 200 else ""
        return ""


def api_key(env_file: str) -> str | None:
    """The engines' key, or where there are only named keys, the gateway's for k3prov's own requests."""
    with suppress(OSError):
        return (read_env_file(_INTERNAL_KEY_FILE) | read_env_file(env_file)).get("VLLM_API_KEY")
    return None


def _completion_text(body: str) -> str:
    try:
        choice = json.loads(body)["choices"][0]
        message = choice.get("message") or {}
        texts = [choice.get("text"), *map(message.get, ("content", "reasoning", "reasoning_content"))]
        return next((text for text in texts if text and text.strip()), "")
    except (ValueError, LookupError, TypeError, AttributeError):
        return ""


def _check_health(server: Server) -> tuple[Server, str]:
    """Where the server listens, and why it is not ready, if it is not."""
    try:
        status, text = server.request("/health")
    except ConnectionRefusedError:
        if server.address == "localhost":
            return server, "nothing listens yet"
        return _check_health(server._replace(address="localhost"))
    except OSError as error:
        return server, f"/health: {error}"
    # vllm-router is "unhealthy" while any one engine is down, though it serves from the others.
    ready = status in (200, 401) or text.startswith("Unhealthy servers")
    return server, "" if ready else f"/health gave HTTP {status}"


def _complete(server: Server, model: str, prompt: str, timeout: int) -> tuple[str, str]:
    # A plain completion needs no chat template and passes through no parser, so it comes first.
    forms: dict[str, dict[str, Any]] = {
        "/v1/completions": {"prompt": prompt},
        "/v1/chat/completions": {"messages": [{"role": "user", "content": prompt}]},
    }
    common, problems = {"model": model, "max_tokens": 8, "temperature": 0}, []
    for path, form in forms.items():
        try:
            status, reply = server.request(path, common | form, timeout)
        except socket.timeout:
            return "silent", f"no completion in {timeout} s"
        except OSError as error:
            return "error", f"the connection broke: {error}"
        if status == 200 and (text := _completion_text(reply)):
            return "answered", text
        if status == 503:
            return "loading", f"HTTP 503: {reply[:300]}"
        problems.append("the completion is empty" if status == 200 else f"HTTP {status}: {reply[:300]}")
    return "error", problems[0]


def request_completion(
    address: str, port: int, key: str | None, model: str, prompt: str, timeout: int, tls: bool = False
) -> tuple[str, str]:
    """The outcome (answered, loading, silent or error), with the completion or the reason."""
    server, not_ready = _check_health(Server(address, port, key, tls))
    return ("loading", not_ready) if not_ready else _complete(server, model, prompt, timeout)


def _series(metrics: str, names: list[str]) -> list[str]:
    return [line for line in metrics.splitlines() if line.partition("{")[0].partition(" ")[0] in names]


def _workers(router: Server) -> str:
    """As vllm-router lists them. Where HAProxy runs, vllm-router follows its list."""
    with suppress(OSError):
        listed = [engine for engine in haproxy.engines() if not engine.drained]
        return json.dumps({"workers": [{"url": e.url, "is_healthy": e.in_rotation} for e in listed]})
    return router.page("/workers")


def _check_service(name: str, server: Server, model: str, options: dict[str, Any]) -> dict[str, Any]:
    """Request a completion, and read an engine's metrics or a router's workers."""
    server, not_ready = _check_health(server)
    reply: dict[str, Any] = {"workers": _workers(server)} if name == "router" else {}
    if not_ready:
        return reply | {"outcome": "loading", "text": not_ready}
    # A router or gateway passes /metrics on to any one engine, so only an engine's own count.
    names, timeout = options["metrics"], options["timeout"]
    before = server.page("/metrics") if name == "vllm" else ""
    reply["metrics"] = "\n".join(_series(before, names["all"]))
    results: list[tuple[str, str]] = []
    thread = threading.Thread(
        target=lambda: results.append(_complete(server, model, options["prompt"], timeout)), daemon=True
    )
    began, progressed = time.monotonic(), False
    thread.start()
    # A reply that trickles in would outlast the socket's own timeout.
    while not results and time.monotonic() - began < timeout + _POLL_S:
        thread.join(min(_POLL_S, timeout / 2))
        if not results and before and (now := server.page("/metrics")):
            progressed |= _series(now, names["progress"]) != _series(before, names["progress"])
            queued = any(line.split()[-1].strip("0.") for line in _series(now, [names["waiting"]]))
            if progressed and queued and not options["queue"]:
                break
    elapsed = time.monotonic() - began
    outcome, text = results[0] if results else ("silent", f"no completion in {elapsed:.0f} s")
    return reply | {"outcome": outcome, "text": text, "busy": progressed and outcome == "silent"}


def check_services(options: dict[str, Any], systemctl_show: str) -> dict[str, Any]:
    """Check the running servers in parallel. The replies have the form of a recording's commands."""
    units = [set(block.splitlines()) for block in systemctl_show.split("\n\n")]
    units = [unit for unit in units if not any(line.startswith("SubState=auto-restart") for line in unit)]
    active = {"ActiveState=active", "ActiveState=activating"}
    running = {line for unit in units if unit & active for line in unit}
    replies: dict[str, Any] = {}

    def check(name: str, server: Server, model: str) -> None:
        reply = json.dumps(_check_service(name, server, model, options))
        replies[options["reply"] + name] = {"rc": 0, "stdout": reply, "stderr": ""}

    threads = []
    # The controller reports a damaged file.
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        with open(options["state"], encoding="utf-8") as file:
            state = json.load(file)
        for name, service in state["services"].items():
            # The key must not go to whatever has taken a stopped service's port.
            is_running = f"Id=k3prov-{name}.service" in running
            if name in options["services"] and service["http_port"] and is_running:
                tls = name == "gateway" and state["endpoint"].startswith("https:")
                server = Server(state["address"], service["http_port"], api_key(options["env_file"]), tls)
                server = server._replace(query=PROBE_QUERY) if name == "vllm" else server
                threads.append(threading.Thread(target=check, args=(name, server, state["model"])))
                threads[-1].start()
    for thread in threads:
        thread.join()
    return replies
