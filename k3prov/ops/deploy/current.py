"""The engines that are serving before a rollout, and which of them a change would interrupt."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from k3prov.common import paths
from k3prov.common.text import engine_title
from k3prov.facts.answer import Answer
from k3prov.facts.cluster_record import Maintenance
from k3prov.facts.deployed import Deployed, Unit
from k3prov.facts.history import is_confirmed
from k3prov.facts.renames import with_current_names
from k3prov.facts.state import parse_state
from k3prov.ops.deploy.diff import HostDiff, is_engine_service
from k3prov.ops.deploy.routers import address_of


@dataclass(frozen=True)
class CurrentState:
    hosts: dict[str, Deployed]  # those that could be read
    listening: dict[str, tuple[int, ...]] = field(default_factory=dict)  # ports, where they are known
    answering: tuple[str, ...] = ()  # hosts whose vLLM did not fail the test prompt
    routed: dict[str, frozenset[str]] = field(default_factory=dict)  # see `routed_addresses`
    out_of_service: frozenset[str] = frozenset()  # the hosts of drained engines
    replaced: frozenset[str] = frozenset()  # hosts whose place a spare has taken
    addresses: dict[str, str] = field(default_factory=dict)  # the host at each, also where it was not read
    verified: frozenset[str] = frozenset()  # hosts that this rollout will have launched, or tested

    def peers(self, host: str) -> tuple[str, ...]:
        """The hosts that this one was launched with, and that have not since joined another engine."""
        state = self.hosts[host].state
        if state is None or not state.engine:
            return (host,)
        others = (self.hosts[peer].state if peer in self.hosts else state for peer in state.engine_hosts)
        same = [other is None or other.engine_hosts == state.engine_hosts for other in others]
        return tuple(
            dict.fromkeys((*(p for p, ok in zip(state.engine_hosts, same, strict=True) if ok), host))
        )

    def is_up(self, host: str, service: str) -> bool:
        """A service that has exited, or does not listen yet, serves nobody. One on an unread host may."""
        if host not in self.hosts:
            return host not in self.out_of_service
        deployed = self.hosts[host]
        entry = deployed.state.services.get(service) if deployed.state else None
        # `http_port` may be redirected to the one that it listens on.
        port = next(iter(entry.ports), entry.http_port) if entry and entry.http_port else None
        return deployed.unit(service).running and (not port or port in self.listening.get(host, (port,)))

    def serves(self, host: str) -> bool:
        """Whether this host's engine has all its ranks."""
        state, peers = self.hosts[host].state, self.peers(host)
        complete = state is None or len(peers) >= len(state.engine_hosts)
        return complete and all(self.is_up(peer, "vllm") for peer in peers)

    def is_answering(self, host: str) -> bool:
        """Whether the services on this host have just answered the test prompt."""
        units = self.hosts[host].units
        up = self.serves(host) if "vllm" in units else any(self.is_up(host, name) for name in units)
        return up and all(peer in self.answering for peer in self.peers(host))

    def is_dependable(self, host: str) -> bool:
        """Whether this host's engine can be relied on while another is stopped."""
        state = self.hosts[host].state
        rank = state.services.get("vllm") if state else None
        is_avoided = state and rank and rank.http_port and not self.is_routed(state.address)
        return is_confirmed(self.hosts[host]) and not is_avoided

    def is_routed(self, address: str, unknown: bool = True) -> bool:
        """Whether a router sends requests to this address. `unknown` is for when none was asked."""
        return any(address in routed for routed in self.routed.values()) if self.routed else unknown

    def interrupted_by(self, diffs: Mapping[str, HostDiff]) -> tuple[str, ...]:
        interrupted = {}
        for host, diff in diffs.items():
            state = self.hosts[host].state
            # One that was dead starts its old engine when it is back, and gets no requests.
            is_stray = host in self.replaced and state and not self.is_routed(state.address, unknown=False)
            for name in diff.stop:
                if is_engine_service(name) and self.serves(host) and not is_stray:
                    title = engine_title(state.engine) if state and state.engine else f"{name} on {host}"
                    interrupted[title] = True
                elif name in paths.PROXIES and self.is_up(host, name):
                    interrupted[f"{name} on {host}"] = True
        return tuple(interrupted)

    def after(self, diffs: Mapping[str, HostDiff]) -> "CurrentState":
        """The state once these diffs are applied."""
        hosts = self.hosts | {host: deployed_after(self.hosts[host], diff) for host, diff in diffs.items()}
        listening = {host: ports for host, ports in self.listening.items() if not diffs.get(host)}
        verified = self.verified | {host for host in diffs if hosts[host].unit("vllm").running}
        return replace(self, hosts=with_current_names(hosts), listening=listening, verified=verified)


def out_of_service(hosts: Mapping[str, Deployed], maintenance: Maintenance) -> frozenset[str]:
    """The drained hosts and their engines' other hosts."""
    drained = maintenance.drained.keys()
    # A host that was replaced while it was down still lists its old peers, so only their own records count.
    peers = (
        host for host, deployed in hosts.items() if deployed.state and drained & deployed.state.engine_hosts
    )
    return frozenset((*drained, *peers))


def routed_addresses(answers: Mapping[str, Mapping[str, Answer]]) -> dict[str, frozenset[str]]:
    """From each host's answers: by the host of each router that told, the addresses that get its requests."""
    return {
        host: frozenset(address_of(url) or "" for url in answer.workers if url not in answer.unhealthy)
        for host, by_service in answers.items()
        if (answer := by_service.get("router")) and answer.workers is not None
    }


def deployed_after(deployed: Deployed, diffs: HostDiff) -> Deployed:
    files = {path: text for path, text in deployed.files.items() if path not in diffs.delete} | diffs.write
    units = (
        deployed.units | dict.fromkeys(diffs.stop, Unit()) | dict.fromkeys(diffs.start, Unit("active", True))
    )
    state = parse_state(files.get(paths.DEPLOYMENT_FILE, ""))
    return replace(
        deployed,
        files=files,
        units={name: unit for name, unit in units.items() if name not in diffs.remove},
        state=deployed.state if files == deployed.files else state,
    )
