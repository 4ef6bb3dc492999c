"""Computes each host's repairs, round by round, and reports on them. The role's tasks carry them out."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

from ..plugin_utils.action import Result
from ..plugin_utils.remote import Remote
from . import probe

# isort: split
from k3prov.checks import ROLES
from k3prov.common.codec import decode, encode
from k3prov.common.errors import InputError
from k3prov.common.text import count, listed
from k3prov.facts.recording import ReadError, Unavailable
from k3prov.ops.prepare.model import DriverVersions, HostRepairs, Phase
from k3prov.ops.prepare.planner import all_findings, blocking_errors, chosen_versions, plan_repairs
from k3prov.ops.prepare.repositories import validate_mirrors
from k3prov.ops.prepare.rounds import PHASES, RepairState, failure_cause, initial_state, steps_of
from k3prov.ops.prepare.setup import MANIFEST, read_setup
from k3prov.ops.prepare.systems import distribution_of
from k3prov.plan.cluster import Cluster, build_cluster
from k3prov.report.findings import mark_partial
from k3prov.report.prepare import consent_report, outcome_report, refusal_report


class ActionModule(probe.ActionModule):
    ARGUMENTS: ClassVar[dict[str, Any]] = {
        "step": {"required": True, "choices": ["read", "reread", "list", *PHASES, "report"]},
        "nvidia_driver": {},
        "amdgpu_release": {},
    }

    def work(self, arguments: Mapping[str, Any]) -> Result:
        step = arguments["step"]
        if step in ("read", "reread"):
            return self._read(self._probe(ask=False) if step == "reread" else None)
        if step == "list":
            return self._list(chosen_versions(arguments["nvidia_driver"], arguments["amdgpu_release"]))
        roles = self._state.roles
        by_host = self._repairs(self._state)
        if step == "report":
            findings = all_findings(self.cluster, roles)
            report = outcome_report(self.cluster, by_host, findings, self._state, self.changes_hosts)
            return self.send_report(mark_partial(report, roles)) if roles else {}
        return self._round(step, by_host)

    def _probe(self, ask: bool) -> Result:
        return super().work({"read": "everything", "ask": ask})

    def _repairs(self, state: RepairState, as_if_drained: Collection[str] = ()) -> dict[str, HostRepairs]:
        allowed = [host for turn in state.roll.turns for host in turn.only_routers] if state.roll else None
        return plan_repairs(self.cluster, self._setups, state.versions, state.roles, as_if_drained, allowed)

    def _read(self, probe_result: Result | None) -> Result:
        """Gives the probe's own result with one more value, so that it can be registered in its place."""
        facts = (probe_result or self.vars["_probe_host"])["found"]
        setup = decode(facts)
        if not isinstance(setup, Unavailable):
            try:
                setup = read_setup(Remote(self, self.vars["inventory_hostname"]).read(MANIFEST))
            except ReadError as error:
                setup = error.unavailable
        return {"found": facts, "setup": encode(setup)}

    def _list(self, versions: DriverVersions) -> Result:
        validate_mirrors(self.inventory)
        left_out = [host for host in self.inventory.hosts if host not in self.probed]
        if self.inventory.options.rolling and left_out:
            raise InputError(
                f"--limit leaves out {listed(left_out)}, and --rolling must see which engines serve. "
                "To repair one engine, name it with --engine (k3prov_only_engine)."
            )
        live = [name for name, host in self.inventory.hosts.items() if not host.settings.recording]
        if self.inventory.recorded and live:
            raise InputError(f"k3prov_recording is not set on {live[0]}. Set it on every host, or on none.")
        roles = tuple(role for role in ROLES if self.tags_select(role))
        if roles and (reasons := blocking_errors(self.cluster)):
            return self.send_report(refusal_report(reasons))
        if self.inventory.options.rolling:
            return {"state": encode(RepairState({}, versions, roles=roles)), "rounds": [], "rolling": True}
        by_host = plan_repairs(self.cluster, self._setups, versions, roles)
        state = replace(initial_state(by_host), versions=versions, roles=roles)
        if self.changes_hosts and state.agreed and not self.inventory.options.yes:
            return self.send_report(consent_report(by_host))
        return {
            "state": encode(state),
            "rounds": PHASES if self.changes_hosts and state.agreed else [],
            "changed": bool(state.agreed) and self._task.check_mode,
            "msg": f"{count(len(state.agreed), 'host')} with repairs",
        }

    def _round(self, phase: Phase, by_host: Mapping[str, HostRepairs]) -> Result:
        state = self._state.next_round(phase, by_host)
        steps = {}
        for host, repairs in state.latest.items():
            system = distribution_of(self.cluster.facts[host].system)
            steps[host] = steps_of(repairs, self._setups[host], apt=system is not None and system.apt)
        # A host that only waits is read again too: a job may have begun on it meanwhile.
        return {"state": encode(state), "steps": steps, "reread": list(state.agreed) if steps else []}

    @cached_property
    def _setups(self) -> dict[str, Any]:
        hostvars = self.vars["hostvars"]
        return {host: decode(hostvars[host]["_probe_host"]["setup"]) for host in self.cluster.facts}

    @cached_property
    def cluster(self) -> Cluster:
        """Ansible drops a host whose connection breaks in a task, and its facts are then out of date."""
        lost = [host for host in self.probed if host not in self.vars["ansible_play_hosts"]]
        probed = self.probed | dict.fromkeys(lost, Unavailable("the connection was lost"))
        return build_cluster(self.inventory, probed)

    @cached_property
    def _state(self) -> RepairState:
        state: RepairState = decode(self.vars["_prepare_state"]["state"])
        causes = {}
        for host in state.latest:
            variables = self.vars["hostvars"][host]
            lost = host not in self.vars["ansible_play_hosts"]
            task = "" if lost else variables.get("_prepare_failed_task", "")
            if lost or task:
                step, refresh = variables.get("_prepare_step", {}), variables.get("_prepare_refresh", {})
                causes[host] = failure_cause(task, step, refresh)
        return state.with_failures(causes)
