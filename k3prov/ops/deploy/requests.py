"""The arguments of the module `services` for each step of a rollout on one host."""

from collections.abc import Iterable
from typing import Any

from k3prov.common import paths
from k3prov.facts import cluster_record
from k3prov.ops.deploy.batches import Batch
from k3prov.ops.deploy.diff import HostDiff
from k3prov.ops.deploy.model import Rollout
from k3prov.ops.deploy.phases import phase_name

ServiceRequest = dict[str, Any]


def _units(services: Iterable[str]) -> list[str]:
    return [paths.unit(name) for name in services]


def lock(rollout: Rollout, host: str) -> ServiceRequest:
    """Nothing changes yet. The host's files must still be those that the diff was computed from."""
    digest = next((batch.before[host] for batch in rollout.batches if host in batch.diffs), None)
    return {"expect_digest": digest}


def mark(rollout: Rollout) -> ServiceRequest:
    return {"write": {cluster_record.FILE: rollout.record.dumps()} if rollout.record else {}}


def begin_rollback(rollout: Rollout, host: str) -> ServiceRequest:
    """Marks the revision to return to as the last good one, so that a rerun finishes this rollback."""
    serial = rollout.rollback_to.get(host)
    return {"write": rollout.pin_files, "begin": serial is not None, "rollback_to": serial}


def begin(rollout: Rollout, batch: Batch, host: str) -> ServiceRequest:
    """Every watchdog of an engine stops before any rank does, or it would start the rank again."""
    watchdog = [name for name in batch.diffs[host].stop if name == paths.WATCHDOG]
    return {
        "expect_digest": batch.before[host],
        "begin": True,
        "serving": host in batch.serving,
        "trial": rollout.trial,
        "serial": rollout.revision and rollout.revision.serial,
        "stop": _units(watchdog),
    }


def write(rollout: Rollout, batch: Batch, host: str) -> ServiceRequest:
    diff = batch.diffs[host]
    request = _files(diff) | {"expect_digest": batch.before[host], "reload": _units(diff.reload)}
    if host in rollout.rollback_to:
        request |= {"rollback_to": rollout.rollback_to[host], "restore_secrets": diff.secrets}
    return request


def start(batch: Batch, host: str, phase: str) -> ServiceRequest:
    services = [name for name in batch.diffs[host].start if phase_name(name) == phase]
    return {"expect_digest": batch.after[host], "start": _units(services)}


def save(rollout: Rollout, batch: Batch, host: str) -> ServiceRequest:
    request: ServiceRequest = {"expect_digest": batch.after[host], "finish": not rollout.trial}
    if revision := rollout.revision:
        request["save_revision"] = {"serial": revision.serial, "plan": revision.plan, "pins": revision.pins}
        request["drop_earlier"] = host in rollout.missed_revisions
    last = [other for other in rollout.batches if host in other.diffs][-1]
    if batch == last and host in rollout.secrets:
        request["only_secrets"] = rollout.secrets[host]
    return request


def stop(diff: HostDiff) -> ServiceRequest:
    """A watchdog's status would say for ever that its engine serves."""
    return _files(diff) | {"delete": [f"{paths.STATE_DIR}/{paths.WATCHDOG}.json"]}


def remove(diff: HostDiff) -> ServiceRequest:
    """`down` leaves no saved revision, since each holds secrets."""
    everything = paths.DEPLOYMENT_FILE in diff.delete
    state_files = [
        f"{paths.STATE_DIR}/{name}.json"
        for name in (paths.WATCHDOG, *(["lock", cluster_record.NAME] if everything else []))
    ]
    cleanup = {
        "clear_history": True,
        "delete": [*diff.delete, *state_files, *([paths.KEY_USAGE] if everything else [])],
        "only_secrets": [] if everything else None,
    }
    return _files(diff) | cleanup


def _files(diff: HostDiff) -> ServiceRequest:
    return {
        "stop": _units(diff.stop),
        "remove": _units((*diff.remove, *diff.disable)),
        "delete": diff.delete,
        "write": diff.write,
        # A change that was interrupted may have written a unit and not yet told systemd.
        "daemon_reload": bool(
            diff.start or diff.remove or diff.disable or paths.unit_file("router") in diff.write
        )
        or _gains_eviction(diff),
    }


def _gains_eviction(diff: HostDiff) -> bool:
    """A running engine's next start needs it. With --gpus it must wait, since a reload can take the GPUs."""
    unit = diff.write.get(paths.unit_file("vllm"), "")
    return paths.EVICT_PROGRAM in unit and "--gpus" not in unit
