"""Runs one step of a rollout on one host."""

import time
from collections.abc import Mapping
from typing import Any, ClassVar

from ..plugin_utils.action import Result
from ..plugin_utils.remote import Remote
from ..plugin_utils.rollout import StepAction, load_state, updating_state

# isort: split
from k3prov.facts.observe import observe, observe_launch
from k3prov.facts.recording import ReadError, Unavailable
from k3prov.ops.deploy.rollback import HostSnapshot, SavedRevision
from k3prov.ops.deploy.rollout_state import RolloutState
from k3prov.render.secret_files import secret_files

_STEPS = ("lock", "renew", "mark", "log", "begin", "start", "stop")
_RELEASED_NAMES = {
    "recall": "read_revisions",
    "turn_back": "begin_rollback",
    "unpin": "restore_pins",
    "release": "unlock",
    "quiet": "stop_watchdog",
    "clear": "remove",
    "leave": "deregister",
    "change": "write",
    "join": "register",
    "keep": "save",
}


class ActionModule(StepAction):
    ARGUMENTS: ClassVar[dict[str, Any]] = {
        "step": {
            "required": True,
            "choices": [*_STEPS, *_RELEASED_NAMES.values(), *_RELEASED_NAMES],
        },
        "batch": {"type": "int", "aliases": ["wave"]},
        "phase": {},
    }

    def step_name(self, arguments: Mapping[str, Any]) -> str:
        return str(_RELEASED_NAMES.get(arguments["step"], arguments["step"]))

    def run_step(self, host: str, arguments: Mapping[str, Any]) -> Result:
        step, phase = self.step_name(arguments), arguments["phase"]
        if step == "read_revisions":
            return self._read_revisions(host)
        if (state := load_state()).skips(step, host):
            return {"skipped": True}
        if arguments["batch"] is not None:
            with updating_state() as state:
                state.select_batch(arguments["batch"])
        began = time.time()
        if step in ("deregister", "register"):
            result = self.call(host, "workers", **state.router_request(step, host))
        else:
            secrets = self._secret_files(state, host) if step == "write" else {}
            result = self.call(host, "services", **state.request(step, host, phase), secrets=secrets)
            result["changed"] = step in ("write", "start", "stop", "remove") or (
                step == "mark" and bool(state.rollout.record_changes)
            )
        logs = {host: observe_launch(Remote(self, host))} if state.needs_launch_log(step, host) else {}
        with updating_state() as state:
            state.launch_logs |= logs
            state.started_at = began if phase == "engines" else state.started_at
            failure = state.record(step, host, result)
        return (
            {"msg": failure.headline, "step_failed": True}
            if failure
            else {"changed": result.get("changed", False)}
        )

    def _secret_files(self, state: RolloutState, host: str) -> dict[str, str]:
        paths = state.secrets_to_send(host)
        files = secret_files(self.inventory.hosts[host], self.secrets_of(host)) if paths else {}
        return {path: files[path] for path in paths}

    def _read_revisions(self, host: str) -> Result:
        remote, recorded = Remote(self, host), self.inventory.recorded
        servers = () if recorded or load_state().progress != "new" else ("router",)  # not for an undo
        snapshot: HostSnapshot | Unavailable
        try:
            if isinstance(observation := observe(remote, servers=servers), Unavailable):
                raise ReadError(observation.reason)
            if not (observation.root or recorded):
                raise ReadError("this needs root; pass -b")
            saved = {} if recorded else remote.run("services", read_revisions=True)["revisions"]
            revisions = {key: SavedRevision(**saved[key]) for key in saved}
            snapshot = HostSnapshot(observation.deployed, revisions, observation.answers)
        except ReadError as error:
            snapshot = error.unavailable
        with updating_state() as state:
            state.snapshots[host] = snapshot
        return {"reachable": not isinstance(snapshot, Unavailable), "ansible_facts": remote.ansible_facts}
