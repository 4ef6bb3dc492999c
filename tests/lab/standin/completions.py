"""The bodies of completion responses, in the OpenAI format."""

import itertools
import socket
import time
import uuid
from typing import Any

ANSWER = ("The", " capital", " of", " France", " is", " Paris", ".")
WRONG = {"empty": (), "noise": ("!",), "garble": ("ĠĠ", " 的的", "\ufffd", "аци", "_{\\", " zxq", "่า")}


def prompt_tokens(request: dict[str, Any]) -> int:
    """Count a word as a token."""
    return len(prompt_words(request))


def prompt_words(request: dict[str, Any]) -> list[str]:
    """Return the words of the prompt, or of all messages."""
    parts = (
        [each.get("content") for each in request["messages"]]
        if "messages" in request
        else [request["prompt"]]
    )
    return [word for part in parts for word in str(part).split()]


class Completion:
    """The answer to one request. It is the same whatever the prompt."""

    def __init__(self, request: dict[str, Any], model: str, *, chat: bool, fault: str | None) -> None:
        """Cut the answer to the request's limit."""
        limit = request.get("max_completion_tokens") or request.get("max_tokens") or len(ANSWER)
        self.id = f"{'chatcmpl' if chat else 'cmpl'}-{uuid.uuid4().hex}"
        endless = request.get("ignore_eos") or fault in WRONG
        source = WRONG.get(fault or "", ANSWER)
        self.tokens = tuple(itertools.islice(itertools.cycle(source) if endless else source, limit))
        self.prompt_tokens = prompt_tokens(request)
        self._finish = "length" if self.tokens and (endless or limit < len(ANSWER)) else "stop"
        self._model = model
        self._chat = chat
        self._stream_usage = (request.get("stream_options") or {}).get("include_usage")

    def whole(self) -> dict[str, Any]:
        """Return the response to a plain request."""
        text = "".join(self.tokens)
        content = {"message": {"role": "assistant", "content": text}} if self._chat else {"text": text}
        return {**self._body("chat.completion", content, self._finish), "usage": self._usage()}

    def chunks(self) -> list[dict[str, Any]]:
        """Return the events of a streamed response."""
        kind = "chat.completion.chunk"
        chunks = [self._body(kind, {"delta": {"role": "assistant", "content": ""}})] if self._chat else []
        for text, finish in [*((token, None) for token in self.tokens), ("", self._finish)]:
            content = {"delta": {"content": text}} if self._chat else {"text": text}
            chunks.append(self._body(kind, content, finish))
        if self._stream_usage:
            chunks.append({**chunks[-1], "choices": [], "usage": self._usage()})
        return chunks

    def _body(self, chat_kind: str, content: dict[str, Any], finish: str | None = None) -> dict[str, Any]:
        return {
            "id": self.id,
            "system_fingerprint": socket.gethostname(),
            "object": chat_kind if self._chat else "text_completion",
            "created": int(time.time()),
            "model": self._model,
            "choices": [{"index": 0, **content, "finish_reason": finish}],
        }

    def _usage(self) -> dict[str, int]:
        return {
            "prompt_tokens": self.prompt_tokens,
            "completion_tokens": len(self.tokens),
            "total_tokens": self.prompt_tokens + len(self.tokens),
        }
