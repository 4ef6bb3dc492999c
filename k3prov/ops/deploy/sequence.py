"""The steps of a rollout, in order. The role `vllm` runs each as one task."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from k3prov.common import paths
from k3prov.ops.deploy.batches import Batch
from k3prov.ops.deploy.model import Rollout
from k3prov.ops.deploy.phases import phase_name


@dataclass(frozen=True)
class Step:
    name: str
    title: str  # the name of its task
    hosts: tuple[str, ...]
    phase: str | None = None  # of `start` and `wait`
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


def begin_rollback_step(rollout: Rollout, hosts: Iterable[str]) -> list[Step]:
    affected = (host for host in hosts if rollout.pin_files or host in rollout.rollback_to)
    return step("begin_rollback", "Mark the revision to roll back to as the last good one", affected)


def batch_steps(batch: Batch) -> Iterator[Step]:
    diffs, routers = batch.diffs, batch.routing
    if batch.only_keys:
        yield from step("write", "Load the API keys", diffs)
        return
    register = step("register", "Add the engines to the routers", (h for h in routers if routers[h].join))
    stops = any(diff.stop for diff in diffs.values())
    yield from step("begin", "Mark the hosts as changing", diffs)
    yield from step(
        "deregister", "Remove the engines from the routers", (h for h in routers if routers[h].leave)
    )
    yield from step("drain", "Wait for running requests to finish", batch.drains)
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


def down_steps(rollout: Rollout) -> Iterator[Step]:
    hosts = [host for host, diff in rollout.diffs.items() if diff]
    # All watchdogs first, or one would restart a rank that has just been stopped.
    watched = (host for host in hosts if paths.WATCHDOG in rollout.diffs[host].stop)
    yield from step("stop_watchdog", "Stop the watchdogs", watched)
    yield from step("remove", "Stop and remove the services", hosts)
