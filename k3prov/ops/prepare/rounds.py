"""Runs the agreed repairs in rounds: the steps of each round, and the cause of a failure."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any, get_args

from k3prov.ops.prepare.model import DriverVersions, HostRepairs, Phase, Repair, Roll
from k3prov.ops.prepare.setup import HostSetup

PHASES: tuple[Phase, ...] = get_args(Phase)
# apt puts the reason for "broken packages", and DKMS the path of its log, on standard output.
_RELEVANT = re.compile(r"^(E|W): |^Error|\b(Depends|Conflicts|Breaks): |make\.log")
_LINES = 6


@dataclass(frozen=True)
class RepairState:
    agreed: dict[str, tuple[str, ...]]  # the ids on the list that the operator saw
    versions: DriverVersions = field(default_factory=DriverVersions)
    tried: dict[str, tuple[Repair, ...]] = field(default_factory=dict)
    latest: dict[str, tuple[Repair, ...]] = field(default_factory=dict)  # those of the last round
    failures: dict[str, str] = field(default_factory=dict)
    roles: tuple[str, ...] = ()  # the check roles whose repairs the tags select
    roll: Roll | None = None  # with --rolling, under which `agreed` has only the current turn's hosts

    def with_failures(self, causes: Mapping[str, str]) -> "RepairState":
        return replace(self, failures=dict(causes) | self.failures)

    def next_round(self, phase: Phase, by_host: Mapping[str, HostRepairs]) -> "RepairState":
        """Uses the hosts' current repairs, so nothing is done that has since become needless or unsafe."""
        latest = {}
        for host, planned in by_host.items():
            agreed = [repair for repair in planned.due if repair.id in self.agreed.get(host, ())]
            ids = {repair.id for repair in self.tried.get(host, ())}
            due = tuple(repair for repair in agreed if repair.id not in ids and _belongs(repair, phase))
            too_early = phase == "reboot" and any(repair.phase == "driver" for repair in agreed)
            if due and not too_early and host not in self.failures:
                latest[host] = due
        tried = {host: (*self.tried.get(host, ()), *due) for host, due in latest.items()}
        return replace(self, tried=self.tried | tried, latest=latest)


def _belongs(repair: Repair, phase: Phase) -> bool:
    """The last round also takes what had to wait for a working driver."""
    return repair.phase == phase or (phase, repair.phase) == ("finish", "software")


def initial_state(by_host: Mapping[str, HostRepairs]) -> RepairState:
    return RepairState({host: tuple(r.id for r in plan.due) for host, plan in by_host.items() if plan.due})


def steps_of(repairs: Sequence[Repair], setup: HostSetup, apt: bool) -> dict[str, Any]:
    """One host's round, as the role's tasks take it. Its packages make one transaction."""
    sources = _unique(source for repair in repairs for source in repair.repositories)
    files = {source.path: source.text for source in sources}
    for repair in repairs:
        files |= repair.files
    packages = _unique(package for repair in repairs for package in repair.packages)
    backups = {path for repair in repairs for path in repair.backup}
    written = [*files, *(source.key_path for source in sources)]
    return {
        "folders": _unique(str(PurePosixPath(path).parent) for path in written),
        "signing_keys": [{"url": source.key_url, "path": source.key_path} for source in sources],
        "files": [{"path": path, "content": text, "backup": path in backups} for path, text in files.items()],
        "before": _unique(command for repair in repairs for command in repair.before),
        "apt": packages if apt else [],
        "dnf": [] if apt else packages,
        "state": "latest" if any(repair.newest for repair in repairs) else "present",
        "may_remove": any(repair.may_remove for repair in repairs),
        "may_downgrade": any(repair.may_downgrade for repair in repairs),
        "commands": [command for repair in repairs for command in repair.commands],
        "units": [
            {"name": unit, "state": state}
            for repair in repairs
            for state, units in (("started", repair.start), ("restarted", repair.restart))
            for unit in units
        ],
        "reboot": any(repair.id == "reboot" for repair in repairs),
        # A source that does not work would break the site's own updates.
        "undo": [source.path for source in sources if source.path not in setup.own_sources],
    }


def _unique(items: Iterable[Any]) -> list[Any]:
    return list(dict.fromkeys(items))


def failure_cause(task: str, result: Mapping[str, Any], refresh: Mapping[str, Any]) -> str:
    """Why a task failed, from its result. Without a task, the host was lost.

    `refresh` is the result of `apt-get update`, whose errors explain a package that is not found.
    """
    failed = [item for item in result.get("results") or () if isinstance(item, Mapping) and _failed(item)]
    result = failed[0] if failed else result
    stderr = _lines(result, "stderr")
    relevant = [line for line in (*_lines(result, "stdout"), *stderr) if _RELEVANT.search(line)]
    summary = [*_lines(result, "msg"), *_lines(result, "response"), *map(str, result.get("failures") or ())]
    details = relevant or stderr[-_LINES:] or summary
    subject = result.get("url") or (" ".join(result["cmd"]) if isinstance(result.get("cmd"), list) else None)
    about_sources = [line for line in _lines(refresh, "stderr") if _RELEVANT.search(line)]
    title = f'The task "{task}" failed' if task else "The connection to the host was lost"
    lines = [title + (f" ({subject}):" if subject else ":"), *details[:_LINES], *about_sources[:_LINES]]
    return re.sub(r"(?<=://)[^/\s]*@", "", "\n".join(line[:400] for line in lines))


def _failed(result: Mapping[str, Any]) -> bool:
    return bool(result.get("failed") or result.get("unreachable"))


def _lines(result: Mapping[str, Any], key: str) -> list[str]:
    return [line.strip() for line in str(result.get(key) or "").splitlines() if line.strip()]
