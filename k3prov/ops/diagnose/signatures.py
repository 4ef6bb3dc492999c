"""What log lines mean. The knowledge is in data/, where docs/internals/diagnosis.md explains it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any, Literal

import yaml

Kind = Literal["fault", "error", "degraded", "warning", "symptom", "secondary", "stall", "slow", "native"]
Conditions = tuple[Mapping[str, str], ...]  # alternatives, each of which tests some facts or settings

# The first signature that matches wins, so the specific files come first.
_FILES = (
    *("kimi", "kv_transfer", "kernels", "all_to_all", "gpu", "model", "host", "network", "engine"),
    *("watchdog", "slurm", "symptoms", "native"),
)
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass(frozen=True)
class PossibleCause:
    """One of the causes that a line can have."""

    cause: str
    fix: str
    tell: str = ""  # how to tell that it is this one. Without that, it is named only when it is shown
    id: str = ""  # in place of the signature's
    needs: Conditions = ()  # it is ruled out if these are known not to hold
    shown_by: Conditions = ()  # it is the cause if these hold
    source: str = ""


@dataclass(frozen=True)
class Signature:
    id: str
    cause: str
    fix: str
    phrases: tuple[str, ...] = ()  # in lower case; a line needs one of them
    pattern: re.Pattern[str] | None = None  # if set, the line must match this too
    kind: Kind = "fault"
    fatal_warning: bool = False  # vLLM logs it as a warning, yet it is the cause if the launch then fails
    min_count: int = 1  # how often it must appear; for a warning, how often the stall that it explains must
    source: str = ""
    candidates: tuple[PossibleCause, ...] = ()  # the likeliest first
    needs: Conditions = ()  # for a slow network: it does no harm if these are known not to hold
    explains: tuple[str, ...] = ()  # the ids of symptoms that it comes before
    opaque: bool = False  # the line does not say why, so a native error before it is the cause
    general: bool = False  # it fits many errors, so the error's own advice is better than `fix`


def _read(name: str) -> Any:
    return yaml.load((files(__package__) / "data" / f"{name}.yaml").read_text(encoding="utf-8"), _LOADER)


def _signature(name: str, entry: dict[str, Any]) -> Signature:
    phrases = tuple(phrase.lower() for phrase in entry.pop("phrases", ()))
    patterns = entry.pop("pattern", [])
    either = "|".join([patterns] if isinstance(patterns, str) else patterns)
    pattern = re.compile(either, re.IGNORECASE) if either else None
    candidates = tuple(PossibleCause(**_with_conditions(each)) for each in entry.pop("candidates", ()))
    entry |= {"phrases": phrases, "pattern": pattern, "explains": tuple(entry.get("explains", ()))}
    return Signature(id=name, candidates=candidates, **_with_conditions(entry))


def _with_conditions(entry: dict[str, Any]) -> dict[str, Any]:
    """One mapping stands for a list of one alternative."""
    for key in entry.keys() & {"needs", "shown_by"}:
        alternatives = entry[key] if isinstance(entry[key], list) else [entry[key]]
        entry[key] = tuple({name: str(test) for name, test in each.items()} for each in alternatives)
    return entry


@cache
def signatures() -> dict[str, Signature]:
    return {name: _signature(name, entry) for file in _FILES for name, entry in _read(file).items()}


@cache
def markers() -> dict[str, tuple[str, ...]]:
    """Phrases that show a run's state, such as `start` or `ready`, by that state."""
    return {name: tuple(phrase.lower() for phrase in phrases) for name, phrases in _read("markers").items()}


@cache
def _by_phrase() -> dict[str, list[Signature]]:
    index: dict[str, list[Signature]] = {}
    for signature in signatures().values():
        for phrase in signature.phrases:
            index.setdefault(phrase, []).append(signature)
    return index


@lru_cache(maxsize=1024)
def markers_of(lowered: str) -> frozenset[str]:
    return frozenset(name for name, phrases in markers().items() if any(map(lowered.__contains__, phrases)))


@lru_cache(maxsize=1024)
def signature_of(lowered: str, is_exception: bool) -> Signature | None:
    wrong_kind = "native" if is_exception else "error"
    matching = [
        sig
        for phrase in filter(lowered.__contains__, _by_phrase())
        for sig in _by_phrase()[phrase]
        if sig.kind != wrong_kind and (sig.pattern is None or sig.pattern.search(lowered))
    ]
    return min(matching, key=lambda sig: list(signatures()).index(sig.id), default=None)


@cache
def keywords() -> tuple[str, ...]:
    """A line that contains none of these, once its digits are removed, can be skipped."""
    phrases = [phrase for sig in signatures().values() for phrase in sig.phrases]
    phrases += [phrase for name, marker in markers().items() if name != "harmless" for phrase in marker]
    digitless = {re.sub("[0-9]", "", phrase) for phrase in phrases}
    return tuple(sorted(word for word in digitless if not any(other in word for other in digitless - {word})))
