"""Keeps a rollout from stopping the last engine of a pool that takes requests."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from k3prov.agent.watchdog.status import LOADING, RESTARTING, SERVING
from k3prov.common.text import engine_title, grouped
from k3prov.facts.history import digest, read_history
from k3prov.facts.recovery import recovery_of
from k3prov.ops.deploy import routers
from k3prov.ops.deploy.current import CurrentState

# What follows a router's answer. The last two are steps for the batch's own engines.
Then = Literal["go on", "wait", "register", "deregister"]


@dataclass(frozen=True)
class PoolCheck:
    """What one router is asked of one pool. All are URLs of engines."""

    leaving: tuple[str, ...]
    others: tuple[str, ...]  # one of these must take requests
    rejoin: tuple[str, ...]  # those of them that may be put back on the list


@dataclass(frozen=True)
class Guard:
    checks: dict[str, tuple[PoolCheck, ...]] = field(default_factory=dict)  # by the router's host
    last_engines: tuple[str, ...] = ()  # the titles of those that stop, though no other can take over


def guard_of(current: CurrentState, stopped: Collection[str], lists: Mapping[str, Iterable[str]]) -> Guard:
    """`stopped` has the hosts whose rank stops, and `lists` each router's engines, old and new."""
    states = {host: deployed.state for host, deployed in current.hosts.items() if deployed.state}
    host_at = current.addresses | {state.address: host for host, state in states.items()}
    checks: dict[str, tuple[PoolCheck, ...]] = {}
    last: dict[str, None] = {}
    for router, urls in lists.items():
        files, hosts = current.hosts[router].files, {url: host_at.get(_address(url), "") for url in urls}
        prefill = routers.prefill_addresses(files)
        for pool in grouped((_address(url) in prefill, url) for url in hosts).values():
            leaving = [url for url in pool if hosts[url] in stopped]
            staying = [url for url in pool if hosts[url] not in stopped]
            others = [url for url in staying if _can_take_over(current, hosts[url], url)]
            if leaving and others:
                listed = routers.workers(files)
                rejoin = (url for url in others if url in listed and _runs_good_launch(current, hosts[url]))
                checks[router] = (*checks.get(router, ()), PoolCheck((*leaving,), (*others,), (*rejoin,)))
            elif staying:
                routed = (hosts[url] for url in leaving if current.is_routed(_address(url)))
                last |= dict.fromkeys(
                    engine_title(states[h].engine or "") for h in routed if current.serves(h)
                )
    return Guard(checks, tuple(last))


def _address(url: str) -> str:
    return routers.address_of(url) or ""


def _can_take_over(current: CurrentState, host: str, url: str) -> bool:
    """Now, or without help after a while."""
    if host in current.out_of_service or (host in current.hosts and "vllm" not in current.hosts[host].units):
        return False
    if host in current.verified or current.is_routed(_address(url), unknown=False):
        return True
    if host not in current.hosts or not _runs_good_launch(current, host):
        return False
    recovery = recovery_of(current.hosts[host])
    recovering = recovery and recovery.watching and recovery.state in (LOADING, RESTARTING, SERVING)
    return current.serves(host) or bool(recovering and set(current.peers(host)) <= current.hosts.keys())


def _runs_good_launch(current: CurrentState, host: str) -> bool:
    """One that was never verified, such as a canary that failed, is off the lists for a reason."""
    if host not in current.hosts:
        return False
    last_good = read_history(current.hosts[host]).last_good
    return not last_good or last_good.digest == digest(current.hosts[host].files)


@dataclass
class GuardProgress:
    """What the routers have answered during one batch."""

    needed: set[tuple[str, int]] = field(default_factory=set)  # each router's pools that the batch serves in
    put_back: set[str] = field(default_factory=set)  # routers that list the batch's engines again, meanwhile
    drained: set[str] = field(default_factory=set)  # hosts that have had no request since their drain
    timed_out: bool = False

    def update(self, step: str, router: str, pools: Sequence[Mapping[str, Any]], may_stop: bool) -> Then:
        """An engine that gets no requests anyway may stop at once."""
        if step == "guard":
            self.needed -= {(router, index) for index in range(len(pools))}
            self.needed |= {(router, index) for index, pool in enumerate(pools) if pool["routed"]}
        covered = all(pool["serving"] or (router, n) not in self.needed for n, pool in enumerate(pools))
        if covered or may_stop:
            return "deregister" if router in self.put_back else "go on"
        if step == "guard" or router in self.put_back:
            return "wait"
        self.put_back.add(router)
        self.drained.clear()
        return "register"
