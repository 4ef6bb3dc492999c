"""Takes one step of a change on a host, if the lock is this run's and the host is as this run last saw it."""

from __future__ import annotations

import fcntl
import json
import os
import subprocess
import time
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import holdings

DOCUMENTATION = r"""
module: services
short_description: Change k3prov's units and files on a host, under its lock
description:
  - The host's side of M(k3prov.cluster.change), which works out its arguments. Use that instead.
  - One call checks the lock, stops units, writes files and starts units, so that no other run comes between.
options:
  step:
    description: What to do.
    type: dict
    required: true
  secrets:
    description: The text of secret files, by path.
    type: dict
    default: {}
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Kept launches are known
  k3prov.cluster.services:
    step: {recall: true}
"""


class StepError(Exception):
    pass


def systemctl(*arguments: str, units: list[str] | None = None, lenient: bool = False) -> None:
    if units == []:
        return
    done = subprocess.run(
        ["systemctl", *arguments, *(units or ())], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode and not lenient:
        journal = [
            "journalctl",
            "--quiet",
            "--output=cat",
            "--lines=10",
            *(f"--unit={u}" for u in units or ()),
        ]
        log = subprocess.run(journal, capture_output=True, text=True).stdout if units else ""
        raise StepError(f"`{' '.join(done.args)}` failed: {done.stderr.strip()}\n{log}".strip())


def stop(units: list[str]) -> None:
    for unit in units:
        # A unit whose file is gone, and that does not run, cannot be stopped.
        systemctl("stop", units=[unit], lenient=not os.path.exists(f"{holdings.UNITS}/{unit}"))


def refusal(step: dict[str, Any]) -> dict[str, Any] | None:
    """Take or renew the lease."""
    path, wanted = f"{holdings.NOTES}/lock.json", step.get("lock")
    held = holdings.read_json(path)
    token = f"{held.get('machine')}:{held.get('pid')}"
    ours = wanted is not None and token == f"{wanted['machine']}:{wanted['pid']}"
    if step.get("release"):
        if ours:
            holdings.remove(path)
        return None
    live = isinstance(held.get("until"), (int, float)) and held["until"] > time.time()
    if wanted and live and not (ours or step.get("take_over") or token in step.get("displace", ())):
        return {"holder": held}
    if step.get("expect") not in (None, holdings.digest(holdings.files())):
        return {"moved": True}
    if wanted:
        holdings.write(path, json.dumps({"format": 1, **wanted, "until": time.time() + step["lease"]}))
    return None


def change(step: dict[str, Any], secrets: dict[str, str], ledger: holdings.Ledger) -> None:
    stop(step.get("stop", []))
    systemctl("disable", "--no-reload", units=step.get("remove", []), lenient=True)
    for path in step.get("delete", ()):
        holdings.remove(path)
    for path, text in step.get("write", {}).items():
        holdings.write(path, text)
    if step.get("restore"):
        kept = ledger.kept(step["back_to"])["secrets"]
        secrets = {path: kept[path] for path in step["restore"]}
    # After the units, by which down knows that there is something to remove.
    for path, text in secrets.items():
        holdings.write(path, text, private=True)
    if step.get("daemon_reload"):
        systemctl("daemon-reload")
    systemctl("reset-failed", units=step.get("remove", []) + step.get("start", []), lenient=True)
    for unit in step.get("reload", ()):
        systemctl("reload", units=[unit])
    systemctl("enable", "--quiet", "--no-reload", units=step.get("start", []))
    for unit in step.get("start", ()):
        systemctl("start", units=[unit])


def take(step: dict[str, Any], secrets: dict[str, str]) -> dict[str, Any]:
    if refused := refusal(step):
        return {"refused": refused}
    ledger = holdings.Ledger()
    if step.get("begin"):
        # What serves without having been kept is good all the same, unless it is a trial.
        adopts = step["serving"] and ledger.is_blank and not ledger.trial
        if adopts or not ledger.launches:
            serial = ledger.launches[-1]["serial"] if ledger.launches else 0
            ledger.keep({"serial": serial, "plan": "", "pins": {}}, empty=not adopts)
        ledger.trial = bool(step.get("trial"))
        if step.get("back_to") is not None:
            ledger.forget_after(step["back_to"])
        ledger.unsettled, ledger.about = True, step.get("about") or ledger.about
        ledger.save()
    change(step, secrets, ledger)
    if step.get("only_secrets") is not None:
        for path in holdings.secrets().keys() - set(step["only_secrets"]):
            holdings.remove(path)
    if step.get("keep"):
        ledger.keep(step["keep"])
    if step.get("forget"):
        ledger.launches = []
    if step.get("settle") or step.get("forget"):
        ledger.unsettled, ledger.about, ledger.trial = False, None, False
        ledger.save()
        holdings.tidy()
    return {}


def recall() -> dict[str, Any]:
    ledger, now = holdings.Ledger(), holdings.secrets()
    found = {str(launch["serial"]): ledger.kept(launch["serial"]) for launch in ledger.launches}
    return {
        serial: {
            "files": kept["files"],
            "secrets": {p: now.get(p) == text for p, text in kept["secrets"].items()},
        }
        for serial, kept in found.items()
        if kept.get("format") == 1
    }


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "step": {"type": "dict", "required": True},
            "secrets": {"type": "dict", "default": {}, "no_log": True},
        },
        supports_check_mode=True,
        no_log=True,
    )
    step = module.params["step"]
    if step.get("recall"):
        module.exit_json(changed=False, kept=recall())
    if module.check_mode:
        module.exit_json(changed=False)
    os.umask(0o022)
    try:
        os.makedirs(holdings.NOTES, exist_ok=True)
        # The last step of a run that was killed may still be at work.
        with open(f"{holdings.NOTES}/.step", "w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            outcome = take(step, module.params["secrets"])
    except (StepError, OSError) as error:
        outcome = {"error": str(error)}
    module.exit_json(changed=True, **outcome)


if __name__ == "__main__":
    main()
