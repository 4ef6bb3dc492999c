"""When to stop waiting for an engine's last requests."""

from dataclasses import dataclass

from k3prov.common.text import count, duration
from k3prov.facts.observe import Observation
from k3prov.facts.recording import Unavailable

_STALLED_POLLS = 3


@dataclass(frozen=True)
class DrainResult:
    text: str
    dropped: int = 0  # requests that had not finished


@dataclass
class Drain:
    timeout: int
    prefill: bool = False  # its cache must be empty too: it keeps a request's until decode has fetched it
    _stalled: int = 0  # polls in a row, as is the next
    _unread: int = 0

    def update(self, observation: Observation | Unavailable, waited: float) -> DrainResult | None:
        """Records one poll of the engine. None means poll again."""
        answer = None if isinstance(observation, Unavailable) else observation.answers.get("vllm")
        if isinstance(observation, Observation) and not (answer or observation.deployed.unit("vllm").running):
            return DrainResult("it does not run")
        if answer is None or answer.load is None:
            self._unread += 1
            gives_up = self._unread >= _STALLED_POLLS
            return DrainResult("its load cannot be read, so it was not waited for") if gives_up else None
        self._unread = 0
        left = answer.load.running + answer.load.waiting
        left = left or int(self.prefill and bool(answer.load.kv_cache_usage))
        self._stalled = 0 if answer.outcome == "answered" or answer.busy else self._stalled + 1
        if not left:
            return DrainResult("no request is left")
        if self._stalled >= _STALLED_POLLS:
            return DrainResult(f"{count(left, 'request')} made no progress", left)
        if waited >= self.timeout:
            return DrainResult(
                f"{count(left, 'request')} ran longer than k3prov_drain_timeout, {duration(self.timeout)}",
                left,
            )
        return None
