"""Netfilter's rules in one form, and what they do with the first packet of a TCP connection."""

import ipaddress
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

Hook = Literal["input", "output"]
Action = Literal["accept", "drop", "return", "jump", "goto"]
_MAX_DEPTH = 16  # the kernel's own limit on jumps


class Packet(NamedTuple):
    hook: Hook
    source: str
    target: str
    port: int
    interface: str


@dataclass(frozen=True)
class RuleMatch:
    """`field` is saddr, daddr, dport, interface, protocol, state, family or dtype; or None if not known."""

    field: str | None
    values: tuple[str, ...] = ()  # any of them; a range is FIRST-LAST, and an interface may end in *
    negated: bool = False

    def holds(self, packet: Packet) -> bool | None:
        if self.field is None:
            return None
        return any(self._equals(packet, value) for value in self.values) != self.negated

    def _equals(self, packet: Packet, value: str) -> bool:
        if self.field == "dport":
            first, last = port_range(value)
            return first <= packet.port <= last
        if self.field in ("saddr", "daddr"):
            return _covers(value, packet.source if self.field == "saddr" else packet.target)
        if self.field == "interface":
            return fnmatchcase(packet.interface, value)
        fixed = {
            "protocol": "tcp",
            "state": "new",
            "family": "ipv6" if ":" in packet.source else "ipv4",
            "dtype": "local" if packet.hook == "input" else "unicast",
        }
        return value == fixed[self.field or ""]


def port_range(text: str) -> tuple[int, int]:
    first, _, last = text.partition("-")
    return int(first), int(last or first)


def _covers(addresses: str, address: str) -> bool:
    first, _, last = addresses.partition("-")
    ip, low, high = ipaddress.ip_address(address), _network(first), _network(last or first)
    return ip.version == low.version and int(low[0]) <= int(ip) <= int(high[-1])


def _network(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    return ipaddress.ip_network(text, strict=False)


def condition(field: str, values: list[str], negated: bool) -> RuleMatch:
    """One that cannot be evaluated, such as a port's name, becomes unknown."""
    try:
        for value in values:
            if field == "dport":
                port_range(value)
            elif field in ("saddr", "daddr"):
                _covers(value, "0.0.0.0")
    except ValueError:
        return RuleMatch(None)
    return RuleMatch(field, tuple(values), negated)


@dataclass(frozen=True)
class FilterRule:
    conditions: tuple[RuleMatch, ...]
    action: Action
    chain: str = ""  # to jump or go to
    text: str = ""  # as iptables prints it


class Decision(NamedTuple):
    action: Action
    chains: tuple[str, ...] = ()  # from the hook's own to the one that decided
    rule: FilterRule | None = None  # None where a chain's policy decided
    certain: bool = True  # no rule that was not understood could have accepted the packet


@dataclass(frozen=True)
class Ruleset:
    manager: str  # ufw, firewalld or iptables
    ip_version: int | None  # None for both
    chains: Mapping[str, tuple[FilterRule, ...]]
    hooks: Mapping[str, str]  # by the chain that is attached there
    drop_by_default: tuple[str, ...] = ()  # those chains whose policy is to drop

    def trimmed(self) -> "Ruleset":
        """Without the chains that only forwarded packets reach, of which Kubernetes has thousands."""
        kept, pending = {}, list(self.hooks)
        while pending:
            if (name := pending.pop()) not in kept:
                kept[name] = self.chains[name]
                pending += [rule.chain for rule in kept[name] if rule.chain]
        return replace(self, chains=kept)

    def port_boundaries(self) -> Iterator[int]:
        """The ports that may be treated differently from the port before."""
        conditions = (c for rules in self.chains.values() for rule in rules for c in rule.conditions)
        for value in (value for c in conditions if c.field == "dport" for value in c.values):
            first, last = port_range(value)
            yield from (first, last + 1)

    def input_rules(self, port: int) -> dict[str, list[FilterRule]]:
        """By chain, the rules that a connection to this port of the host may meet, less their port tests."""
        inputs = replace(self, hooks={name: hook for name, hook in self.hooks.items() if hook == "input"})
        packet = Packet("input", "", "", port, "")
        return {
            name: [
                FilterRule(tuple(c for c in rule.conditions if c.field != "dport"), rule.action, rule.chain)
                for rule in rules
                if all(c.holds(packet) for c in rule.conditions if c.field == "dport")
            ]
            for name, rules in inputs.trimmed().chains.items()
        }

    def refusal(self, packet: Packet) -> Decision | None:
        if self.ip_version not in (None, ipaddress.ip_address(packet.source).version):
            return None
        for name in (name for name, hook in self.hooks.items() if hook == packet.hook):
            decision = self._walk((name,), packet)
            if decision.action == "drop":
                return decision
            if decision.action == "return" and name in self.drop_by_default:
                return Decision("drop", (name,), certain=decision.certain)
        return None

    def _walk(self, path: tuple[str, ...], packet: Packet) -> Decision:
        certain = len(path) <= _MAX_DEPTH
        for rule in self.chains[path[-1]] if certain else ():
            results = {condition.holds(packet) for condition in rule.conditions}
            if False in results:
                continue
            decision = (
                self._walk((*path, rule.chain), packet) if rule.chain else Decision(rule.action, path, rule)
            )
            ends_chain = decision.action != "return" or rule.action != "jump"
            if None in results:
                # A drop by a mark, a rate or an ipset is taken not to concern the cluster's hosts.
                certain &= decision.certain and (decision.action == "drop" or not ends_chain)
            elif ends_chain:
                return decision._replace(certain=certain and decision.certain)
            else:
                certain &= decision.certain
        return Decision("return", certain=certain)
