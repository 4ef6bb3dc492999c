"""The HTTP side of the stand-in."""

import json
import os
import socketserver
import sys
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler
from typing import Any

from .completions import Completion, prompt_tokens, prompt_words
from .frontend import Frontend, RankError
from .layout import Place
from .log import log
from .nixl import SideChannel
from .options import Options
from .peers import Follower, Head
from .scheduler import Scheduler

COMPLETIONS = ("/v1/completions", "/v1/chat/completions", "/invocations")


class Server(socketserver.ThreadingTCPServer):
    """Like vLLM, it takes its port at once and refuses connections until the engine is ready."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128
    engine: Head | Follower
    side_channel: SideChannel | None

    def __init__(self, options: Options, place: Place) -> None:
        """Bind the port."""
        address = (options.text("--host", "0.0.0.0"), options.number("--port", 8000))
        super().__init__(address, Handler, bind_and_activate=False)
        self.server_bind()
        self.options = options
        self.frontend = Frontend(options, place)
        self.fault: str | None = None

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Say nothing of a client that hangs up, as uvicorn does."""
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)

    def serve(self, engine: Head | Follower, side_channel: SideChannel | None) -> None:
        """Answer requests until the process ends."""
        self.engine, self.side_channel = engine, side_channel
        self.server_activate()
        log("Starting vLLM server on http://{}:{}".format(*self.server_address))
        print("INFO:     Application startup complete.", flush=True)
        self.serve_forever()


class Handler(BaseHTTPRequestHandler):
    """One connection."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server
    scheduler: Scheduler  # of the rank that takes the present request

    def parse_request(self) -> bool:
        """Like vLLM, route by the path alone. The log keeps the query."""
        parsed = super().parse_request()
        if parsed:
            self.path = self.path.partition("?")[0]
        return parsed

    def do_GET(self) -> None:
        """Serve the routes that only read."""
        if self._refused():
            return
        names, counts = self.server.options.served_names, self.server.frontend.counts
        if self.path == "/health":
            self._send(200, "text/plain", "")
        elif self.path == "/metrics":
            self._send(200, "text/plain; version=0.0.4", self.server.frontend.metrics(names[0]))
        elif self.path == "/v1/models":
            card = {"object": "model", "created": 0, "owned_by": "vllm", "root": self.server.options.model}
            card["max_model_len"] = self.server.options.max_model_len
            self._json(200, {"object": "list", "data": [{"id": name, **card} for name in names]})
        elif self.path == "/standin":
            self._json(200, {"argv": ["vllm", *sys.argv[1:]], "env": dict(os.environ), **counts})
        else:
            self._error(404, "Not Found")

    def do_POST(self) -> None:
        """Serve completions."""
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self._refused():
            return
        try:
            if self.path in COMPLETIONS:
                self._complete(json.loads(body))
            elif self.path == "/tokenize":
                count, length = prompt_tokens(json.loads(body)), self.server.options.max_model_len
                self._json(200, {"count": count, "max_model_len": length, "tokens": [1] * count})
            elif self.path == "/standin":
                self._set_fault(json.loads(body)["fault"])
            else:
                self._error(404, "Not Found")
        except RankError as error:
            self._error(*error.args)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            self._error(400, f"Bad request: {error!r}")
        except (OSError, RuntimeError) as error:
            log(f"EngineCore encountered a fatal error: {error}", "ERROR")
            self._error(500, f"EngineCore encountered an issue: {error}")

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Log to standard output, as uvicorn does."""
        print(f'INFO:     {self.client_address[0]} - "{self.requestline}" {code}\n', end="", flush=True)

    def _set_fault(self, fault: str | None) -> None:
        self.server.fault = fault
        self._json(200, {"fault": fault})
        if fault == "die":
            log("vllm.v1.engine.exceptions.EngineDeadError: EngineCore encountered an issue.", "ERROR")
            os._exit(0)

    def _complete(self, request: dict[str, Any]) -> None:
        names, length = self.server.options.served_names, self.server.options.max_model_len
        if (request.get("model") or names[0]) not in names:
            self._error(404, f"The model `{request['model']}` does not exist.")
            return
        tokens = prompt_tokens(request) + (
            request.get("max_completion_tokens") or request.get("max_tokens") or 1
        )
        if length and tokens > length:
            self._error(
                400,
                f"This model's maximum context length is {length} tokens. However, you requested {tokens}.",
            )
            return
        while self.server.fault == "freeze":
            time.sleep(0.1)
        self.scheduler = self.server.frontend.scheduler(self.headers.get("X-data-parallel-rank"))
        with self.scheduler.seat(tokens, self.server.engine.step) as stepped:
            fault = stepped or self.server.fault
            if fault == "error":
                raise RuntimeError("STANDIN_FAIL=error")
            completion = Completion(request, names[0], chat="messages" in request, fault=fault)
            offer = self._hand_over(request, completion)
            self.scheduler.count(prompt_tokens=completion.prompt_tokens)
            if not self.server.options.has("--no-enable-prefix-caching"):
                self.scheduler.look_up(prompt_words(request))
            if request.get("stream"):
                self._stream(completion, self._generate(request, completion))
                return
            for _ in self._generate(request, completion):
                pass
        self._json(200, {**completion.whole(), "kv_transfer_params": offer})

    def _hand_over(self, request: dict[str, Any], completion: Completion) -> dict[str, Any] | None:
        channel, transfer = self.server.side_channel, request.get("kv_transfer_params") or {}
        if channel and transfer.get("do_remote_prefill"):
            channel.fetch(transfer)
            self.scheduler.count(decodes=1)
        if channel and transfer.get("do_remote_decode"):
            self.scheduler.count(prefills=1)
            return channel.offer(completion.id)
        return None

    def _generate(self, request: dict[str, Any], completion: Completion) -> Iterator[None]:
        """Yield as each token is due."""
        asked = request.get("standin_seconds") or self.headers.get("X-Standin-Seconds")
        seconds = float(asked or os.environ.get("STANDIN_REQUEST_S") or 0)
        for _ in completion.tokens:
            self.scheduler.work(seconds / len(completion.tokens), self.server.engine.step)
            self.scheduler.count(generation_tokens=1, iterations=1)
            yield
        self.scheduler.count(requests=1)

    def _stream(self, completion: Completion, due: Iterator[None]) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        try:
            for chunk in completion.chunks():
                if not (chunk["choices"] and "role" in chunk["choices"][0].get("delta", {})):
                    next(due, None)
                self._chunk(f"data: {json.dumps(chunk)}\n\n")
            self._chunk("data: [DONE]\n\n")
            self._chunk("")
        except OSError:
            self.close_connection = True  # The client left, or a rank died: the status is sent already.

    def _chunk(self, text: str) -> None:
        self.wfile.write(b"%x\r\n%s\r\n" % (len(text.encode()), text.encode()))

    def _refused(self) -> bool:
        key = os.environ.get("VLLM_API_KEY")
        if key and self.path.startswith("/v1") and self.headers.get("Authorization") != f"Bearer {key}":
            self._json(401, {"error": "Unauthorized"})
            return True
        return False

    def _error(self, status: int, message: str) -> None:
        self._json(status, {"error": {"message": message, "code": status}})

    def _json(self, status: int, value: object) -> None:
        self._send(status, "application/json", json.dumps(value))

    def _send(self, status: int, content_type: str, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())
