"""Reads an engine's progress from its metrics, and sends it a test prompt."""

from __future__ import annotations

import json
import re
import threading
from dataclasses import dataclass, field

from ..access_log import PROBE_QUERY
from ..http_client import try_request
from .config import Config

OVERLOADED = (429, 503)
# The examples leave a working model no room to answer "a large city".
PROMPT = "The capital of Italy is Rome. The capital of Japan is Tokyo. The capital of France is"
_TOKENS = 8
_METRICS_TIMEOUT_S = 5
_DEGENERATE = re.compile(r"(\S)\1{4}|\ufffd")
# Older Rust frontends lack the first. No counter moves during a long chunked prefill, but the cache fills.
_PROGRESS = "iteration_tokens_total_count|generation_tokens_total|prompt_tokens_total|kv_cache_usage_perc"
_SAMPLE = re.compile(rf"^vllm:({_PROGRESS}|request_success_total)(\{{.*\}})? +(\S+)", re.MULTILINE)
_ENGINE = re.compile(r'[{,]engine="([0-9]+)"')
# The Rust frontend of vLLM 0.27 says this with status 500. Later ones, and Python's, answer 400.
_NO_SUCH_RANK = re.compile(r"data parallel rank [0-9]+ is out of range")


@dataclass(frozen=True)
class EngineProgress:
    ranks: list[str] = field(default_factory=list)  # by data-parallel rank, text that changes as it works
    completed: bool = False  # some client's request has succeeded
    labels: list[int] = field(default_factory=list)  # the number of each of `ranks` in the whole engine
    rust: bool = False  # the page is in OpenMetrics, which only the Rust frontend sends by default


def read_progress(page: str) -> EngineProgress:
    ranks: dict[int, str] = {}
    completed = False
    for name, labels, value in _SAMPLE.findall(page):
        if name == "request_success_total":
            succeeded = 'finished_reason="abort"' not in labels and 'finished_reason="error"' not in labels
            completed = completed or (succeeded and bool(value.strip("0.")))
        else:
            match = _ENGINE.search(labels)
            rank = int(match[1]) if match else 0
            ranks[rank] = " ".join(sorted([*ranks.get(rank, "").split(), f"{name}={value}"]))
    numbers, rust = sorted(ranks), page.rstrip().endswith("# EOF")
    return EngineProgress([ranks[rank] for rank in numbers], completed, numbers, rust)


def is_wrong_rank(error: str) -> bool:
    return bool(_NO_SUCH_RANK.search(error))


def is_correct(text: str) -> bool:
    """Check the test prompt's answer. The first token comes from prefill, so it alone may be right."""
    return "paris" in text.lower() and not _DEGENERATE.search(text)


@dataclass
class PromptRequest:
    """A test request, in flight or finished."""

    status: int | None = None  # None until it has ended
    text: str = ""  # the completion, or the error


class EngineClient:
    def __init__(self, config: Config, server: str, key: str | None) -> None:
        self._config, self._url = config, f"http://{server}"
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}

    def progress(self) -> EngineProgress | None:
        """None if the server does not answer."""
        url = f"{self._url}/metrics{PROBE_QUERY}"
        status, page = try_request(url, _METRICS_TIMEOUT_S, headers=self._headers)
        return read_progress(page) if status else None

    def send_prompt(self, rank: int | None) -> PromptRequest:
        """Send a test prompt to a data-parallel rank, as this server numbers them. None lets it choose."""
        request = PromptRequest()
        threading.Thread(target=self._complete, args=(request, rank), daemon=True).start()
        return request

    def _complete(self, request: PromptRequest, rank: int | None) -> None:
        body = {"model": self._config.model, "prompt": PROMPT, "max_tokens": _TOKENS, "temperature": 0}
        headers = {**self._headers, "Content-Type": "application/json"}
        if rank is not None:
            headers["X-data-parallel-rank"] = str(rank)
        # It may queue for long. Whether that is a hang is judged by the engine's progress, not here.
        timeout = 2 * max(self._config.ready_timeout, self._config.stall)
        url = f"{self._url}/v1/completions{PROBE_QUERY}"
        status, text = try_request(url, timeout, json.dumps(body).encode(), headers)
        if status == 200:
            try:
                text = str(json.loads(text)["choices"][0]["text"])
            except (ValueError, LookupError, TypeError):
                status = 500
        request.text, request.status = text, status
