"""What a rollout writes to the hosts' log of changes."""

from collections.abc import Iterator, Mapping

from k3prov.common import paths
from k3prov.common.text import grouped, listed
from k3prov.facts.deployed import Deployed
from k3prov.facts.state import parse_state
from k3prov.facts.unit_file import by_flag, command_of
from k3prov.inventory.settings import Options
from k3prov.ops.deploy.diff import HostDiff
from k3prov.ops.deploy.model import Rollout

_MAX_LINES, _MAX_PARTS, _MAX_PART = 20, 6, 100


def command_line(command: str, options: Options) -> str:
    """With the flags that say what it acts on."""
    values = {"engine": options.only_engine, "limit": options.only_hosts, "canary": options.canary}
    switches = {"upgrade": options.upgrade, "use-spares": options.use_spares, "purge": options.purge}
    switches["allow-outage"] = options.allow_outage
    flags = [f"--{name} {value}" for name, value in values.items() if value]
    return " ".join((command, *flags, *(f"--{name}" for name, is_on in switches.items() if is_on)))


def changes_of(rollout: Rollout, before: Mapping[str, Deployed]) -> tuple[str, ...]:
    """A line for each change, with the engines or hosts that get it."""
    pairs = (pair for host, diff in rollout.diffs.items() for pair in _changes(host, before[host], diff))
    lines = (f"{listed(dict.fromkeys(where))}: {what}" for what, where in grouped(pairs).items())
    return (*rollout.record_changes, *lines)[:_MAX_LINES]


def _changes(host: str, deployed: Deployed, diff: HostDiff) -> Iterator[tuple[str, str]]:
    state = parse_state(diff.write.get(paths.DEPLOYMENT_FILE, "")) or deployed.state
    engine = (state and state.engine) or (deployed.state and deployed.state.engine) or host
    for name in (name for name in (*paths.PROXIES[::-1], "vllm") if name in diff.services):
        where, unit = engine if name == "vllm" else f"{name} on {host}", paths.unit_file(name)
        if name in diff.remove or name in diff.disable:
            yield "removed" if name in diff.remove else "stopped", where
        elif name in diff.reload:
            yield "reloaded", where
        elif unit not in deployed.files:
            yield "launched", where
        else:
            difference = _difference(deployed.files[unit], diff.write.get(unit, deployed.files[unit]))
            yield difference or ("new secrets" if diff.write_secrets else "restarted"), where


def _difference(old: str, new: str) -> str:
    """Units hold no secrets."""
    before, after = ([" ".join(part)[:_MAX_PART] for part in by_flag(command_of(u))] for u in (old, new))
    was, now = (
        [part for part in one if part not in other] for one, other in ((before, after), (after, before))
    )
    parts = {"without": was} if not now else {"with": now} if not was else {"from": was, "to": now}
    return " ".join(f"{word} {listed(flags, most=_MAX_PARTS)}" for word, flags in parts.items() if flags)
