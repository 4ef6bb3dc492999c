"""Reads one log from start to end, and collects the signature matches of each run of the service."""

import re
from collections import Counter, deque
from collections.abc import Set
from dataclasses import dataclass, field, replace

from k3prov.ops.diagnose.circumstances import Circumstances
from k3prov.ops.diagnose.lines import ParsedLine, shape_of
from k3prov.ops.diagnose.match import Match as Match
from k3prov.ops.diagnose.match import Priority as Priority
from k3prov.ops.diagnose.native import AFTER_LINES, NativeErrors
from k3prov.ops.diagnose.repeats import RepeatedErrors
from k3prov.ops.diagnose.settings import logged_settings
from k3prov.ops.diagnose.signatures import Signature, markers_of, signature_of, signatures

_MAX_RUNS = 20
_MAX_MATCHES = 60
# An exception's message, or the marker of a chain, follows it within so many lines.
_NEAR = 6
_SOON_S = 60
_MAX_FRAMES = 12
# vLLM says once a minute that it waits for its workers. Compiling and tuning can take 40 minutes.
_MAX_LOADING_STALLS = 60
_PHASES = {"start": "start", "loading": "weights", "loaded": "warm-up", "warm": "warm"}  # by marker
_ANNOUNCED = ("dying", "refused", "handled")
_STRUCTURE = {*_ANNOUNCED, "traceback", "chain", "stop"}  # markers of lines that only frame an error
_PYDANTIC = ("value error, ", "assertion failed, ")  # its reasons, on lines of their own
# The frontend answers these with HTTP 400.
_BAD_REQUEST = re.compile(r"[\w.]*(?:ValueError|TypeError|ValidationError|TemplateError)\b|Value error, ")
_WEIGHTS = re.compile(r"Model loading took ([\d.]+) ?Gi?B")
_FRAME = re.compile(r'File "([^"]+)", line (\d+), in (\S+)')
_TOKENS = re.compile(r"(?:throughput|tput): (?!0\.0 )")
_FROM_SYSTEMD = re.compile(r"k3prov-\S+\.service|systemd\[1\]|^srun: ")
_PROCESSES = (re.compile(r"\(\w*Worker|\[rank\d"), re.compile(r"\(EngineCore"))


@dataclass
class ServiceRun:
    """The part of a log from one start of the service to the next."""

    host: str
    started: float | None = None
    ready: bool = False  # only a rank that serves HTTP ever says so
    last_progress: float | None = None  # when it last came up or served
    stop: Match | None = None  # the line that shows a stop request
    matches: list[Match] = field(default_factory=list)
    markers: set[str] = field(default_factory=set)
    phase: str | None = None  # start, weights, warm-up, warm or serving
    latest: float | None = None  # the time up to which the log was read
    known: Circumstances = field(default_factory=Circumstances)
    warnings: dict[str, Match] = field(default_factory=dict)  # since its last progress, by id
    waiting: Match | None = None  # a stall while it loads, which may be a long compilation
    dying: Match | None = None  # the first line that announces a fatal exception
    native: NativeErrors = field(default_factory=NativeErrors)
    repeats: RepeatedErrors = field(default_factory=RepeatedErrors)

    @property
    def loading(self) -> bool:
        """A log that shows no phase, such as a router's or an excerpt, is not taken to be loading."""
        return self.phase in ("start", "weights", "warm-up")

    @property
    def failed(self) -> bool:
        return any(match.is_failure for match in self.matches)


def _is_over(run: ServiceRun) -> bool:
    """Whether vLLM's banner begins another run. Errors of its imports come before its first banner."""
    if "unit" in run.markers:
        return False
    fatal = any(not match.survivable for match in run.matches)
    return run.ready or run.stop is not None or (run.failed and (fatal or "start" in run.markers))


def _led_to(earlier: Match, fatal: Match) -> bool:
    """An exception shortly before the run's end was not survived, whatever is logged afterwards."""
    return earlier.signature.kind == "error" and (fatal.time or 0) - (earlier.time or 0) < _SOON_S


def _has_reason(stop: ParsedLine) -> bool:
    signature = signature_of(stop.message.lower(), False)
    return signature is not None and signature.id.startswith("slurm-")


def _in_frontend(match: Match) -> bool:
    return "(apiserver" in match.line[:200].lower()


class LogScanner:
    def __init__(self, host: str, file: str | None = None) -> None:
        self._host, self._file = host, file
        self.runs = deque([ServiceRun(host)], maxlen=_MAX_RUNS)
        self._time: float | None = None
        self._number = 0
        self._last_output = ""
        self._reset()

    def _reset(self) -> None:
        self._announced: str | None = None  # what the next exception is: `dying`, `handled` or `refused`
        self._announcer = ""  # the process that said so
        self._in_traceback = self._chained = False
        self._frames: deque[str] = deque(maxlen=_MAX_FRAMES)
        self._frame_at = self._exception_at = -_NEAR
        self._exception: ParsedLine | None = None  # the last, while its message may go on
        self._unknown: Match | None = None  # the last exception, if no signature explained it
        self._unknown_at = 0
        self._stalls: Counter[str] = Counter()

    def add_line(self, line: ParsedLine, number: int | None = None) -> None:
        self._number = number or self._number + 1
        self._time = self._time if line.time is None else line.time
        lowered = line.message.lower()
        markers = markers_of(lowered)
        if "settings" in markers:
            self.runs[-1].known.settings |= logged_settings(line.message)
        if "harmless" in markers or not lowered:
            self._in_traceback = self._in_traceback and not line.is_exception(False)
            return
        self._track_state(line, markers)
        is_exception = line.is_exception(self._in_traceback) or lowered.startswith(_PYDANTIC)
        if frame := _FRAME.search(line.message):
            self._frames.append(f"{frame[3]} ({frame[1].rpartition('-packages/')[2]}:{frame[2]})")
            self._frame_at, self._in_traceback = self._number, True
        elif is_exception or not self._is_source(line):
            continues = not is_exception and not markers & _STRUCTURE and self._continue_exception(line)
            signature = signature_of(lowered, is_exception)
            if signature := signature or self._general(line, markers, is_exception, continues):
                self._record(signature, line, markers, is_exception)
        if is_exception:
            self._in_traceback = self._chained = False
            self._frames.clear()
            self._exception, self._exception_at = line, self._number
        if not _FROM_SYSTEMD.search(line.text):
            self._last_output = line.text

    def _is_source(self, line: ParsedLine) -> bool:
        """A traceback quotes source code, which may name errors that did not happen."""
        quoted = line.indented or line.message.startswith(("raise ", "assert "))
        return self._in_traceback and quoted and self._number - self._frame_at <= _NEAR

    def _continue_exception(self, line: ParsedLine) -> bool:
        """Adds the line to the last exception's message, if it is a part of that."""
        first = self._exception
        if first is None or self._in_traceback or self._number - self._exception_at > _NEAR:
            return False
        if shape_of(line.prefix).strip() != shape_of(first.prefix).strip() or line.process != first.process:
            return False
        matches = self.runs[-1].matches
        if matches and (last := matches[-1]).position == self._exception_at:
            matches[-1] = replace(last, message=f"{last.message}\n{line.message}")
            self._unknown = matches[-1] if self._unknown is last else self._unknown
        return True

    def _general(
        self, line: ParsedLine, markers: Set[str], is_exception: bool, continues: bool
    ) -> Signature | None:
        """The signature of an error that has none of its own."""
        if is_exception:
            return signatures()["exception"]
        if line.native_error:
            return signatures()["library-error"]
        if self._last_output.endswith("Last error:"):  # PyTorch quotes NCCL's warning under this
            return signatures()["library-error"]
        plain = not (continues or line.indented or self._in_traceback or markers & _STRUCTURE)
        # A program that is not Python prints what an exception would say without a class.
        is_error = line.error or (not line.non_error and signature_of(line.message.lower(), True))
        return signatures()["logged-error"] if plain and is_error else None

    def _track_state(self, line: ParsedLine, markers: frozenset[str]) -> None:
        run = self.runs[-1]
        if "start" in markers:
            if "unit" in markers or _is_over(run):
                self.runs.append(run := ServiceRun(self._host))
                self._reset()
                self._last_output = ""
            run.started = run.started or self._time
        run.markers |= markers
        run.latest = self._time
        served = "progress" in markers and _TOKENS.search(line.message) is not None
        self._track_phase(run, line, markers, served)
        if served or markers & {"ready", "warm", "milestone"}:
            self._on_progress(run, fully=served or "milestone" not in markers)
        if "dying" in markers and run.dying is None:
            run.dying = self._match(signatures()["engine-died"], line, Priority.SECONDARY)
        if "busy" in markers:
            run.warnings.clear()
        if self._announced != "dying" and (kind := next(filter(markers.__contains__, _ANNOUNCED), None)):
            self._announced, self._announcer = kind, line.process
        if "traceback" in markers:
            self._in_traceback = True
            self._frames.clear()
        self._chained |= "chain" in markers and self._number - self._unknown_at <= _NEAR
        # Slurm may give a reason for a stop, such as the time limit, which makes it a failure.
        is_stop = "stop" in markers and not _has_reason(line)
        if (is_stop or line.text.startswith("^C")) and run.stop is None:
            if run.ready and all(match.survivable for match in run.matches):
                run.matches = [match for match in run.matches if match.signature.kind == "stall"]
            run.stop = self._match(signatures()["rank-stopped"], line, Priority.SYMPTOM)

    def _track_phase(self, run: ServiceRun, line: ParsedLine, markers: Set[str], served: bool) -> None:
        phase = next((_PHASES[name] for name in _PHASES if name in markers), None)
        # A unit's start says nothing of its program, which may be a router.
        if phase and not run.ready and "unit" not in markers:
            # A draft model is loaded after the main one, and workers do not keep in step.
            order = [None, *_PHASES.values()]
            run.phase, run.repeats = max(phase, run.phase, key=order.index), RepeatedErrors()
        if "loaded" in markers and (weights := _WEIGHTS.search(line.message)):
            run.known.facts["log.weights_gib"] = weights[1]
        if "ready" in markers and not run.ready:
            run.repeats = RepeatedErrors()
        if served or "ready" in markers:
            run.ready, run.last_progress, run.phase = True, self._time, "serving"

    def _on_progress(self, run: ServiceRun, fully: bool) -> None:
        """A worker may load its weights after another has died, so only what is survivable is dropped."""
        if any(not match.survivable and match.is_failure for match in run.matches):
            return
        kept_kinds = () if fully else ("fault",)
        run.matches = [m for m in run.matches if not m.survivable or m.signature.kind in kept_kinds]
        run.warnings, run.waiting, run.native = {}, None, NativeErrors()
        self._stalls.clear()
        if self._announced != "dying":
            self._announced = None

    def _record(self, signature: Signature, line: ParsedLine, markers: Set[str], is_exception: bool) -> None:
        run = self.runs[-1]
        if run.stop and (signature.kind != "fault" or not run.failed):
            return
        priority = Priority.__members__.get(signature.kind.upper(), Priority.FATAL)
        match = self._match(signature, line, priority, is_exception)
        # A fatal exception is passed on from process to process. A handled one stays in its own.
        announced = self._announced if self._announced == "dying" or line.process == self._announcer else None
        counted = announced != "dying" and self._count(run, match, line, announced)
        if signature.kind == "native":
            self._add_native(run, replace(match, time=line.time))
        elif signature.kind == "warning":
            run.warnings.setdefault(signature.id, match)
        elif signature.kind == "stall":
            self._add_stall(run, match)
        elif counted and signature.kind == "degraded":
            return
        elif rated := self._rated(run, match, markers, announced):
            self._add_match(run, rated)
            if signature.id == "exception" and not self._chained:
                self._unknown, self._unknown_at = rated, self._number
            elif is_exception and self._chained:
                self._unknown_at = self._number

    def _count(self, run: ServiceRun, match: Match, line: ParsedLine, announced: str | None) -> bool:
        """Counts an error of a server that is up, unless a client is to blame for it."""
        if run.loading:
            return False
        signature = match.signature
        if signature.kind == "native":
            signature = signature_of(line.message.lower(), True) or signature
        is_error = signature.kind in ("fault", "error", "native") and not line.non_error
        refused = announced == "refused" or (_in_frontend(match) and _BAD_REQUEST.match(line.message))
        if signature.kind != "degraded" and (refused or not is_error):
            return False
        run.repeats.add(replace(match, signature=signature), line.process)
        return True

    def _add_native(self, run: ServiceRun, match: Match) -> None:
        """What libraries log after a failure is about the shutdown."""
        failures = [m.position for m in run.matches if m.is_failure and not m.survivable]
        if not match.non_error and match.position <= min(failures, default=match.position) + AFTER_LINES:
            run.native.add(match)

    def _add_stall(self, run: ServiceRun, match: Match) -> None:
        self._stalls[match.id] += 1
        count = self._stalls[match.id]
        if count < match.signature.min_count:
            return
        if match.id == "workers-stuck" and not run.ready and count < _MAX_LOADING_STALLS:
            run.waiting = replace(run.waiting or match, survivable=True, count=count)
        else:
            self._add_match(run, replace(match, survivable=True))

    def _rated(self, run: ServiceRun, match: Match, markers: Set[str], announced: str | None) -> Match | None:
        """The match with its priority in this place, or None if the run is none the worse for it."""
        signature, priority = match.signature, match.priority
        survivable = match.non_error and signature.kind != "slow"
        if signature.kind == "error":
            survivable = announced != "dying"
            if match.non_error or (survivable and (announced or (run.ready and _in_frontend(match)))):
                return None
            if {Priority.SYMPTOM, Priority.SECONDARY} & {m.priority for m in run.matches if not m.survivable}:
                priority = Priority.SYMPTOM  # raised during the cleanup after the failure
        elif match.non_error and signature.kind == "secondary" and not signature.fatal_warning:
            return None
        uncertain = (survivable or "relayed" in markers) and not signature.fatal_warning
        if uncertain and priority == Priority.FATAL:
            priority = Priority.LIKELY
        line = self._last_output or match.line if signature.id == "exited" else match.line
        return replace(match, line=line, priority=priority, survivable=survivable)

    def _add_match(self, run: ServiceRun, match: Match) -> None:
        explains = self._chained or self._number - self._unknown_at <= _NEAR
        if explains and self._unknown in run.matches and match.signature.kind != "secondary":
            assert self._unknown
            if match.id != "exception" and (self._chained or match.priority <= Priority.LIKELY):
                run.matches[run.matches.index(self._unknown)] = match
                return
        if not match.survivable and match.is_failure:
            run.matches = [replace(m, survivable=False) if _led_to(m, match) else m for m in run.matches]
        same = [(m.priority, m.survivable) for m in run.matches if m.signature is match.signature]
        stronger = all((match.priority, match.survivable) < other for other in same)
        if stronger and len(run.matches) < _MAX_MATCHES:
            run.matches.append(match)

    def _match(
        self, signature: Signature, line: ParsedLine, priority: Priority, raised: bool = False
    ) -> Match:
        depth = next((n for n, p in enumerate(_PROCESSES) if p.search(line.text, 0, 200)), len(_PROCESSES))
        frames = tuple(self._frames) if raised or self._number - self._frame_at <= _NEAR else ()
        return Match(
            signature,
            line.address or self._host,
            line.text,
            priority,
            self._time,
            number=self._number if self._file else None,
            file=self._file,
            frame=frames[-1] if frames else None,
            depth=depth,
            position=self._number,
            phase=self.runs[-1].phase,
            non_error=line.non_error,
            frames=frames,
            message=line.message,
        )
