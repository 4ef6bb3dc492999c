"""What a host has of the front, and what would keep it from redirecting a port."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from k3prov.common import paths
from k3prov.facts import Facts
from k3prov.facts.deployed import Deployed
from k3prov.facts.firewall import Firewall
from k3prov.facts.packet_filter import Ruleset
from k3prov.facts.recording import Unavailable

_REDIRECT = re.compile(r"tcp dport ([0-9]+) .* redirect to :([0-9]+)$", re.MULTILINE)


@dataclass(frozen=True)
class DeployedFront:
    """Read from the units and their rules where possible, so that a damaged record restarts no engine."""

    proxies: frozenset[str] = frozenset()  # those that have a unit
    endpoint_port: int | None = None  # from the record
    engine_is_redirected: bool = False
    router_redirect: tuple[int, int] | None = None  # the port that clients use, and the one it listens on
    has_nft: bool = False
    site_rules: tuple[Ruleset, ...] | None = field(default=(), repr=False)  # None if they cannot be read

    def redirect_obstacle(self, port: int, target: int) -> str | None:
        """A host's firewall sees a redirected connection as one to `target`."""
        if not self.has_nft:
            return "has no nft"
        if self.site_rules is None:
            return "has firewall rules that cannot be read"
        if any(rules.manager == "firewalld" for rules in self.site_rules):
            return "runs firewalld, which would admit a redirected connection from anywhere"
        if any(rules.input_rules(port) != rules.input_rules(target) for rules in self.site_rules):
            return f"has firewall rules that differ between TCP {port} and {target}"
        return None


def deployed_front(facts: Facts, deployed: Deployed) -> DeployedFront:
    return DeployedFront(
        proxies=frozenset(name for name in paths.PROXIES if paths.unit_file(name) in deployed.files),
        endpoint_port=_endpoint_port(deployed),
        engine_is_redirected=bool(_redirect(deployed, paths.FIREWALL)),
        router_redirect=_redirect(deployed, paths.REDIRECT),
        has_nft=isinstance(facts.nft, str),
        site_rules=_site_rules(facts),
    )


def _endpoint_port(deployed: Deployed) -> int | None:
    with suppress(ValueError):
        return urlsplit(str(deployed.state.endpoint)).port if deployed.state else None
    return None


def _redirect(deployed: Deployed, service: str) -> tuple[int, int] | None:
    match = _REDIRECT.search(deployed.files.get(paths.nft_rules(service), ""))
    return (int(match[1]), int(match[2])) if match else None


def _site_rules(facts: Facts) -> tuple[Ruleset, ...] | None:
    firewall, tables = facts.firewall, facts.site_tables
    if any(isinstance(fact, Unavailable) and not fact.absent for fact in (firewall, tables)):
        return None
    managed = firewall.rulesets if isinstance(firewall, Firewall) else ()
    return (*managed, *(() if isinstance(tables, Unavailable) else tables))
