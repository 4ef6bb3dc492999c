"""The check for the ordinary programs that k3prov runs on a host, which a minimal image may lack."""

from k3prov.checks.base import PREPARE, HostContext, Verdict, check, passed, warned
from k3prov.common.text import listed
from k3prov.facts import require
from k3prov.facts.recording import Unavailable

_USES = {
    "findmnt": "to see the weights' filesystem",
    "find": "to list the weights",
    "ps": "to tell the engine's processes from others",
}


def missing_programs(host: HostContext) -> list[str]:
    """Of those that this host needs, and that no other check is about."""
    missing = host.facts.missing_programs
    if isinstance(missing, Unavailable) or not host.is_gpu_host:
        return []
    return [name for name in _USES if name in missing]


def _applies(host: HostContext) -> bool:
    missing = host.facts.missing_programs
    return host.is_gpu_host and not (isinstance(missing, Unavailable) and missing.absent)


@check(
    "host.programs",
    need="the programs that staging and the checks run",
    applies=_applies,
    read_fix="Check that `sh` answers.",
    required=False,
)
def programs(host: HostContext) -> Verdict:
    require(host.facts.missing_programs)
    if missing := missing_programs(host):
        found = listed((f"no {name}, {_USES[name]}" for name in missing), between="; ")
        return warned(found, f"Run {PREPARE}, or install {listed(missing)}.")
    return passed("all installed")


CHECKS = (programs,)
