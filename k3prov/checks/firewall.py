"""The check that a host's own firewall lets the other hosts connect."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise, permutations
from typing import NamedTuple

from k3prov.checks.base import HostContext, Verdict, check, failed, passed, warned
from k3prov.checks.host import BECOME
from k3prov.common.addresses import ip_of
from k3prov.common.text import grouped, listed
from k3prov.facts import require
from k3prov.facts.firewall import Firewall
from k3prov.facts.packet_filter import Decision, Hook, Packet, Ruleset
from k3prov.facts.recording import ReadError, Unavailable
from k3prov.plan.cluster import Cluster, cached_per_cluster, image_port, watchdog_port
from k3prov.plan.routes import TcpRoute, routes

# A site may close a few single ports. The kernel will hardly ever pick one of them.
_TOLERATED_SHARE = 0.01
_ZONE = re.compile(r"(?:filter_)?IN_(?!policy_)([\w-]+?)(_pre|_deny|_post)?")


class _Refusal(NamedTuple):
    ruleset: Ruleset
    decision: Decision
    hook: Hook
    peer: str
    port: int | None
    stops_launch: bool


@cached_per_cluster
def _routes_by_host(cluster: Cluster) -> dict[str, list[tuple[TcpRoute, bool]]]:
    """Each with whether the launch needs it, as opposed to a spare, the watchdog or staging."""
    inventory, spares = cluster.inventory, set(cluster.inventory.groups.get("spare", ()))
    needed = {route: spares.isdisjoint(route[:2]) for route in routes(cluster)}
    for source, target in permutations(inventory.gpu_hosts, 2):
        if source in cluster.peers(target) and (port := watchdog_port(cluster, target)):
            needed.setdefault(TcpRoute(source, target, port), False)
        for port in (inventory.settings.stage_port, image_port(cluster)):
            needed.setdefault(TcpRoute(source, target, port), False)
    return grouped((host, item) for item in needed.items() for host in item[0][:2])


def _applies(host: HostContext) -> bool:
    unseen = isinstance(host.facts.firewall, Unavailable) and host.facts.firewall.absent
    return not unseen and host.cluster.plan is not None and host.name in _routes_by_host(host.cluster)


@check(
    "net.firewall_rules",
    need="no rule of ufw, firewalld or iptables between the cluster's hosts",
    applies=_applies,
    read_fix=f"{BECOME} `check --deep` tries the connections themselves.",
    required=False,
)
def firewall_rules(host: HostContext) -> Verdict:
    firewall = require(host.facts.firewall)
    refusals = list(_refusals(host, firewall)) if firewall.rulesets else []
    certain = [refusal for refusal in refusals if refusal.decision.certain]
    if blocking := [refusal for refusal in certain if refusal.stops_launch]:
        return failed(_describe(blocking, firewall), _fix(host, certain))
    if certain:
        effect = "The engine will run, but staging, the watchdog or a spare needs that connection."
        return warned(_describe(certain, firewall), f"{effect} {_fix(host, certain)}")
    if refusals:
        found = f"{_describe(refusals, firewall)}, unless a rule that k3prov cannot evaluate accepts them"
        return Verdict("unknown", found, fix="Run `k3prov check --deep`, which tries them.", required=False)
    managers = sorted({ruleset.manager for ruleset in firewall.rulesets} - {"iptables"})
    return passed(f"{listed(managers)} lets the hosts connect" if managers else "no rule in the way")


def _refusals(host: HostContext, firewall: Firewall) -> Iterator[_Refusal]:
    nodes, local = host.cluster.planned()[0].nodes, require(host.facts.network).find(host.address)
    if local is None:
        raise ReadError(f"{host.address} is not on the host")
    for route, stops_launch in _routes_by_host(host.cluster)[host.name]:
        source, target = nodes[route.source].address, nodes[route.target].address
        # A host that was not read may be known only by its name.
        if not (ip_of(source) and ip_of(target)):
            continue
        hook: Hook = "input" if route.target == host.name else "output"
        peer = route.source if hook == "input" else route.target
        packet = Packet(hook, source, target, route.port or 0, local.interface)
        ports = (route.port, route.port) if route.port else _high_ports(host.cluster, route.target, firewall)
        for ruleset in firewall.rulesets:
            if decision := _refusal_in(ports, ruleset, packet):
                yield _Refusal(ruleset, decision, hook, peer, route.port, stops_launch)


def _high_ports(cluster: Cluster, listener: str, own: Firewall) -> tuple[int, int]:
    theirs = cluster.facts[listener].firewall if listener in cluster.facts else None
    return (theirs if isinstance(theirs, Firewall) else own).high_ports


def _refusal_in(ports: tuple[int, int], ruleset: Ruleset, packet: Packet) -> Decision | None:
    """The decision that closes most of the range."""
    first, last = ports
    inside = (port for port in ruleset.port_boundaries() if first < port <= last) if first < last else ()
    closed = [
        (end - start, decision)
        for start, end in pairwise(sorted({first, last + 1, *inside}))
        if (decision := ruleset.refusal(packet._replace(port=start)))
    ]
    if sum(size for size, _ in closed) <= _TOLERATED_SHARE * (last + 1 - first):
        return None
    return max(closed, key=lambda part: part[0])[1]


def _zone(decision: Decision) -> re.Match[str] | None:
    return next(filter(None, map(_ZONE.fullmatch, reversed(decision.chains))), None)


def _is_ufws(refusal: _Refusal) -> bool:
    """ufw also sets the policies. Rules from elsewhere may stand beside its own."""
    decision = refusal.decision
    return refusal.ruleset.manager == "ufw" and (
        decision.rule is None or decision.chains[-1].startswith("ufw")
    )


def _cause(refusal: _Refusal) -> str:
    manager, decision = refusal.ruleset.manager, refusal.decision
    if manager == "firewalld":
        if zone := _zone(decision):
            return f"{'a rich rule of ' if zone[2] else ''}firewalld's zone {zone[1]}"
        return f"firewalld's chain {decision.chains[-1]}"
    if _is_ufws(refusal) and (decision.rule is None or "-reject-" in decision.chains[-1]):
        return f"ufw's default for {'incoming' if refusal.hook == 'input' else 'outgoing'} traffic"
    if decision.rule is None:
        return f"the policy of iptables' chain {decision.chains[0]}"
    owner = "ufw" if _is_ufws(refusal) else "iptables"
    return f"the {owner} rule `-A {decision.chains[-1]} {decision.rule.text}`"


def _describe(refusals: Sequence[_Refusal], firewall: Firewall) -> str:
    parts = []
    for (cause, hook), group in grouped(((_cause(r), r.hook), r) for r in refusals).items():
        ports = [str(port) for port in sorted({refusal.port for refusal in group if refusal.port})]
        if any(refusal.port is None for refusal in group):
            ports.insert(0, "{}-{} (NCCL, Gloo, ZeroMQ)".format(*firewall.high_ports))
        peers = listed(dict.fromkeys(refusal.peer for refusal in group))
        parts.append(f"{cause} blocks TCP {listed(ports)} {'from' if hook == 'input' else 'to'} {peers}")
    return listed(parts, most=2, between="; ")


def _command(refusal: _Refusal, address: str) -> str | None:
    """Puts a rule for the address $peer before all others."""
    incoming, decision = refusal.hook == "input", refusal.decision
    version = 6 if ":" in address else 4
    if refusal.ruleset.manager == "firewalld":
        rule = f'"rule priority=-32768 family=ipv{version} source address=$peer accept"'
        zone = _zone(decision)
        return f"firewall-cmd --permanent --zone={zone[1]} --add-rich-rule={rule}" if zone else None
    if _is_ufws(refusal):
        # Both ends are named, since ufw skips a rule that differs from an existing one only in its action.
        ends = f"from $peer to {address}" if incoming else f"out from {address} to $peer"
        return f"ufw prepend allow {ends}"
    where = "INPUT -s" if incoming else "OUTPUT -d"
    return f"{'ip6tables' if version == 6 else 'iptables'} -I {where} $peer -j ACCEPT"


def _fix(host: HostContext, refusals: Sequence[_Refusal]) -> str:
    nodes = host.cluster.planned()[0].nodes
    peers = grouped((_command(refusal, host.address), nodes[refusal.peer].address) for refusal in refusals)
    if None in peers:
        return "Find the rule with `firewall-cmd --list-all-policies`, and accept the other hosts before it."
    steps = [
        f"for peer in {' '.join(dict.fromkeys(ips))}; do {command}; done" for command, ips in peers.items()
    ]
    steps += ["firewall-cmd --reload"] if any("firewall-cmd" in step for step in steps) else []
    save = ", and save the rules for the next boot" if any(" -I " in step for step in steps) else ""
    return f"As root, run `{'; '.join(steps)}`{save}."


CHECKS = (firewall_rules,)
