"""Diagnoses a deployment or a failed launch, from the hosts' journals and the state of their services."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from k3prov.agent.watchdog.status import LOADING, SERVING
from k3prov.common import paths
from k3prov.common.text import listed
from k3prov.facts.journal import LogLine
from k3prov.facts.observe import Observation
from k3prov.facts.recording import Unavailable
from k3prov.facts.recovery import Recovery, recovery_of
from k3prov.facts.unit_file import command_of
from k3prov.ops.deploy.monitor import LaunchFailure
from k3prov.ops.diagnose.circumstances import Circumstances, host_facts
from k3prov.ops.diagnose.collect import KERNEL, SAVED, Journals
from k3prov.ops.diagnose.lines import parse
from k3prov.ops.diagnose.native import NativeErrors
from k3prov.ops.diagnose.root_cause import Diagnosis, remarks_on, root_causes, synthetic_match
from k3prov.ops.diagnose.scan import LogScanner, Match, Priority, ServiceRun
from k3prov.ops.diagnose.settings import command_settings
from k3prov.ops.diagnose.signatures import signature_of
from k3prov.plan.cluster import Cluster
from k3prov.render.container import container_argv

_STAMPED = re.compile(r"(\d{4}-\d\d-\d\dT[\d:.,]+(?:Z|[+-][\d:]+)) (?:\S+ \S+: )?")
_KERNEL_IDS = ("xid-", "nvlink-error", "amd-gpu-reset", "host-out-of-memory", "driver-library-mismatch")
# These fail later runs too.
_UNTIL_RESET = ("xid-79-off-the-bus", "xid-119-gsp-timeout", "xid-154-recovery", "xid-hardware")
_NEAR_S = 60

Runs = list[ServiceRun]


def diagnose_hosts(
    hosts: Mapping[str, Observation | Unavailable],
    journals: Mapping[str, Journals | Unavailable],
    spares: Sequence[str],
    drained: Collection[str] = (),
) -> Diagnosis:
    diagnosis, logs, readable, lost = Diagnosis(), {}, {}, {}
    for host, journal in journals.items():
        observation = hosts[host]
        if isinstance(journal, Unavailable):
            name = "host-unreachable" if isinstance(observation, Unavailable) else "log-unread"
            lost[host] = synthetic_match(name, host, journal.reason, time=0)
        elif isinstance(observation, Observation):
            logs[host], readable[host] = journal, observation
    engine_of = {host: state.engine_hosts for host in readable if (state := readable[host].deployed.state)}
    # After a rollback, the journals are all that is left of the failed engine.
    assigned = set(spares).union(drained, *engine_of.values())
    for engine in (*dict.fromkeys(engine_of.values()), tuple(host for host in hosts if host not in assigned)):
        members = [host for host in engine if host in readable and engine_of.get(host, ()) in (engine, ())]
        ranks = {host: readable[host] for host in members}
        if set(engine).isdisjoint(drained):
            _diagnose_engine(diagnosis, ranks, logs, [lost[host] for host in engine if host in lost])
    for host, observation in readable.items():
        for service in (name for name in paths.PROXIES if name in observation.deployed.units):
            run = _runs(host, logs[host], service)[-1]
            run.known = _deployed(observation, service) | run.known
            failed = any(not m.survivable and m.signature.kind in ("fault", "secondary") for m in run.matches)
            # A router logs errors whenever an engine is down, so only those with a signature count.
            causes = root_causes([run if failed else _survived(run)])
            diagnosis.causes += [m for m in causes if (failed and m.is_failure) or not m.signature.general]
    for host in (spare for spare in spares if spare in lost):
        diagnosis.remarks.append(f"The spare {host} was not read: {lost[host].line}.")
    if left_out := [host for host in hosts if host in drained and host not in spares]:
        diagnosis.remarks.append(f"Drained, and left out: {listed(left_out)}. `k3prov logs` has their logs.")
    return diagnosis


def _diagnose_engine(
    diagnosis: Diagnosis, ranks: dict[str, Observation], logs: Mapping[str, Journals], lost: list[Match]
) -> None:
    latest, previous = _last_two(ranks, logs)
    kernel = [match for host in ranks for match in _kernel_matches(host, logs[host])]
    recoveries = {host: status for host, result in ranks.items() if (status := recovery_of(result.deployed))}
    recovery = next(iter(recoveries.values()), None)
    # A run that apply has replaced may have had another unit. One that the watchdog restarted had this one.
    for run in (*latest, *(previous if recovery and recovery.reason else ())):
        run.known = _deployed(ranks[run.host], "vllm") | run.known
    # While the watchdog keeps the ranks stopped, its reason is about their latest run.
    stopped = recovery is not None and recovery.state not in (LOADING, SERVING)
    replies = [result.answers["vllm"] for result in ranks.values() if "vllm" in result.answers]
    answers = {"answered" if answer.busy else answer.outcome for answer in replies}
    running = all(result.deployed.unit("vllm").running for result in ranks.values())
    serving = answers == {"answered"} and running and not lost
    if serving:
        latest = [_survived(run) for run in latest]
    extra = _watchdog_symptoms(recovery) if stopped else [] if serving else _state_symptoms(ranks)
    causes = _causes(latest, [*lost, *extra], kernel, until=None)
    causes += [match for match in lost if match not in causes]
    earlier = []
    if not any(match.is_failure for match in causes):
        started = min((run.started for run in latest if run.started), default=None)
        before = _causes(previous, _watchdog_symptoms(recovery), kernel if previous else [], until=started)
        earlier = [match for match in before if match.is_failure]
    # The watchdog has started it again, and it does not serve yet: that failure is why.
    if recovery and recovery.reason and not serving:
        causes, earlier = [*earlier, *causes], []
    diagnosis.causes += causes
    diagnosis.earlier += earlier
    if recovery and recovery.reason:
        verb = "has given up" if recovery.gave_up else f"says {recovery.state}"
        diagnosis.remarks.append(f"The watchdog {verb}. The last failure that it saw: {recovery.reason}.")
        saved_logs = [f"{host}:{status.logs}" for host, status in recoveries.items() if status.logs]
        diagnosis.remarks += [f"A log of it is in {path}." for path in saved_logs]
    elif "loading" in answers and not causes:
        diagnosis.remarks.append(f"The engine of {next(iter(ranks))} is still loading.")
    if not causes:
        diagnosis.remarks += remarks_on(latest)


def _survived(run: ServiceRun) -> ServiceRun:
    """The run of a service that works: only a slow network and repeating errors are left."""
    slow = [match for match in run.matches if not match.is_failure]
    return replace(run, matches=slow, warnings={}, waiting=None, dying=None, native=NativeErrors())


def _deployed(observation: Observation, service: str) -> Circumstances:
    unit = observation.deployed.files.get(paths.unit_file(service), "")
    facts = host_facts(observation.facts, idle=not observation.deployed.unit("vllm").running)
    return Circumstances(facts, command_settings(command_of(unit)))


def _planned(cluster: Cluster, host: str, service: str) -> Circumstances:
    planned = cluster.services(host).get(service)
    argv = container_argv(cluster, host, planned) if planned else ()
    return Circumstances(host_facts(cluster.facts.get(host), idle=False), command_settings(argv))


def _last_two(ranks: Iterable[str], logs: Mapping[str, Journals]) -> tuple[Runs, Runs]:
    """Each rank's latest run, and the one before it. A helper such as lmcache counts only if it failed."""
    latest, previous, saved = [], [], []
    for host in ranks:
        saved.append(_runs(host, logs[host], SAVED)[-1])
        for service in (name for name in logs[host].lines if name not in (*paths.FRONT, KERNEL, SAVED)):
            runs = _runs(host, logs[host], service)
            latest += [run for run in runs[-1:] if run.failed or (service == "vllm" and run.markers)]
            previous += [run for run in runs[-2:-1] if run.failed or (service == "vllm" and run.markers)]
    # The watchdog's copy outlives a journal that was rotated, or lost in a reboot.
    lost = not any(run.failed for run in previous) and any(run.failed for run in saved)
    return latest, saved if lost else previous


def _causes(runs: Runs, extra: list[Match], kernel: list[Match], until: float | None) -> list[Match]:
    """The root causes of these runs, with the kernel's events that may have caused them."""
    started = min((run.started for run in runs if run.started), default=0)
    failed = [match for run in runs for match in run.matches if match.is_failure]

    def is_relevant(event: Match) -> bool:
        if event.time is None:
            return True
        if until is not None and event.time >= until:
            return False
        if event.id == "host-out-of-memory":
            # Some other process may be the one that was killed.
            return any(abs(event.time - (match.time or 0)) < _NEAR_S for match in failed)
        unexplained = bool(failed) and all(match.signature.kind != "fault" for match in failed)
        return event.time >= started or (unexplained and event.id in _UNTIL_RESET)

    return root_causes(runs, [*filter(is_relevant, kernel), *extra])


def _state_symptoms(ranks: dict[str, Observation]) -> list[Match]:
    """Symptoms in the services' current state, for when the logs show nothing."""
    matches = []
    some_run = any(result.deployed.unit("vllm").running for result in ranks.values())
    for host, result in ranks.items():
        unit = result.deployed.unit("vllm")
        if "vllm" in result.deployed.units and not unit.running and some_run:
            name = "exited" if unit.active_state == "failed" else "rank-stopped"
            line = f"{paths.unit('vllm')} is {unit.active_state}"
            matches.append(synthetic_match(name, host, line, Priority.SECONDARY))
    for host, result in ranks.items():
        answer = result.answers.get("vllm")
        if answer and answer.outcome in ("silent", "error") and not (answer.busy or matches):
            name = "engine-hung" if answer.outcome == "silent" else "not-completing"
            matches.append(synthetic_match(name, host, answer.text, Priority.SECONDARY))
    return matches


def _watchdog_symptoms(recovery: Recovery | None) -> list[Match]:
    matches = []
    for part in (recovery.reason or "").split("; ") if recovery else ():
        host, _, fault = part.partition(": ")
        signature = signature_of(fault.lower(), False)
        if signature and signature.kind == "symptom":
            priority = Priority.SECONDARY if signature.id == "not-completing" else Priority.SYMPTOM
            matches.append(synthetic_match(signature.id, host, fault, priority))
    return matches


def _timestamped(journals: Journals, service: str) -> Iterable[tuple[float | None, str]]:
    time = None
    for line in journals.lines.get(service, ()):
        if stamp := _STAMPED.match(line):
            time = datetime.fromisoformat(stamp[1]).timestamp() - journals.clock_skew_s
        yield time, line[stamp.end() :] if stamp else line


def _runs(host: str, journals: Journals, service: str) -> Runs:
    scanner = LogScanner(host)
    for time, text in _timestamped(journals, service):
        scanner.add_line(replace(parse(text), time=time))
    scanner.runs[-1].latest = journals.read_at or scanner.runs[-1].latest
    return list(scanner.runs)


def _kernel_matches(host: str, journals: Journals) -> list[Match]:
    return [
        Match(signature, host, text, Priority.FATAL, time, depth=-1)
        for time, text in _timestamped(journals, KERNEL)
        if (signature := signature_of(text.lower(), False)) and signature.id.startswith(_KERNEL_IDS)
    ]


def launch_causes(
    logs: Mapping[str, Sequence[LogLine]], failures: Sequence[LaunchFailure], cluster: Cluster | None = None
) -> list[Match]:
    """Diagnoses a failed launch from the logs read while waiting for it. Keys are "SERVICE on HOST"."""
    runs = []
    for source, log in logs.items():
        service, _, host = source.partition(" on ")
        scanner = LogScanner(host)
        for line in log:
            scanner.add_line(parse(line.text, line.time_us / 1e6))
        runs.append(run := scanner.runs[-1])
        if cluster:
            run.known = _planned(cluster, host, service) | run.known
        # The launch has had its time, so neither a wait nor a warning will pass.
        run.matches = [replace(m, non_error=False) for m in (*run.matches, *filter(None, [run.waiting]))]
    extra = []
    for failure in failures:
        output = [failure.reason, *(line.text for line in failure.log if line.text and not line.from_systemd)]
        if failure.reason.startswith("cannot be reached"):
            extra.append(synthetic_match("host-unreachable", failure.host, failure.reason, time=0))
        elif "/health" in failure.reason:
            extra.append(synthetic_match("not-completing", failure.host, failure.reason, Priority.SECONDARY))
        elif failure.exited and not any(run.failed for run in runs if run.host == failure.host):
            extra.append(synthetic_match("exited", failure.host, output[-1], Priority.SECONDARY))
    return root_causes(runs, extra)
