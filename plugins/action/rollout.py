"""Computes a rollout, and starts its state. The tasks that follow run its steps."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, get_args

from ..plugin_utils.action import Result
from ..plugin_utils.rollout import load_state, save_state, updating_state
from ..plugin_utils.rollout_report import ReportingAction

# isort: split
from k3prov.common.errors import InputError
from k3prov.common.output import render
from k3prov.common.text import count
from k3prov.ops.deploy.failure import locked_by
from k3prov.ops.deploy.initial_state import init_from_hosts, init_from_plan, init_teardown
from k3prov.ops.deploy.rollback import RefusedError
from k3prov.ops.deploy.rollout_state import Goal, RolloutState
from k3prov.ops.stage import compile_cache, image, weights
from k3prov.ops.stage.image.devices import hosts_to_check
from k3prov.render.files import host_files
from k3prov.report import failure_report
from k3prov.report.change import consent_report, refusal_report
from k3prov.report.maintenance import stop_consent_report


class ActionModule(ReportingAction):
    ARGUMENTS: ClassVar[dict[str, Any]] = {
        "state": {"choices": [*get_args(Goal), "undo"], "default": "present"},
        "staged": {"type": "bool", "default": False},
    }

    def work(self, arguments: Mapping[str, Any]) -> Result:
        goal, staged = arguments["state"], arguments["staged"]
        allowed = self.vars.get("_preflight_verdict", {}).get("allows", ())
        if goal == "present" and "launch" not in allowed:
            raise InputError(
                "A launch needs its preflight checks to have passed. "
                "Run without --skip-tags always or --start-at-task."
            )
        inventory = self.inventory
        recorded = [name for name, host in inventory.hosts.items() if host.settings.recording]
        if live := recorded and [name for name in inventory.hosts if name not in recorded]:
            raise InputError(
                f"k3prov_recording is set on {recorded[0]} but not on {live[0]}. "
                "Hosts can be changed only when none is recorded."
            )
        if goal == "undo":
            with updating_state() as state:
                return {"idle": state.plan_undo() is None}
        state = load_state().for_next_rollout(goal, inventory, dry_run=not self.changes_hosts)
        try:
            if goal == "absent":
                init_teardown(state, self.probed, inventory)
            elif goal in ("present", "trial"):
                self._init_from_plan(state, staged)
            else:
                init_from_hosts(state, inventory)
        except RefusedError as error:
            return self.send_report(refusal_report(inventory, str(error), state.unreadable))
        if state.unstaged and goal == "present" and "stage" not in allowed:
            message = "The image or the weights are not staged, and the tags leave out staging."
            return self.send_report(
                failure_report(f"{message}\nAdd the tag stage, or run `k3prov stage` first.")
            )
        if goal == "present" and "stage" in allowed and self.changes_hosts:
            self._plan_cache_copies(state, staged)
        save_state(state)
        return self._result(state, staged)

    def _init_from_plan(self, state: RolloutState, staged: bool) -> None:
        cluster, inventory = self.cluster, self.inventory
        init_from_plan(state, cluster)
        if any(batch.canary for batch in state.rollout.batches):
            from k3prov.report.acceptance.inputs import check_inputs  # slow to import, and seldom needed

            check_inputs(inventory.options)
        if revision := state.rollout.revision:
            pins = {"image": image.pins_in_use(cluster), "weights": weights.pins_in_use(cluster)}
            state.rollout = replace(state.rollout, revision=replace(revision, pins=pins))
        if state.goal == "present" and (inventory.recorded or inventory.options.out):
            render(self.out, {host: host_files(cluster, host) for host in state.rollout.diffs})
        state.unstaged = not (staged or inventory.recorded) and (
            image.pending(cluster) or weights.pending(cluster)
        )

    def _plan_cache_copies(self, state: RolloutState, staged: bool) -> None:
        """The caches are optional, so they never make an apply that would be idle fail on another's lock."""
        if self.inventory.settings.stage_compile_caches and not state.locked_by:
            state.caches_due = not staged and compile_cache.is_due(self.cluster, state.rollout.starting)
            state.fills_spares = bool(state.rollout.batches and set(state.spares) & state.hosts.keys())

    def _device_checks(self, state: RolloutState) -> list[str]:
        is_needed = state.goal == "present" and not state.idle
        return hosts_to_check(self.cluster, state.rollout.starting) if is_needed else []

    def _result(self, state: RolloutState, staged: bool) -> Result:
        changing = len(state.rollout.changed_hosts)
        result = {
            "msg": f"{count(changing, 'host')} {'to' if self.changes_hosts else 'would'} change",
            "changed": state.rollout.changes and self._task.check_mode,
            "idle": state.idle,
            "unstaged": state.unstaged or state.caches_due,
            "hosts": list(state.hosts),
            "relaunched": state.rollout.relaunched,
            "device_checks": self._device_checks(state),
            "restores_pins": bool(state.old_pins),
            "max_iterations": state.max_iterations,
        }
        if state.goal == "absent" and state.needs_consent:
            return self.send_report(stop_consent_report(state.rollout))
        if state.goal == "absent" or (state.idle and state.is_for_capacity):
            return result
        if state.idle:
            return self.send_report(self.report()) | result
        if holder := state.locked_by:
            failure = locked_by(holder)
            return self.send_report(
                failure_report(f"{failure.text}\nNo host was changed.", **failure.document)
            )
        if state.needs_consent and state.goal == "drain":
            return self.send_report(stop_consent_report(state.rollout))
        if state.needs_consent:
            return self.send_report(consent_report(state.hosts, state.rollout, staged, state.needs_outage))
        return result
