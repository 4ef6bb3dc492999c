"""Numbers the revision that a rollout saves."""

import re
from collections.abc import Collection, Iterable, Mapping

from k3prov.common import paths
from k3prov.facts.history import Revision, digest, is_confirmed, read_history
from k3prov.facts.unit_file import normalized_files
from k3prov.ops.deploy.current import CurrentState
from k3prov.ops.deploy.diff import HostDiff, HostTarget
from k3prov.plan.gateway.service import ENGINE_METRICS

_HOST_ROUTE = re.compile(rf"location = .?{ENGINE_METRICS}.*")  # the gateway's, to one host's metrics


def next_revision(
    current: CurrentState, targets: Mapping[str, HostTarget], resumed: Collection[str]
) -> Revision:
    """A change that takes several applies, by --engine or after an interruption, is still one change.

    Files that differ only in comments, layout or named keys are no new revision, so the earlier one stays.
    """
    files = {host: normalized_files(target.files) for host, target in targets.items()}
    plan = digest({f"{host}:{path}": text for host in files for path, text in files[host].items()})
    last_good = {
        host: revision
        for host, deployed in current.hosts.items()
        if (revision := read_history(deployed).last_good)
    }
    newest = max(last_good.values(), key=lambda revision: revision.serial, default=Revision(0))
    new_secrets = any(
        not path.startswith(paths.NAMED_KEYS)
        for host in last_good
        if last_good[host].serial == newest.serial
        for path in targets[host].stale_secrets
    )
    # A host that was drained during a change only catches up with it.
    others = [
        h for h in current.hosts if not (h in resumed and last_good.get(h, newest).serial < newest.serial)
    ]
    is_new = newest.plan != plan and not (newest.plan and _run_already(current, targets, others))
    return Revision(newest.serial + (is_new or new_secrets), plan)


def _run_already(current: CurrentState, targets: Mapping[str, HostTarget], hosts: Iterable[str]) -> bool:
    """The plan's digest also changes when a host is renamed, or is down."""

    def without_names(files: Mapping[str, str]) -> dict[str, str]:
        return {path: _HOST_ROUTE.sub("", text) for path, text in normalized_files(files).items()}

    return all(
        is_confirmed(current.hosts[host])
        and without_names(current.hosts[host].files) == without_names(targets[host].files)
        for host in hosts
    )


def missed_revisions(
    current: CurrentState, diffs: Mapping[str, HostDiff], resumed: Iterable[str], revision: Revision
) -> tuple[str, ...]:
    """The resumed hosts that skip one. A rollback would give them an older launch or key than the others."""

    def skips_one(host: str) -> bool:
        last_good, diff = read_history(current.hosts[host]).last_good, diffs[host]
        differs = paths.unit_file("vllm") in diff.write or diff.write_secrets
        return differs and last_good is not None and last_good.serial < revision.serial - 1

    return tuple(host for host in resumed if host in diffs and skips_one(host))
