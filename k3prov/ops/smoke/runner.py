"""Sends the requests of a test group, and records the result of each case."""

import random
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from k3prov.client.reply import Reply, ReplyError
from k3prov.client.sanity import require_no_noise, require_sane
from k3prov.inventory.secrets import redact
from k3prov.inventory.settings import Options
from k3prov.ops.smoke.connection import Connection
from k3prov.ops.smoke.results import Case

_MAX_CHARS = 2000  # characters of an answer, or of its reasoning
# How vLLM refuses what its launch or frontend lacks. The last is K3's parser without strict tool calling.
_UNSUPPORTED = re.compile(
    r"not supported|requires --(tool-call-parser|enable-auto-tool-choice)|requires strict tool calling"
)
RUST_NO_PARSER = "tool parsing is disabled"  # which the Rust frontend says with status 500


class SkipGroup(Exception):
    """The deployment does not offer what this group tests."""


class GroupTimeout(Exception):
    """A request timed out. The group's other requests would too."""


@dataclass
class Attempt:
    """The state of the case that is running."""

    reply: Reply = field(default_factory=Reply)
    retries: dict[str, int] = field(default_factory=dict)


@dataclass
class CaseRunner:
    connection: Connection
    options: Options
    model: str
    max_model_len: int | None
    cases: list[Case] = field(default_factory=list)
    rng: random.Random = field(default_factory=random.Random)
    attempt: Attempt = field(default_factory=Attempt)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def send(self, messages: list[dict[str, Any]], **request: Any) -> Reply:
        # vLLM refuses a request whose prompt and max_tokens together exceed the context.
        limit = max(1, self.max_model_len // 2) if self.max_model_len else self.options.max_tokens
        request.setdefault("max_tokens", min(self.options.max_tokens, limit))
        self.attempt.reply = self.connection.chat(model=self.model, messages=messages, **request)
        require_no_noise(self.attempt.reply)
        return self.attempt.reply

    def ask(self, content: object, **request: Any) -> str:
        """Sends a question at temperature 0, and returns the checked answer."""
        reply = self.send([{"role": "user", "content": content}], temperature=0, **request)
        require_sane(reply)
        return reply.content

    @contextmanager
    def case(self, name: str, expected: str, *, streamed: bool) -> Iterator[Attempt]:
        """A ReplyError inside fails the case, and the group continues."""
        self.attempt = attempt = Attempt()
        started, failure = time.monotonic(), None
        try:
            yield attempt
        except ReplyError as error:
            failure = error
        reply = (failure and failure.reply) or attempt.reply
        stopwatch = self.connection.stopwatch
        timed = streamed and reply != Reply()
        calls = "".join(f"\n{call.name}({call.arguments})" for call in reply.calls.values())
        self.cases.append(
            Case(
                name=name,
                cause=failure.cause if failure else None,
                problem=self.sanitize(str(failure), 500) if failure else None,
                streamed=streamed,
                expected=expected,
                answer=self.sanitize((reply.content + calls).strip()),
                reasoning=self.sanitize(reply.reasoning.strip()),
                seconds=time.monotonic() - started,
                ttft_s=stopwatch.ttft_s if timed else None,
                tokens_per_s=stopwatch.tokens_per_s(reply.completion_tokens) if timed else None,
                prompt_tokens=reply.prompt_tokens,
                completion_tokens=reply.completion_tokens,
                retries=failure.retries if failure and failure.retries else attempt.retries,
            )
        )
        if failure and failure.cause == "timeout":
            raise GroupTimeout

    def sanitize(self, text: str, limit: int = _MAX_CHARS) -> str:
        return sanitize(text, self.connection.target.api_key, limit)


@contextmanager
def skip_if_unsupported(runner: CaseRunner, feature: str) -> Iterator[None]:
    """Skips the group if the server says that it lacks the feature. A skip never hides a failed case."""
    try:
        yield
    except ReplyError as error:
        refused = error.cause == "rejected" and _UNSUPPORTED.search(str(error))
        if (refused or RUST_NO_PARSER in str(error)) and not any(case.cause for case in runner.cases):
            raise SkipGroup(f"the server does not offer {feature} ({error})") from None
        raise


def sanitize(text: str, api_key: str | None, limit: int = _MAX_CHARS) -> str:
    """Makes a server's text safe to store. It may quote the API key, or end in half a character."""
    text = redact(text, {"key": api_key or ""}).encode(errors="replace").decode()
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]} [{len(text) - limit:,} characters left out] {text[-limit // 2 :]}"
