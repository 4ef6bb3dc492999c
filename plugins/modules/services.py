"""Changes a host's units and files, if this run holds the lock and nobody else has changed them."""

from __future__ import annotations

import fcntl
import json
import os
import subprocess
import time
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import host_files

DOCUMENTATION = r"""
module: services
short_description: Change k3prov's units and files on a host, under its lock
description:
  - The host's side of M(k3prov.cluster.change), which computes its arguments. Use that instead.
  - One call does all that it is given, in the order below, so that no other run comes between.
  - It returns C(refused) or C(error) rather than fail, so that the run can roll back and unlock.
options:
  read_revisions: {type: bool, description: Only return the saved revisions. Secrets stay on the host.}
  lock: {type: dict, description: "Take or renew the lock for this C(who), C(machine) and C(pid)."}
  lease: {type: int, description: Seconds until the lock runs out.}
  take_over: {type: bool, description: Take the lock even from a live run.}
  stale_locks: {type: list, elements: str, description: The MACHINE:PID of runs that are known to have ended.}
  unlock: {type: bool, description: Remove the lock if O(lock) holds it.}
  event: {type: dict, description: An entry for the log of changes. It is not logged if the lock is refused.}
  expect_digest: {type: str, description: Refuse unless k3prov's files on the host have this digest.}
  expect_record: {type: str, description: Refuse unless this is the text of the deployment's record.}
  begin: {type: bool, description: Mark the host as changing.}
  serving: {type: bool, description: "With O(begin): save what runs, if no revision has been saved yet."}
  trial: {type: bool, description: "With O(begin): the launch is a temporary one."}
  serial: {type: int, description: "With O(begin): the revision that the change makes."}
  rollback_to: {type: int, description: The revision to return to. O(begin) drops the later ones.}
  stop: {type: list, elements: str, description: Units to stop.}
  remove: {type: list, elements: str, description: Units to disable.}
  delete: {type: list, elements: str, description: Files to delete.}
  write: {type: dict, description: "The text of files to write, by path."}
  secrets: {type: dict, default: {}, description: "The text of files that only root may read, by path."}
  restore_secrets: {type: list, elements: str, description: Secret files to restore from O(rollback_to).}
  daemon_reload: {type: bool, description: Have systemd read the units again.}
  reload: {type: list, elements: str, description: Units to reload.}
  start: {type: list, elements: str, description: Units to enable and start.}
  only_secrets: {type: list, elements: str, description: Delete all secret files but these.}
  save_revision: {type: dict, description: "Save the files with this C(serial), C(plan) and C(pins)."}
  drop_earlier: {type: bool, description: Keep only the newest revision.}
  clear_history: {type: bool, description: Delete the saved revisions.}
  finish: {type: bool, description: Clear the mark of O(begin).}
  step: {type: dict, description: "The options above in one mapping, as earlier releases named them."}
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Stop the watchdog
  k3prov.cluster.services:
    stop: [k3prov-watchdog.service]
"""

_OPTIONS = {
    "bool": "read_revisions take_over unlock begin serving trial daemon_reload clear_history finish "
    "drop_earlier",
    "dict": "lock event write save_revision step",
    "int": "lease serial rollback_to",
    "list": "stale_locks stop remove delete restore_secrets reload start only_secrets",
    "str": "expect_digest expect_record",
}
_NAMES_IN_STEP = {
    "recall": "read_revisions",
    "displace": "stale_locks",
    "release": "unlock",
    "expect": "expect_digest",
    "about": "serial",
    "back_to": "rollback_to",
    "restore": "restore_secrets",
    "keep": "save_revision",
    "forget": "clear_history",
    "settle": "finish",
}


class StepError(Exception):
    pass


def systemctl(*arguments: str, units: list[str] | None = None, lenient: bool = False) -> None:
    if units == []:
        return
    process = subprocess.run(
        ["systemctl", *arguments, *(units or ())], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if process.returncode and not lenient:
        journal = [
            "journalctl",
            "--quiet",
            "--output=cat",
            "--lines=10",
            *(f"--unit={u}" for u in units or ()),
        ]
        log = subprocess.run(journal, capture_output=True, text=True).stdout if units else ""
        raise StepError(f"`{' '.join(process.args)}` failed: {process.stderr.strip()}\n{log}".strip())


def stop(units: list[str]) -> None:
    for unit in units:
        # A unit whose file is gone, and that does not run, cannot be stopped.
        systemctl("stop", units=[unit], lenient=not os.path.exists(f"{host_files.UNITS}/{unit}"))


def update_lock(request: dict[str, Any]) -> dict[str, Any] | None:
    """Takes, renews or releases the lock. Returns why not, if the request is refused."""
    path, lock = f"{host_files.STATE_DIR}/lock.json", request.get("lock")
    holder = host_files.read_json(path)
    token = f"{holder.get('machine')}:{holder.get('pid')}"
    ours = lock is not None and token == f"{lock['machine']}:{lock['pid']}"
    if request.get("unlock"):
        if ours:
            host_files.remove(path)
        return None
    live = isinstance(holder.get("until"), (int, float)) and holder["until"] > time.time()
    if lock and live and not (ours or request.get("take_over") or token in request.get("stale_locks", ())):
        return {"holder": holder}
    if request.get("expect_digest") not in (None, host_files.digest(host_files.files())):
        return {"files_changed": True}
    if request.get("expect_record") not in (None, host_files.cluster_record()):
        return {"files_changed": True}
    if lock:
        host_files.write(path, json.dumps({"format": 1, **lock, "until": time.time() + request["lease"]}))
    return None


def apply_changes(request: dict[str, Any], secrets: dict[str, str], store: host_files.RevisionStore) -> None:
    stop(request.get("stop", []))
    systemctl("disable", "--no-reload", units=request.get("remove", []), lenient=True)
    for path in request.get("delete", ()):
        host_files.remove(path)
    for path, text in request.get("write", {}).items():
        host_files.write(path, text)
    if request.get("restore_secrets"):
        content = store.read(request["rollback_to"])["secrets"]
        secrets = {path: content[path] for path in request["restore_secrets"]}
    # The units come first, because `down` finds a deployment by its units.
    for path, text in secrets.items():
        host_files.write(path, text, private=True)
    if request.get("daemon_reload"):
        systemctl("daemon-reload")
    systemctl("reset-failed", units=request.get("remove", []) + request.get("start", []), lenient=True)
    for unit in request.get("reload", ()):
        systemctl("reload", units=[unit])
    systemctl("enable", "--quiet", "--no-reload", units=request.get("start", []))
    for unit in request.get("start", ()):
        systemctl("start", units=[unit])


def apply_request(request: dict[str, Any], secrets: dict[str, str]) -> dict[str, Any]:
    if refused := update_lock(request):
        return {"refused": refused}
    if request.get("event"):
        host_files.log_change(request["event"])
    store = host_files.RevisionStore()
    if request.get("begin"):
        # What serves without a saved revision counts as good, unless it is a trial.
        saves_running = request.get("serving") and store.has_no_launch and not store.trial
        if saves_running or not store.revisions:
            serial = store.revisions[-1]["serial"] if store.revisions else 0
            store.add({"serial": serial, "plan": "", "pins": {}}, empty=not saves_running)
        store.trial = bool(request.get("trial"))
        if request.get("rollback_to") is not None:
            store.drop_after(request["rollback_to"])
        store.change_in_progress, store.pending_serial = True, request.get("serial") or store.pending_serial
        store.save()
    apply_changes(request, secrets, store)
    if request.get("only_secrets") is not None:
        for path in host_files.secrets().keys() - set(request["only_secrets"]):
            host_files.remove(path)
    if request.get("save_revision"):
        store.add(request["save_revision"])
    if request.get("drop_earlier"):
        store.revisions = store.revisions[-1:]
    if request.get("clear_history"):
        store.revisions = []
    if request.get("finish") or request.get("clear_history"):
        store.change_in_progress, store.pending_serial, store.trial = False, None, False
        store.save()
        host_files.remove_empty_folders()
    return {}


def read_revisions() -> dict[str, Any]:
    store, current = host_files.RevisionStore(), host_files.secrets()
    saved = {str(revision["serial"]): store.read(revision["serial"]) for revision in store.revisions}
    # Every revision gets the named keys as they are now.
    keys = {path: True for path, text in current.items() if text and path.startswith(host_files.NAMED_KEYS)}
    return {
        serial: {
            "files": content["files"],
            "secrets": {p: current.get(p) == text for p, text in content["secrets"].items()} | keys,
        }
        for serial, content in saved.items()
        if content.get("format") == 1
    }


def main() -> None:
    options = {name: {"type": kind} for kind, names in _OPTIONS.items() for name in names.split()}
    secrets = {"secrets": {"type": "dict", "default": {}, "no_log": True}}
    module = AnsibleModule(argument_spec={**options, **secrets}, supports_check_mode=True, no_log=True)
    request = {name: value for name, value in module.params.items() if value is not None}
    request.update((_NAMES_IN_STEP.get(name, name), value) for name, value in request.pop("step", {}).items())
    if request.get("read_revisions"):
        key = "kept" if module.params["step"] else "revisions"
        module.exit_json(changed=False, **{key: read_revisions()})
    if module.check_mode:
        module.exit_json(changed=False)
    os.umask(0o022)
    try:
        os.makedirs(host_files.STATE_DIR, exist_ok=True)
        # The last step of a run that was killed may still be running.
        with open(f"{host_files.STATE_DIR}/.step", "w") as mutex:
            fcntl.flock(mutex, fcntl.LOCK_EX)
            outcome = apply_request(request, module.params["secrets"])
    except (StepError, OSError) as error:
        outcome = {"error": str(error)}
    module.exit_json(changed=True, **outcome)


if __name__ == "__main__":
    main()
