"""Which services of which hosts an apply may change, and when that is too few."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from k3prov.common import paths
from k3prov.common.errors import InputError
from k3prov.common.text import engine_title, listed
from k3prov.inventory.settings import Options
from k3prov.ops.deploy.change import proxies_with_new_key
from k3prov.ops.deploy.current import CurrentState
from k3prov.ops.deploy.diff import HostDiff, HostTarget, in_start_order
from k3prov.ops.deploy.model import Rollout
from k3prov.plan.cluster import Cluster, changes_front


def is_stopped(cluster: Cluster, host: str) -> bool:
    """Whether the host's engine is out of service, so that apply leaves it as it is."""
    return host in cluster.out_of_service and host in cluster.engines


def in_scope(cluster: Cluster, names: Iterable[str]) -> tuple[str, ...]:
    """Of these services, those that apply may change, in order. A router belongs to no one engine."""
    return in_start_order(name for name in names if name not in paths.FRONT or changes_front(cluster))


def services_in_scope(cluster: Cluster, names: Iterable[str], front: bool, engine: bool) -> set[str]:
    services = {name for name in in_scope(cluster, names) if front or name not in paths.FRONT}
    if engine:
        return services
    return services & {*paths.FRONT, paths.FIREWALL} if services & set(paths.FRONT) else set()


def held_by_canary(rollout: Rollout, changing: Collection[str], count: int) -> tuple[str, ...]:
    """Of the engines that `rollout` is changing, those after the first `count`."""
    held = [engine for batch in rollout.batches for engine in batch.engines if engine in changing][count:]
    for batch in rollout.batches:
        if batch.interrupts and set(batch.engines) & set(held) and set(batch.engines) - set(held):
            raise InputError(f"--canary: {batch.title} can change only together. Apply without it.")
    return tuple(held)


def with_smoke(rollout: Rollout, changing: Collection[str]) -> Rollout:
    """The first engine that changes is tested, though no other follows it in this run."""
    batches = [replace(batch, canary=None) for batch in rollout.batches]
    for index, batch in enumerate(batches):
        if engine := next((engine for engine in batch.engines if engine in changing), None):
            batches[index] = replace(batch, canary=engine)
            break
    return replace(rollout, batches=tuple(batches))


def require_self_contained(
    current: CurrentState, targets: Mapping[str, HostTarget], diffs: Mapping[str, HostDiff], options: Options
) -> None:
    """Some engines can change alone only if nothing else that runs depends on the change."""
    flags = {"--canary": options.canary, "--use-spares": options.use_spares, "--engine": options.only_engine}
    flag = next((flag for flag, is_given in flags.items() if is_given), "resume")
    fix = "Put the inventory back, resume, and then apply." if flag == "resume" else f"Apply without {flag}."
    states = [deployed.state for deployed in current.hosts.values() if deployed.unit("router").running]
    served = {state.model for state in states if state}
    for host, diff in diffs.items():
        if left := _left_behind(current, diffs, host):
            raise InputError(
                f"{flag}: {host} now runs in one engine with {listed(left)}, which would be left with half "
                f"of it. {fix}"
            )
        if diff.write_secrets and (proxies := proxies_with_new_key(current, targets)):
            raise InputError(f"{flag}: {proxies[0]} shares the secrets that change. {fix}")
        state = targets[host].state
        if flag != "--engine" and "vllm" in diff.start and state and served - {state.model}:
            raise InputError(f"{flag}: the other engines serve {min(served)}, and not {state.model}. {fix}")


def require_way_around(cluster: Cluster, current: CurrentState, rollout: Rollout) -> None:
    """Refuses a change that needs an engine which is out of service."""
    stopped = [host for host in cluster.engines if is_stopped(cluster, host)]
    if not stopped:
        return
    title, fix = engine_title(cluster.engines[stopped[0]].name), "Resume it first, or pass --use-spares."
    for host, diff in rollout.diffs.items():
        if "vllm" in diff.stop and (left := _left_behind(current, rollout.diffs, host)):
            raise InputError(f"The plan moves {listed(left)} to {title}, which is out of service. {fix}")


def _left_behind(current: CurrentState, diffs: Mapping[str, HostDiff], host: str) -> list[str]:
    return [
        p for p in current.peers(host) if p not in diffs and p in current.hosts and current.is_up(p, "vllm")
    ]
