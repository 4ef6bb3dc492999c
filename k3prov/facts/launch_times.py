"""Where the time of an engine's launch went, from the figures that vLLM logs.

The lines are those of vLLM 0.27.1 to 0.36.0. Its Python workers write them under either frontend.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from k3prov.facts import manifest
from k3prov.facts.deployed import Unit
from k3prov.facts.recording import Recording

_SECONDS = r"([0-9]+(?:\.[0-9]+)?)"
_PATTERNS = {
    "model": rf"Model loading took \S+ GiB (?:memory )?and {_SECONDS} seconds",
    "weights": rf"Loading weights took {_SECONDS} seconds",  # a part of "model", which CPUs may not log
    "torch": rf"torch\.compile (?:and initial .* )?took {_SECONDS} s in total",
    "kernels": rf"JIT kernel warmup finished in {_SECONDS}s",
    "graphs": rf"[Gg]raph capturing finished in {_SECONDS} secs",
    # The engine's core logs these two for all its workers. "init" includes the three above.
    "init": rf"init engine \(.*\) took {_SECONDS} s",
    "init_torch": rf"init engine \(.*\) took .*\(compilation: {_SECONDS} s",
}
_PROCESS = re.compile(r"\(\w+ pid=[0-9]+\)")
_UPTIME = re.compile(r"\[ *([0-9]+\.[0-9]+)\]")
_FIRST_LINE_S = 5  # systemd logs a unit's start at once


@dataclass(frozen=True)
class LaunchTimes:
    """Seconds, each of the slowest rank. None where vLLM logged none."""

    total_s: float | None = None  # from the start of the unit until the engine is initialized
    loading_s: float | None = None
    compiling_s: float | None = None
    graphs_s: float | None = None
    warmup_s: float | None = None  # the rest of vLLM's "init engine"


@dataclass(frozen=True)
class LaunchLog:
    """One host's lines with timings, each after the host's uptime."""

    text: str
    started_s: float  # the uptime at which its unit started


def read_launch_log(recording: Recording, unit: Unit) -> LaunchLog | None:
    """Of the running launch. None if the journal cannot be read, or has lost the launch's start."""
    log = LaunchLog(recording.try_output(manifest.LAUNCH_LOG) or "", unit.started_us / 10**6)
    first = _UPTIME.match(log.text)
    return log if unit.running and first and float(first[1]) <= log.started_s + _FIRST_LINE_S else None


def launch_times(hosts: Sequence[LaunchLog | None]) -> LaunchTimes | None:
    """None until the engine is initialized, and if a host has no log, since it may have been the slowest."""
    logs = [log for log in hosts if log]
    totals = [
        float(uptime[1]) - log.started_s
        for log in logs
        for line in log.text.split("\n")
        if re.search(_PATTERNS["init"], line) and (uptime := _UPTIME.match(line))
    ]
    if len(logs) < len(hosts) or not totals:
        return None
    return replace(logged_times([log.text for log in logs]), total_s=_rounded(max(totals)))


def logged_times(logs: Sequence[str]) -> LaunchTimes:
    """`logs` are those of an engine's hosts."""
    slowest = {
        name: max(_known(*(_slowest(log, pattern) for log in logs)), default=None)
        for name, pattern in _PATTERNS.items()
    }
    torch = max(_known(slowest["torch"], slowest["init_torch"]), default=None)
    compiling, graphs, init = _known(torch, slowest["kernels"]), slowest["graphs"], slowest["init"]
    return LaunchTimes(
        loading_s=_rounded(max(_known(slowest["model"], slowest["weights"]), default=None)),
        compiling_s=_rounded(sum(compiling) if compiling else None),
        graphs_s=_rounded(graphs),
        warmup_s=_rounded(None if init is None else max(init - sum(compiling) - (graphs or 0), 0)),
    )


def _slowest(log: str, pattern: str) -> float | None:
    """The sum over the rounds, since ranks compile a draft too, and capture graphs twice to measure them.

    Ranks that write at once mix up their prefixes, so these only tell how many lines make a round.
    """
    lines = [line for line in log.split("\n") if re.search(pattern, line)]
    if not lines:
        return None
    figures = [float(seconds) for line in lines for seconds in re.findall(pattern, line)]
    ranks = len({process for line in lines for process in _PROCESS.findall(line)}) or 1
    per_round = math.ceil(len(figures) / max(round(len(figures) / ranks), 1))
    return sum(max(figures[start : start + per_round]) for start in range(0, len(figures), per_round))


def _known(*figures: float | None) -> list[float]:
    return [figure for figure in figures if figure is not None]


def _rounded(seconds: float | None) -> float | None:
    return None if seconds is None else round(seconds, 1)
