"""Takes `prepare --rolling` from one engine to the next. The roles prepare and vllm do the work."""

import os
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from textwrap import indent
from typing import Any, ClassVar

from ..plugin_utils.action import Result
from ..plugin_utils.rollout import load_state, save_state
from . import repairs

# isort: split
from k3prov.common import paths
from k3prov.common.codec import decode, encode
from k3prov.common.text import count, paragraphs
from k3prov.facts import Facts
from k3prov.facts.cluster_record import DrainMark
from k3prov.facts.recording import ReadError
from k3prov.ops.deploy.current import CurrentState
from k3prov.ops.deploy.maintenance import drain_rollout
from k3prov.ops.deploy.rollout import current_state, drift
from k3prov.ops.deploy.rollout_state import RolloutState
from k3prov.ops.prepare import front, obstacles, turns
from k3prov.ops.prepare.model import HostRepairs, Roll
from k3prov.ops.prepare.planner import all_findings, plan_repairs
from k3prov.ops.prepare.rounds import PHASES, RepairState, initial_state
from k3prov.plan.cluster import hosts_in_scope
from k3prov.report import CONSENT_HINT, DONE, REPORT_FILE_VARIABLE, Report
from k3prov.report.findings import mark_partial
from k3prov.report.prepare import outcome_report
from k3prov.report.rolling import start_report, stopped_report, with_order

_ROUTER_WAIT_S, _POLL_S = 300, 5


class ActionModule(repairs.ActionModule):
    ARGUMENTS: ClassVar[dict[str, Any]] = {
        "step": {
            "required": True,
            "choices": ["read", "plan", "begin", "repaired", "failed", "end", "report"],
        },
        "wait": {"type": "bool", "default": False},
    }

    def work(self, arguments: Mapping[str, Any]) -> Result:
        if arguments["step"] == "read":
            return self._read(self._probe_servers(arguments["wait"]))
        steps = {
            "plan": self._plan,
            "begin": self._begin,
            "repaired": self._repaired,
            "failed": self._failed,
            "end": self._end,
            "report": self._report,
        }
        return steps[arguments["step"]]()

    def _probe_servers(self, wait: bool) -> Result:
        """A router that was restarted has some time to answer."""
        roll = decode(self.vars["_prepare_state"]["state"]).roll
        waits = wait and not roll.cause and self.vars["inventory_hostname"] in roll.turn.routers
        deadline = time.monotonic() + (_ROUTER_WAIT_S if waits else 0)
        while True:
            result = self._probe(ask=True)
            facts = decode(result["found"])
            if time.monotonic() >= deadline or (isinstance(facts, Facts) and front.is_back(facts)):
                return result
            time.sleep(_POLL_S)

    def _plan(self) -> Result:
        cluster = self.cluster
        state = replace(self._state, versions=turns.with_unfinished_upgrade(cluster, self._state.versions))
        hosts = hosts_in_scope(cluster) if cluster.facts else tuple(cluster.inventory.hosts)
        by_host = plan_repairs(
            cluster, self._setups, state.versions, state.roles, turns.hosts_to_drain(cluster), hosts
        )
        by_host = {host: planned for host, planned in by_host.items() if host in hosts}
        order = turns.plan_turns(cluster, by_host, self._serves, self._is_last)
        roll = Roll(order, initial_state(by_host).agreed, hosts)
        reasons = obstacles.before_start(cluster, by_host, order, self._serves, self._drifts)

        if reasons or (order and self.changes_hosts and not cluster.inventory.options.yes):
            return self.send_report(start_report(cluster, by_host, roll, reasons))
        return self._result(
            replace(state, roll=roll),
            turns=len(order) if self.changes_hosts else 0,
            changed=bool(order) and self._task.check_mode,
            msg=f"{count(len(roll.agreed), 'host')} with repairs",
        )

    def _begin(self) -> Result:
        roll, turn = self._roll, self._roll.turn
        if reasons := obstacles.before_turn(self.cluster, self._listed, turn):
            return self._stop(*reasons)
        agreed = {host: ids for host, ids in roll.agreed.items() if host in turn.hosts}
        return self._result(
            replace(self._state, agreed=agreed),
            drain=turn.is_engine,
            options=self._new_rollout(outage=turn.last_engine),
            rounds=PHASES if agreed else [],
            msg=f"{turn.title}, {roll.done + 1} of {len(roll.turns)}",
        )

    def _repaired(self) -> Result:
        state, turn = self._state, self._roll.turn
        if reasons := obstacles.after_repairs(self.cluster, self._repairs(state), state, turn, self._drifts):
            return self._stop(*reasons)
        options = self._new_rollout(outage=False)
        return self._result(state, resume=turn.is_engine, options=options, msg=f"{turn.title} is repaired")

    def _failed(self) -> Result:
        """Keeps the cause of a failed drain or resume, since a later task's report replaces its own."""
        results = (self.vars["hostvars"][h].get("ansible_failed_result") for h in self.inventory.hosts)
        cause = next((str(result.get("msg")) for result in results if result), "A task failed.")
        path = Path(os.environ.get(REPORT_FILE_VARIABLE, ""))
        if path.is_file() and (report := Report.load(path)).status != DONE:
            # The consent to these repairs does not cover what the drain or the resume has asked about.
            cause = report.text.removesuffix(CONSENT_HINT).rstrip()
        command = "resume" if "resume" in self.vars["_prepare_state"] else "drain"
        cause = f"`k3prov {command}` reported:\n{indent(cause, '    ')}"
        state = replace(self._state, roll=self._with_cause(cause))
        return self._result(state, options=self._new_rollout(outage=False))

    def _end(self) -> Result:
        roll = self._roll
        if reasons := [roll.cause] if roll.cause else obstacles.after_turn(self.cluster, roll.turn):
            return self._stop(*reasons)
        state = replace(self._state, roll=replace(roll, done=roll.done + 1))
        return self._result(state, msg=f"{roll.turn.title} is done")

    def _report(self) -> Result:
        state, roll = self._state, self._roll
        if not (state.roles or roll.turns):
            return {}
        findings = [f for f in all_findings(self.cluster, state.roles) if f.host in (None, *roll.hosts)]
        report = outcome_report(self.cluster, self._listed, findings, state, self.changes_hosts)
        return self.send_report(mark_partial(with_order(self.cluster, report, roll), state.roles))

    def _stop(self, *reasons: str) -> Result:
        roll = self._with_cause(paragraphs(*reasons))
        return self.send_report(stopped_report(self.cluster, self._listed, self._state, roll))

    def _result(self, state: RepairState, **fields: Any) -> Result:
        return {"state": encode(replace(state, latest={})), "rolling": True} | fields

    def _new_rollout(self, outage: bool) -> dict[str, Any]:
        """The options of a drain or a resume. Each is a command of its own, with an entry in the history."""
        save_state(RolloutState(load_state().holder))
        return {
            "only_hosts": ",".join(self._roll.turn.hosts),
            "reason": turns.drain_reason(self.cluster, self._state.versions),
            "yes": outage,
            "allow_outage": outage,
            **dict.fromkeys(("only_engine", "canary")),
            **dict.fromkeys(("use_spares", "upgrade"), False),
        }

    def _with_cause(self, cause: str) -> Roll:
        return replace(self._roll, cause=cause)

    @property
    def _roll(self) -> Roll:
        if (roll := self._state.roll) is None:
            raise ValueError("the step plan must come first")
        return roll

    @cached_property
    def _listed(self) -> dict[str, HostRepairs]:
        by_host = self._repairs(self._state, turns.hosts_to_drain(self.cluster))
        return {host: planned for host, planned in by_host.items() if host in self._roll.hosts}

    @cached_property
    def _current(self) -> CurrentState:
        return current_state(self.cluster)

    def _serves(self, hosts: tuple[str, ...]) -> bool:
        return hosts[0] in self._current.hosts and self._current.is_answering(hosts[0])

    def _is_last(self, hosts: tuple[str, ...]) -> bool:
        inventory = self.cluster.inventory
        inventory = replace(
            inventory, matched_hosts=hosts, options=replace(inventory.options, only_engine=None)
        )
        return bool(drain_rollout(inventory, self._current, DrainMark("", 0)).interrupts)

    def _drifts(self, hosts: tuple[str, ...]) -> bool:
        """`resume` leaves the routers as they are."""
        try:
            read = (host for host in hosts if host in self._current.hosts)
            return any(name not in paths.FRONT for host in read for name in drift(self.cluster, host))
        except ReadError:
            return True
