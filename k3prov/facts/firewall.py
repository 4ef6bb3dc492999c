"""The host's packet filter, from the kernel's rules: those of ufw, of firewalld and of iptables itself.

`ufw status` and `firewall-cmd` are slow to start, and leave out rules that were added by hand.
"""

from dataclasses import dataclass, replace

from k3prov.facts import manifest
from k3prov.facts.packet_filter import Ruleset
from k3prov.facts.packet_filter.iptables import parse_iptables
from k3prov.facts.packet_filter.nftables import parse_nftables
from k3prov.facts.recording import ReadError, Recording


@dataclass(frozen=True)
class Firewall:
    rulesets: tuple[Ruleset, ...]
    high_ports: tuple[int, int]  # the first and the last that the kernel picks from


def read_firewall(recording: Recording) -> Firewall:
    first, last = map(int, recording.file(manifest.HIGH_PORTS).split())
    has_firewalld = bool(recording.try_output(manifest.FIREWALLD, any_status=True))
    managers = ["ufw"] * _ufw_enabled(recording) + ["firewalld"] * has_firewalld
    if recording.try_output(manifest.USER_ID) != "0":
        on = f"{' and '.join(managers)} is on, and its" if managers else "the firewall's"
        raise ReadError(f"{on} rules cannot be read without root", absent=not managers)
    rulesets = [
        ruleset
        for version, command in ((4, manifest.IPTABLES), (6, manifest.IP6TABLES))
        if (ruleset := _iptables(recording, command, version, needed=version == 4 and "ufw" in managers))
    ]
    if has_firewalld and not any(ruleset.manager == "firewalld" for ruleset in rulesets):
        rulesets.append(parse_nftables(recording.output(manifest.FIREWALLD).partition("\n")[2]))
    return Firewall(tuple(rulesets), (first, last))


def read_site_tables(recording: Recording) -> tuple[Ruleset, ...]:
    """The nftables tables that the site wrote itself."""
    lines = recording.output(manifest.SITE_TABLES).splitlines()
    return tuple(replace(parse_nftables(line), manager="nftables") for line in lines if line)


def _ufw_enabled(recording: Recording) -> bool:
    lines = (recording.value(manifest.UFW_CONFIG) or "").lower().replace('"', "").splitlines()
    return "enabled=yes" in map(str.strip, lines)


def _iptables(recording: Recording, command: str, version: int, needed: bool) -> Ruleset | None:
    """On a kernel without iptables or IPv6, the command fails and there is no such rule."""
    timed_out = recording.commands.get(command, {}).get("rc", 0) is None
    try:
        return parse_iptables(recording.output(command), version)
    except ReadError as error:
        if needed or timed_out or recording.try_output(command):
            raise ReadError(error.unavailable.reason) from None
        return None
