"""Runs the load in the background, so that no SSH session has to last as long as it does."""

from __future__ import annotations

import json
import math
import shlex
import shutil
import time
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.agent.http_client import try_request
from ..module_utils.agent.process import CommandError, start_unit, stop_unit, unit_state

DOCUMENTATION = r"""
module: load
short_description: Run one load test of the capacity curve
description:
  - Runs C(vllm bench serve) from the serving image, in the transient unit C(k3load.service).
  - Is delegated to the host that sends the load. A load that fails is a result, not a failure.
options:
  state:
    description:
      - V(started) returns at once, and replaces a load that still runs.
      - V(finished) waits, and returns C(done). Once it is done, it stores the figures and cleans up.
      - V(absent) ends a load that was left running.
      - V(checked) fails if the image has no load generator for conversations. It sends no request.
      - V(counted) returns the C(counters) of the prefix cache of the host's own engine.
    type: str
    choices: [started, finished, absent, checked, counted]
    required: true
  key:
    description: The C(key) of the trial, from M(k3prov.cluster.capacity).
    type: str
  step:
    description: The C(step) of one of the C(loads) that M(k3prov.cluster.capacity) returned.
    type: str
  last:
    description: Whether this is the last load test at its length.
    type: bool
    default: false
  seconds:
    description: How long V(finished) waits.
    type: int
    default: 0
notes:
  - The action plugin passes the host O(state), O(seconds), the load's command as C(argv), and the command
    that removes its container as C(cleanup). C(key_file) is the text of an environment file with the key.
    For V(counted) it passes the C(url) of the metrics.
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Measure the capacity
  ansible.builtin.include_role:
    name: k3prov.cluster.capacity
"""

# Every unit named k3prov-* counts as a deployed service.
UNIT = "k3load.service"
FOLDER = Path("/run/k3prov-load")
_TAIL_BYTES = 4000
_POLL_S = 0.5
_METRICS_S = 20


def remove() -> None:
    stop_unit(UNIT)
    shutil.rmtree(FOLDER, ignore_errors=True)


def start(argv: list[str], cleanup: list[str], seconds: int, key_file: str = "") -> None:
    """The command goes in a script, because systemd would expand `$` in its arguments."""
    remove()
    FOLDER.mkdir(mode=0o700)
    (FOLDER / "key.env").write_text(key_file, "utf-8")
    run = shlex.join(["timeout", "--signal=KILL", str(seconds), *argv])
    # Killing a container engine's client does not stop its container.
    clean = f"{shlex.join(cleanup)} >/dev/null 2>&1"
    (FOLDER / "run").write_text(f"cd {FOLDER}\n{clean}\n{run} >output 2>&1\necho $? >status\n", "utf-8")
    settings = ["Delegate=yes", "KillMode=mixed", f'ExecStopPost=-/bin/sh -c "{clean}"']
    start_unit(UNIT, "capacity load", ["/bin/sh", str(FOLDER / "run")], settings)


def finish(seconds: int) -> dict[str, Any]:
    deadline = time.monotonic() + seconds
    while unit_state(UNIT) == "active":
        if time.monotonic() > deadline:
            return {"done": False}
        time.sleep(_POLL_S)
    report = {"done": True, "output": _text("output")[-_TAIL_BYTES:], "result": summary(_text("result.json"))}
    if (status := _text("status").strip()).isdecimal():
        took = (FOLDER / "status").stat().st_mtime - (FOLDER / "run").stat().st_mtime
        report.update(status=int(status), seconds=took)
    remove()
    return report


def summary(text: str) -> dict[str, Any]:
    """The figures and the first error. The lists of every request and token are left out."""
    try:
        result = dict(json.loads(text))
    except (ValueError, TypeError):
        return {}
    # The multi-turn mode lists its failures and its turns under names of its own.
    errors = result.get("errors") or [request.get("error") for request in result.get("failed_requests") or ()]
    turns = [
        turn.get("p50_ttft_ms") for turn in result.get("per_turn_metrics") or () if turn.get("completed")
    ]
    figures = {key: value for key, value in result.items() if isinstance(value, (int, float))}
    return {
        **{key: value for key, value in figures.items() if math.isfinite(value)},
        "error": next(filter(None, errors), ""),
        "ttft_ms_by_turn": turns if None not in turns else [],
    }


def counters(url: str) -> str:
    """The prefix cache's lines of a metrics page. Empty if it cannot be read."""
    status, page = try_request(url, _METRICS_S)
    return "\n".join(line for line in page.splitlines() if status == 200 and "prefix_cache_" in line)


def _text(name: str) -> str:
    try:
        return (FOLDER / name).read_text("utf-8", "replace")
    except OSError:
        return ""


def main() -> None:
    strings = {"type": "list", "elements": "str"}
    module = AnsibleModule(
        argument_spec={
            "state": {"required": True},
            "argv": strings,
            "cleanup": strings,
            "key_file": {"type": "str", "default": "", "no_log": True},
            "seconds": {"type": "int"},
            "url": {},
        },
        no_log=True,  # the command is too long for the journal
    )
    options = module.params
    try:
        if options["state"] == "finished":
            module.exit_json(changed=False, **finish(options["seconds"]))
        elif options["state"] == "counted":
            module.exit_json(changed=False, counters=counters(options["url"]))
        elif options["state"] == "started":
            start(options["argv"], options["cleanup"], options["seconds"], options["key_file"])
        else:
            remove()
    except CommandError as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=False)


if __name__ == "__main__":
    main()
