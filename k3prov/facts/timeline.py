"""The hosts' logs of events as one list: an entry for each run of a command, and for each restart."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from statistics import median_low

from k3prov.agent import restart_log
from k3prov.agent.watchdog.status import LOADING, RESTARTING, parse_status
from k3prov.common import paths
from k3prov.common.text import grouped
from k3prov.facts.change_log import STARTED, ChangeEvent
from k3prov.facts.event_logs import EventLogs, RestartEvent

RUNNING, INTERRUPTED, NOT_RECOVERED = "running", "interrupted", "not recovered"


@dataclass(frozen=True)
class TimelineEntry:
    kind: str  # change or restart
    id: str
    at: float
    who: str
    action: str
    result: str
    hosts: tuple[str, ...]  # those that logged it
    seconds: float | None = None  # until it ended
    why: str | None = None
    engine: str | None = None
    changes: tuple[str, ...] = ()
    revision: int | None = None
    error: str | None = None


def timeline(logs: Mapping[str, EventLogs], running: Collection[tuple[str, int]]) -> list[TimelineEntry]:
    """The oldest first. `running` has the user and the process of each run that holds a live lock."""
    entries = [*_changes(logs, running), *(e for host, log in logs.items() for e in _restarts(host, log))]
    return sorted(entries, key=lambda entry: entry.at)


def _changes(logs: Mapping[str, EventLogs], running: Collection[tuple[str, int]]) -> Iterator[TimelineEntry]:
    runs = grouped(
        (logged.event.id, (host, logged.at, logged.event))
        for host, log in logs.items()
        for logged in log.events
        if isinstance(logged.event, ChangeEvent)
    )
    # Each host's last run. A process id is used again, so only such a run can be the lock's holder.
    latest = {
        host: logged.event.id
        for host, log in logs.items()
        for logged in log.events
        if isinstance(logged.event, ChangeEvent)
    }
    for run, events in runs.items():
        starts = {host: at for host, at, event in reversed(events) if event.result == STARTED}
        ends = {host: (at, event) for host, at, event in events if event.result != STARTED}
        first = next((event for _, _, event in events if event.result == STARTED), events[0][2])
        last = next((event for _, event in ends.values()), None)
        is_running = (first.who, first.pid) in running and run in latest.values()
        # A duration is taken on one clock, and the median leaves out a clock that was wrong at the time.
        durations = [max(at - starts[host], 0) for host, (at, _) in ends.items() if host in starts]
        yield TimelineEntry(
            kind="change",
            id=run,
            at=median_low(starts.values() or [at for at, _ in ends.values()]),
            who=first.who,
            action=first.command,
            result=last.result if last else RUNNING if is_running else INTERRUPTED,
            hosts=tuple(dict.fromkeys(host for host, _, _ in events)),
            seconds=median_low(durations) if durations else None,
            why=first.message or (last.message if last else None),
            changes=(last.changes if last else ()) or first.changes,
            revision=last.revision if last and last.revision is not None else first.revision,
            error=last.error if last else None,
        )


def _restarts(host: str, log: EventLogs) -> Iterator[TimelineEntry]:
    restarts = {logged.event: logged.at for logged in log.events if isinstance(logged.event, RestartEvent)}
    recovered = {event.id: at for event, at in restarts.items() if event.result == restart_log.RECOVERED}
    for event, at in restarts.items():
        result, seconds = event.result, None
        if result == restart_log.RECOVERED:
            continue
        if result == restart_log.RESTARTING and event.id in recovered:
            result, seconds = restart_log.RECOVERED, max(recovered[event.id] - at, 0)
        elif result == restart_log.RESTARTING and not _is_restarting(log, event.id):
            result = NOT_RECOVERED
        target = event.engine or f"{event.service} on {host}"
        action = f"{'stop' if result == restart_log.GAVE_UP else 'restart'} {target}"
        yield TimelineEntry(
            "restart",
            event.id,
            at,
            paths.WATCHDOG,
            action,
            result,
            (host,),
            seconds,
            event.reason,
            event.engine,
        )


def _is_restarting(log: EventLogs, restart_id: str) -> bool:
    status = parse_status(log.deployed.state_files.get(paths.WATCHDOG, ""))
    under_way = status is not None and status.round == restart_id and status.state in (RESTARTING, LOADING)
    return under_way and log.deployed.unit(paths.WATCHDOG).running
