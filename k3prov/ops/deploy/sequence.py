"""The steps of a rollout, in order. The role `vllm` runs each as one task."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from k3prov.common import paths
from k3prov.ops.deploy.batches import Batch
from k3prov.ops.deploy.diff import HostDiff
from k3prov.ops.deploy.model import Rollout
from k3prov.ops.deploy.phases import phase_name


@dataclass(frozen=True)
class Step:
    name: str
    title: str  # the name of its task
    hosts: tuple[str, ...]
    phase: str | None = None  # of `start`, `wait` and `log`
    max_polls: int = 0  # of `wait`
    engine: str | None = None  # of `canary`


def step(name: str, title: str, hosts: Iterable[str], phase: str | None = None) -> list[Step]:
    """Empty if no host takes part."""
    hosts = tuple(hosts)
    return [Step(name, title, hosts, phase)] if hosts else []


def lock_steps(rollout: Rollout, hosts: tuple[str, ...]) -> Iterator[Step]:
    # One host first, or two runs could each lock half of the hosts and both give up.
    yield from step("lock", "Lock the first host", hosts[:1])
    yield from step("lock", "Lock the other hosts", hosts[1:])
    yield from begin_rollback_step(rollout, hosts)
    # An engine counts as drained only once another is known to take over.
    if not (rollout.stopped and rollout.batches):
        yield from mark_step(rollout)


def mark_step(rollout: Rollout) -> list[Step]:
    return step("mark", "Record the deployment on its hosts", rollout.record_hosts)


def begin_rollback_step(rollout: Rollout, hosts: Iterable[str]) -> list[Step]:
    affected = (host for host in hosts if rollout.pin_files or host in rollout.rollback_to)
    return step("begin_rollback", "Mark the revision to roll back to as the last good one", affected)


def batch_steps(batch: Batch, mark: Iterable[Step] = ()) -> Iterator[Step]:
    """`mark` follows the guard of a batch that only stops engines."""
    diffs, routers = batch.diffs, batch.routing
    if batch.only_keys:
        yield from step("write", "Load the API keys", diffs)
        return
    if batch.only_stops:
        yield from _drain_steps(batch, mark)
        yield from _stop_watchdogs(diffs)
        yield from step("stop", "Stop the engines", diffs)
        return
    register = step("register", "Add the engines to the routers", (h for h in routers if routers[h].join))
    stops = any(diff.stop for diff in diffs.values())
    yield from _drain_steps(batch, step("begin", "Mark the hosts as changing", diffs))
    title = "Stop the outdated services and write the files" if stops else "Write the files"
    yield from step("write", title, (host for host in diffs if diffs[host]))
    for name in ("engines", "routers"):
        starting = [host for host, diff in diffs.items() if name in map(phase_name, diff.start)]
        phase = next((phase for phase in batch.phases if phase.name == name), None)
        # A router that kept running needs its engines back before it is sent the test prompt.
        yield from register if name == "routers" and (starting or phase) else ()
        yield from step("start", f"Start the {name}", starting, name)
        if phase:
            yield Step("wait", f"Wait for the {name} to answer", tuple(phase.hosts), name, phase.max_polls)
    if batch.canary:
        yield Step("canary", f"Run the smoke tests on {batch.canary}", (), engine=batch.canary)
    yield from register
    yield from step("save", "Record the launch as good", diffs)


def _drain_steps(batch: Batch, begin: Iterable[Step]) -> Iterator[Step]:
    routers, guarded = batch.routing, batch.guard.checks
    drain = step("drain", "Wait for running requests to finish", batch.drains)
    yield from step("guard", "Wait until another engine takes requests", guarded)
    yield from begin
    yield from step(
        "deregister", "Remove the engines from the routers", (h for h in routers if routers[h].leave)
    )
    yield from drain
    # A drain can take many minutes. If the others fail meanwhile, this engine goes back, and drains again.
    if guarded and drain:
        yield from step("recheck", "Check that another engine still takes requests", guarded)
        yield replace(drain[0], title="Wait for any new requests to finish")


def _stop_watchdogs(diffs: Mapping[str, HostDiff]) -> list[Step]:
    """All of them first, or one would restart a rank that has just been stopped."""
    return step("stop_watchdog", "Stop the watchdogs", (h for h in diffs if paths.WATCHDOG in diffs[h].stop))


def down_steps(rollout: Rollout) -> Iterator[Step]:
    hosts = [host for host, diff in rollout.diffs.items() if diff]
    yield from step("log", "Add the command to the history", hosts, "start")
    for batch in rollout.batches:
        yield from _drain_steps(batch, ())
    yield from _stop_watchdogs(rollout.diffs)
    yield from step("remove", "Stop and remove the services", hosts)
    yield from step("log", "Add its result to the history", hosts)
