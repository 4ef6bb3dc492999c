"""Asks the servers of this host for a completion, and for their load.

The probe is sent this file's text, so it imports only the standard library.
"""

from __future__ import annotations

import json
import socket
import threading
import time
from contextlib import suppress
from typing import Any, NamedTuple

_QUICK_S = 5  # for a route that does not wait for the engine
_LOOK_S = 2
_MAX_BYTES = 16 * 2**20


class Server(NamedTuple):
    address: str
    port: int
    key: str | None
    tls: bool = False

    def request(self, path: str, body: Any = None, timeout: float = _QUICK_S) -> tuple[int, str]:
        """Raises OSError. http.client, unlike urllib, never goes through the host's proxy."""
        # These take as long to import as the rest of the probe, and most hosts have nothing to ask.
        import http.client

        headers = {"Content-Type": b"application/json"}
        if self.key:
            headers["Authorization"] = f"Bearer {self.key}".encode()
        connection = http.client.HTTPConnection(self.address, self.port, timeout=timeout)
        if self.tls:
            import ssl

            # The server is this host's own, and its certificate is for the name that clients use.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            connection = http.client.HTTPSConnection(
                self.address, self.port, timeout=timeout, context=context
            )
        try:
            connection.request("POST" if body else "GET", path, json.dumps(body) if body else None, headers)
            response = connection.getresponse()
            return response.status, response.read(_MAX_BYTES).decode(errors="replace")
        except http.client.HTTPException as error:
            raise OSError(str(error)) from None
        finally:
            connection.close()

    def page(self, path: str) -> str:
        """Empty where it cannot be had."""
        with suppress(OSError):
            status, text = self.request(path)
            return text if status == 200 else ""
        return ""


def api_key(env_file: str) -> str | None:
    try:
        with open(env_file, encoding="utf-8") as file:
            return dict(line.rstrip("\n").partition("=")[::2] for line in file).get("VLLM_API_KEY")
    except OSError:
        return None


def text_of(body: str) -> str:
    try:
        choice = json.loads(body)["choices"][0]
        message = choice.get("message") or {}
        texts = [choice.get("text"), *map(message.get, ("content", "reasoning", "reasoning_content"))]
        return next((text for text in texts if text and text.strip()), "")
    except (ValueError, LookupError, TypeError, AttributeError):
        return ""


def reach(server: Server) -> tuple[Server, str]:
    """Where the server listens, and why it is not ready, if it is not."""
    try:
        status, text = server.request("/health")
    except ConnectionRefusedError:
        if server.address == "localhost":
            return server, "nothing listens yet"
        return reach(server._replace(address="localhost"))
    except OSError as error:
        return server, f"/health: {error}"
    # vllm-router is "unhealthy" while any one engine is down, though it serves from the others.
    ready = status in (200, 401) or text.startswith("Unhealthy servers")
    return server, "" if ready else f"/health gave HTTP {status}"


def complete(server: Server, model: str, prompt: str, timeout: int) -> tuple[str, str]:
    # A plain completion needs no chat template and passes through no parser, so it comes first.
    forms: dict[str, dict[str, Any]] = {
        "/v1/completions": {"prompt": prompt},
        "/v1/chat/completions": {"messages": [{"role": "user", "content": prompt}]},
    }
    problems = []
    for path, form in forms.items():
        try:
            status, reply = server.request(
                path, {"model": model, "max_tokens": 8, "temperature": 0, **form}, timeout
            )
        except socket.timeout:
            return "silent", f"no completion in {timeout} s"
        except OSError as error:
            return "error", f"the connection broke: {error}"
        if status == 200 and text_of(reply):
            return "answered", text_of(reply)
        if status == 503:
            return "loading", f"HTTP 503: {reply[:300]}"
        problems.append("the completion is empty" if status == 200 else f"HTTP {status}: {reply[:300]}")
    return "error", problems[0]


def ask(
    address: str, port: int, key: str | None, model: str, prompt: str, timeout: int, tls: bool = False
) -> tuple[str, str]:
    server, unready = reach(Server(address, port, key, tls))
    return ("loading", unready) if unready else complete(server, model, prompt, timeout)


def series(metrics: str, names: list[str]) -> list[str]:
    return [line for line in metrics.splitlines() if line.partition("{")[0].partition(" ")[0] in names]


def interview(name: str, server: Server, model: str, question: dict[str, Any]) -> dict[str, Any]:
    """A completion, with an engine's metrics or a router's workers."""
    server, unready = reach(server)
    reply: dict[str, Any] = {"workers": server.page("/workers")} if name == "router" else {}
    if unready:
        return reply | {"outcome": "loading", "text": unready}
    # A router or gateway passes /metrics on to any one engine, so only an engine's own count.
    names, timeout = question["metrics"], question["timeout"]
    before = server.page("/metrics") if name == "vllm" else ""
    reply["metrics"] = "\n".join(series(before, names["all"]))
    ends: list[tuple[str, str]] = []
    asking = threading.Thread(
        target=lambda: ends.append(complete(server, model, question["prompt"], timeout)), daemon=True
    )
    began, moved = time.monotonic(), False
    asking.start()
    # A reply that trickles in would outlast the socket's own timeout.
    while not ends and time.monotonic() - began < timeout + _LOOK_S:
        asking.join(min(_LOOK_S, timeout / 2))
        if not ends and before and (now := server.page("/metrics")):
            moved |= series(now, names["progress"]) != series(before, names["progress"])
            queued = any(line.split()[-1].strip("0.") for line in series(now, [names["waiting"]]))
            if moved and queued and not question["queue"]:
                break
    outcome, text = ends[0] if ends else ("silent", f"no completion in {time.monotonic() - began:.0f} s")
    return reply | {"outcome": outcome, "text": text, "busy": moved and outcome == "silent"}


def ask_deployed(question: dict[str, Any], units: str) -> dict[str, Any]:
    """The replies of the running servers, all asked at once, in the form of a recording's commands."""
    shown = [set(block.splitlines()) for block in units.split("\n\n")]
    shown = [unit for unit in shown if not any(line.startswith("SubState=auto-restart") for line in unit)]
    running = set().union(
        *(unit for unit in shown if unit & {"ActiveState=active", "ActiveState=activating"})
    )
    replies: dict[str, Any] = {}

    def note(name: str, server: Server, model: str) -> None:
        reply = json.dumps(interview(name, server, model, question))
        replies[question["reply"] + name] = {"rc": 0, "stdout": reply, "stderr": ""}

    threads = []
    # The controller judges a damaged file.
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        with open(question["state"], encoding="utf-8") as file:
            state = json.load(file)
        for name, service in state["services"].items():
            # The key must not go to whatever has taken a stopped service's port.
            if (
                name in question["services"]
                and service["http_port"]
                and f"Id=k3prov-{name}.service" in running
            ):
                tls = name == "gateway" and state["endpoint"].startswith("https:")
                server = Server(state["address"], service["http_port"], api_key(question["env_file"]), tls)
                threads.append(threading.Thread(target=note, args=(name, server, state["model"])))
                threads[-1].start()
    for thread in threads:
        thread.join()
    return replies
