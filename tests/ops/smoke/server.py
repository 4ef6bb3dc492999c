"""An OpenAI server on loopback that follows a script, and notes when it really sent each token."""

import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.ops.smoke.caches import Fleet
from tests.ops.smoke.model import Say, kind_of, right_answer


def tokens_in(request):
    """Five for the chat template, and one for each word or mark of text."""
    texts = [message["content"] for message in request["messages"] if isinstance(message["content"], str)]
    return 5 + len(re.findall(r"\w+|\S", " ".join(texts)))


@dataclass
class Script:
    # For a kind of request, a Say or a function of the right one. A list is used up, and then all is well.
    faults: dict = field(default_factory=dict)
    key: str | None = None
    max_model_len: int | None = 4096
    closed: tuple = ()  # routes that answer 404
    reasoning: str = ""
    reasoning_key: str = "reasoning"
    first_token_s: float = 0
    each_chunk_s: float = 0
    tokens_a_chunk: int = 1
    usage: str | None = "continuous"  # or "strict": only at the end, and it refuses to be asked for more
    fleet: Fleet = field(default_factory=Fleet)
    requests: list = field(default_factory=list)
    kept: list = field(default_factory=list)  # for each stream: seconds to each chunk with output
    in_flight: int = 0
    over: threading.Event = field(default_factory=threading.Event)

    def reply_to(self, request):
        self.requests.append(request)
        if tokens_in(request) + request.get("max_tokens", 0) > (self.max_model_len or 10**9):
            return Say("This model's maximum context length is exceeded.", status=400)
        if self.usage == "strict" and "continuous_usage_stats" in request.get("stream_options", ()):
            return Say("continuous_usage_stats is not supported.", status=400)
        fault = self.faults.get(kind_of(request), self.faults.get("any"))
        if isinstance(fault, list):
            fault = fault.pop(0) if fault else None
        if isinstance(fault, Say):
            return fault
        right = right_answer(request)
        right.reasoning = self.reasoning
        return fault(right) if fault else right

    def asked(self, kind):
        return [request for request in self.requests if kind_of(request) == kind]


class Server(ThreadingHTTPServer):
    def __init__(self, tls=None, **script):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script = Script(**script)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def stop(self):
        self.script.over.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        self.script = self.server.script
        with suppress(OSError):
            super().handle()

    def do_GET(self):
        if self.refused():
            return
        if self.path == "/v1/models":
            self.send(200, {"data": [{"id": "scripted", "max_model_len": self.script.max_model_len}]})
        elif self.path == "/version":
            self.send(200, {"version": "0.0.1"})
        else:
            series = enumerate((0.0, 0.375 if self.script.in_flight else 0.0))
            usage = "".join(f'vllm:kv_cache_usage_perc{{engine="{n}"}} {use}\n' for n, use in series)
            self.send(200, usage + self.script.fleet.page(int(self.path.partition("/metrics/")[2] or 0)))

    def do_POST(self):
        self.began = time.monotonic()
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.refused():
            return
        if self.path == "/tokenize":
            self.send(200, {"count": tokens_in(request)})
            return
        say = self.script.reply_to(request)
        self.script.fleet.look_up(request, self.headers.get("x-session-id"), tokens_in(request))
        self.script.in_flight += 1
        try:
            self.complete(request, say)
        finally:
            self.script.in_flight -= 1

    def refused(self):
        shown = self.headers.get("Authorization")
        if self.path in self.script.closed:
            self.send(404, {"detail": "Not Found"})
        elif self.script.key and shown != f"Bearer {self.script.key}":
            self.send(401, {"error": f"Unauthorized: {shown}"})
        else:
            return False
        return True

    def send(self, status, body):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if data.startswith(b"<") else "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def complete(self, request, say):
        calls = [
            {"id": f"call-{n}", "type": "function", "function": {"name": name, "arguments": arguments}}
            for n, (name, arguments) in enumerate(say.calls)
        ]
        finish, key = say.finish or ("tool_calls" if calls else "stop"), self.script.reasoning_key
        deltas = [{key: word} for word in re.findall(r"\s*\S+", say.reasoning)]
        deltas += [{"content": word} for word in re.findall(r"\s*\S+", say.content)]
        for index, call in enumerate(calls):
            opening = call | {"index": index, "function": {"name": call["function"]["name"]}}
            pieces = re.findall(r".{1,20}", call["function"]["arguments"])
            rest = [{"index": index, "function": {"arguments": piece}} for piece in pieces]
            deltas += [{"tool_calls": [part]} for part in (opening, *rest)]
        if say.mishap == "hang":
            self.script.over.wait(60)
        elif say.parsed:
            self.replay(request, say.parsed)
        elif say.raw is not None or say.status != 200:
            self.send(say.status, say.raw if say.raw is not None else {"error": {"message": say.content}})
        elif request.get("stream"):
            self.stream(request, deltas, finish, say.mishap)
        else:
            message = {"content": say.content or None, key: say.reasoning or None, "tool_calls": calls}
            choice = {"index": 0, "message": message, "finish_reason": finish}
            self.send(200, {"choices": [choice], "usage": self.usage(request, len(deltas))})

    def replay(self, request, parsed):
        if not request.get("stream"):
            self.send(200, parsed["plain"])
            return
        counted = request.get("stream_options", {}).get("include_usage")
        self.begin_stream()
        for chunk in parsed["streamed"]:
            if chunk["choices"] or counted:
                self.event(chunk)
        self.event("[DONE]")
        self.wfile.write(b"0\r\n\r\n")

    def begin_stream(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()

    def usage(self, request, chunks):
        return {"prompt_tokens": tokens_in(request), "completion_tokens": chunks * self.script.tokens_a_chunk}

    def stream(self, request, deltas, finish, mishap):
        script, kept, asked = self.script, [], request.get("stream_options", {})

        def chunk(delta, count, finish=None):
            counted = script.usage == "continuous" and asked.get("continuous_usage_stats")
            usage = self.usage(request, count) if counted else None
            self.event({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}], "usage": usage})

        self.begin_stream()
        chunk({"role": "assistant", "content": ""}, 0)
        for count, delta in enumerate(deltas[:-1] if mishap else deltas, start=1):
            time.sleep(script.each_chunk_s if kept else script.first_token_s)
            kept.append(time.monotonic() - self.began)
            chunk(delta, count)
        script.kept.append(kept)
        self.close_connection = True
        if mishap == "stall":
            script.over.wait(60)
        while mishap == "drip" and not script.over.wait(0.02):
            chunk({}, len(kept))
        if mishap == "error":
            self.event({"error": {"message": "EngineCore encountered an issue."}})
        if not mishap:
            chunk({}, len(deltas), finish)
            if script.usage and asked.get("include_usage"):
                self.event({"choices": [], "usage": self.usage(request, len(deltas))})
            self.event("[DONE]")
        if mishap != "reset":
            self.wfile.write(b"0\r\n\r\n")

    def event(self, body):
        data = f"data: {body if isinstance(body, str) else json.dumps(body)}\n\n".encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
