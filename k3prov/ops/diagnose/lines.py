"""Parses a log line, and strips the prefixes of the journal, Docker, kubectl, Ray and the loggers."""

import json
import re
from calendar import timegm
from contextlib import suppress
from dataclasses import dataclass

from k3prov.common.text import printable

MAX_LINE_CHARS = 8000

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_CLOCK = r"(?P<h>\d\d):(?P<m>\d\d):(?P<s>\d\d)(?:[.,](?P<part>\d+))?"
_NAMED_DAY = rf"(?P<month>{'|'.join(_MONTHS)}) +(?P<day>\d\d?) (?:\d{{4}} )?"
_TIMES = [
    re.compile(pattern)
    for pattern in (
        rf"\d{{4}}[-/](?P<month>\d\d)[-/](?P<day>\d\d)[T ]{_CLOCK}(?P<zone>[+-]\d\d:?\d\d)?",
        _NAMED_DAY + _CLOCK,
        rf" (?P<month>\d\d)-(?P<day>\d\d) {_CLOCK}",  # vLLM
        rf"\b[IWEF](?P<month>\d\d?)(?P<day>\d\d) {_CLOCK}",  # PyTorch's C++
    )
]
_LEAP_YEAR = 2000  # most of these give no year
_STAMP = r"(?:\d{4}-\d\d-\d\d[T ]|(?:[A-Z][a-z]{2} +\d\d? ))\d\d:\d\d:\d\d[\d.,]*(?:Z|[+-]\d\d:?\d\d)?"
_HOSTS = [
    re.compile(pattern)
    for pattern in (
        rf"(?:{_STAMP}|\[ *[\d.]+\]|[\d.]{{12,}}) (?P<host>[\w.-]+) (?:\S+\[\d+\]|kernel): ?",  # journal
        r"[\d-]{10}T[\d:]{8}Z  (?P<host>\S+) +[a-z][\w-]*(?:  +|$)",  # k3prov logs
        r"\[pod/(?P<host>[^/\]]+)/[^\]]*\] ",  # kubectl logs --prefix
        r"(?P<host>[a-z][\w.-]*) +\| ",  # docker compose
    )
]
_PREFIXES = (
    rf"{_STAMP}(?: std(?:out|err) [FP])?",
    r"\([^()]{0,80}pid=\d+[^()]{0,60}\)",
    r"\[[^\[\]]{1,100}\]:?",
    r"(?P<level>DEBUG|INFO|WARNING|WARN|ERROR|CRITICAL)\b:?(?: +\d\d-\d\d [\d:.]+)?",
    r"[\w/]{1,100}\.py:\d+(?:\]| --)",
    r"\^C|[|+]|\d{1,4}: ",
)
_PREFIX = re.compile(rf"(?:\s*(?:{'|'.join(_PREFIXES)}))*\s*")
_TORCH_WARNING = re.compile(r"(?:^|[\[:])[WI]\d{3,4} \d\d:|\[W \w+\.cpp")
_ERROR_LEVEL = re.compile(r"\[(?:error|crit|fatal)\]|\bERROR\]", re.IGNORECASE)
_CARRIES_ON = re.compile(r"retrying|falling back|; using ", re.IGNORECASE)
_PYTHON_WARNING = re.compile(r"\.py:\d+: \w*Warning: ")
_RAY_ADDRESS = re.compile(r"pid=\d+, ip=([\w.:]+)\)")
_SRUN_NODE = re.compile(r"^srun: error: ([\w.-]+): tasks? \d")
_ESCAPED_COLOUR = re.compile(r"(?:#033|\\x1b|\\033|\^\[|\ufffd|\u241b)\[[\d;]*m")
_EXCEPTION = re.compile(
    r"(?:[A-Za-z_]\w*\.){0,12}(?:(?:\w+(?:Error|Exception)|[A-Z]\w*Failed)(?:\(\w+\))?|Exception"
    r"|(?:exc|errors?|exceptions)\.[A-Z]\w+|(?<=\.)[a-z]*error)(?:: |:?$)"
)
# A traceback may end in a class of any name, such as queue.Empty or StopIteration.
_CLASS = re.compile(r"(?:(?:\w+\.){1,12}[A-Za-z]\w*|(?:[A-Z][a-z]+){2,})(?:: |$)")
_NOT_A_FAILURE = ("KeyboardInterrupt", "SystemExit", "GeneratorExit")
_PROCESS = re.compile(r"pid=\d+|\[rank\d+\]|\S+:\d+:\d+ \[\d+\]")
_IDS = re.compile(r"[\w-]*\d[\w-]*")


@dataclass(frozen=True)
class ParsedLine:
    text: str  # the full line
    message: str  # without prefixes
    host: str | None = None  # if a log collector added it
    time: float | None = None
    non_error: bool = False  # logged at the level WARNING or lower
    error: bool = False  # logged at the level ERROR or higher

    @property
    def prefix(self) -> str:
        return self.text[: len(self.text) - len(self.message)]

    @property
    def indented(self) -> bool:
        return self.prefix.endswith("  ")

    @property
    def native_error(self) -> bool:
        """Logged as an error by spdlog or the like, as C++ libraries do."""
        return self.error and "[error]" in self.prefix and "#" not in self.message[:12]  # not nginx's

    @property
    def process(self) -> str:
        return " ".join(_PROCESS.findall(self.text, 0, 300))

    @property
    def address(self) -> str | None:
        """Ray relays the lines of other hosts' workers, and srun says how their tasks ended."""
        match = _RAY_ADDRESS.search(self.text, 0, 300) or _SRUN_NODE.search(self.message, 0, 300)
        return match[1] if match else None

    def is_exception(self, in_traceback: bool) -> bool:
        """In a traceback it is found behind any prefix, though not in the source that is quoted there."""
        if _EXCEPTION.match(self.message):
            return True
        if not in_traceback or self.message.startswith(("except", "raise", "class ", "File ")):
            return False
        if not self.indented and _CLASS.match(self.message):
            return not self.message.startswith(_NOT_A_FAILURE)
        gaps = re.finditer(r"[\]):|>\d]\s+", self.message[:300])
        return any(_EXCEPTION.match(self.message, gap.end()) for gap in gaps)


def parse(raw: str, time: float | None = None) -> ParsedLine:
    raw, host = _unwrap(raw)
    text = printable(_ESCAPED_COLOUR.sub("", raw[:MAX_LINE_CHARS])).rstrip()
    start = 0
    for pattern in _HOSTS:
        if match := pattern.match(text):
            host, start = match["host"], match.end()
            break
    prefix = _PREFIX.match(text, start)
    assert prefix  # it matches the empty string
    message = text[prefix.end() :]
    non_error = (
        prefix["level"] not in (None, "ERROR", "CRITICAL")
        or bool(_TORCH_WARNING.search(prefix[0]) or _PYTHON_WARNING.search(message, 0, 300))
        or (prefix["level"] is None and bool(re.search(r"\bWARNING \d\d-\d\d ", message[:200])))
        or bool(_CARRIES_ON.search(message) and not _EXCEPTION.match(message))
        or "NCCL INFO " in message
    )
    error = not non_error and (prefix["level"] is not None or bool(_ERROR_LEVEL.search(prefix[0])))
    return ParsedLine(text, message, host, _time(text[:200]) if time is None else time, non_error, error)


def shape_of(message: str) -> str:
    """A message without its numbers and ids, which is the same each time that an error is logged."""
    return _IDS.sub("", message[:200])[:80]


def _unwrap(raw: str) -> tuple[str, str | None]:
    """Docker's json-file and `journalctl -o json` wrap each line in a JSON object."""
    if raw.startswith("{"):
        with suppress(ValueError, TypeError, LookupError, OverflowError, RecursionError):
            entry = json.loads(raw)
            if "log" in entry:
                return f"{entry.get('time', '')} {entry['log']}".lstrip(), None
            message = entry["MESSAGE"]
            text = bytes(message).decode(errors="replace") if isinstance(message, list) else str(message)
            return text, str(entry.get("_HOSTNAME", "")) or None
    return raw, None


def _time(start: str) -> float | None:
    """The outermost stamp, which is the most exact. It serves only to order lines."""
    match = min(filter(None, (p.search(start) for p in _TIMES)), key=lambda m: m.start(), default=None)
    if match is None:
        return None
    month = int(match["month"]) if match["month"].isdigit() else _MONTHS.index(match["month"]) + 1
    if not 1 <= month <= len(_MONTHS):
        return None
    seconds = timegm((_LEAP_YEAR, month, *(int(match[name]) for name in ("day", "h", "m", "s"))))
    if zone := match.groupdict().get("zone"):
        seconds -= int(f"{zone[0]}1") * (int(zone[1:3]) * 3600 + int(zone[-2:]) * 60)
    return seconds + float(f"0.{match['part'] or 0}")
