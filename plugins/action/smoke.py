"""Runs the smoke test on a deployment: plans its steps, runs them in a loop, and reports the result."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from ..plugin_utils.action import Result
from ..plugin_utils.rollout import RolloutAction, load_state, updating_state
from ..plugin_utils.shell import shell_of

# isort: split
from k3prov.common.codec import decode, encode
from k3prov.common.text import count, listed, printable
from k3prov.ops.deploy.lock import RENEW_S
from k3prov.ops.smoke.schedule import SmokeSchedule, SmokeStep, max_items
from k3prov.ops.smoke.session import SmokeOutcome, SmokeSession
from k3prov.ops.smoke.shell import UnreachableError
from k3prov.ops.smoke.targets import NoTargetError, SmokeTarget, select_targets
from k3prov.report import failure_report
from k3prov.report.acceptance.document import failures
from k3prov.report.acceptance.inputs import check_inputs
from k3prov.report.acceptance.smoke import smoke_report

# All items of a loop run in one process, and the tunnels last as long as it does.
_SESSIONS: dict[str | None, SmokeSession] = {}
_SCHEDULES: dict[str | None, tuple[SmokeSchedule, SmokeStep]] = {}  # each with the next item's step
_STEPS = ["plan", "next", "connect", "warn", "run", "finish", "verdict", "report"]
_RELEASED_STEPS = ["arrive", "ask", "leave", "judge"]


class ActionModule(RolloutAction):
    ARGUMENTS: ClassVar[dict[str, Any]] = {
        "step": {"required": True, "choices": [*_STEPS, *_RELEASED_STEPS]},
        "engine": {},
        "target": {},
        "group": {},
        "outcome": {},
        "renew_lock": {"type": "bool", "default": False},
    }

    def work(self, arguments: Mapping[str, Any]) -> Result:
        engine = arguments["engine"]
        match arguments["step"]:
            case "plan":
                return self._plan(engine, arguments["renew_lock"])
            case "next":
                return self._next(engine, arguments["renew_lock"])
            case "connect" | "arrive":
                return self._connect(self._session(engine), self._task.delegate_to)
            case "warn":
                session, secrets = self._session(engine), self.secrets_of(self._task.delegate_to)
                return self.warn(session.warning(arguments["target"], secrets)) | {"msg": session.progress}
            case "run" | "ask":
                secrets = self.secrets_of(self._task.delegate_to)
                self._session(engine).run_group(arguments["target"], arguments["group"], secrets)
                return {"msg": self._session(engine).progress}
            case "finish" | "leave":
                outcome = _SESSIONS[engine].finish()
                _SESSIONS.pop(engine).close()
                return {"outcome": encode(outcome)}
            case "verdict" | "judge":
                return _verdict(decode(arguments["outcome"]))
        return self.send_report(smoke_report(decode(arguments["outcome"]).run, self.inventory.options))

    def _plan(self, engine: str | None, renew_lock: bool) -> Result:
        options = self.inventory.options
        # A command that holds the lock writes no report of smoke's, and has checked its own files.
        check_inputs(replace(options, out=None, junit=None) if renew_lock else options)
        try:
            targets = select_targets(self.cluster, engine)[1]
        except NoTargetError as error:
            return self.send_report(failure_report(str(error)))
        steps, locked = self._steps(targets), _locked_hosts(renew_lock)
        first = SmokeSchedule(steps, locked, RENEW_S).next_step()
        loop = {"next": first["host"], "max_items": max_items(steps, locked)}
        return {"steps": steps, "msg": count(len(targets), "target")} | loop

    def _steps(self, targets: list[SmokeTarget]) -> list[SmokeStep]:
        return _steps(targets, self.vars["inventory_hostname"], self.inventory.options.share is not None)

    def _next(self, engine: str | None, renew_lock: bool) -> Result:
        if engine not in _SCHEDULES:
            steps = self._steps(select_targets(self.cluster, engine)[1])
            schedule = SmokeSchedule(steps, _locked_hosts(renew_lock), RENEW_S)
            _SCHEDULES[engine] = schedule, schedule.next_step()
        (schedule, step), session = _SCHEDULES.pop(engine), self._session(engine)
        result: Result = {}
        if step["step"] == "renew":
            self._renew(step["host"])
        elif step["step"] == "run":
            secrets = self.secrets_of(step["host"])
            schedule.run(step, partial(session.run_group, step["target"], step["group"], secrets))
        else:
            result = self.work({"engine": engine} | step)
        if step["step"] == "finish":
            return result
        _SCHEDULES[engine] = schedule, (following := schedule.next_step())
        # A group's thread may be changing the session.
        return {"next": following["host"]} | ({} if schedule.is_busy else {"msg": session.progress}) | result

    def _renew(self, host: str) -> None:
        """A host that cannot be reached is left to the step that needs it."""
        state = load_state()
        if state.skips("renew", host):
            return
        renewal = self.call(host, "services", **state.request("renew", host))
        if "refused" in renewal:
            with updating_state() as state:
                state.record("renew", host, renewal)

    def _session(self, engine: str | None) -> SmokeSession:
        if engine not in _SESSIONS:
            _SESSIONS[engine] = SmokeSession(self.cluster, *select_targets(self.cluster, engine))
        return _SESSIONS[engine]

    def _connect(self, session: SmokeSession, host: str) -> Result:
        try:
            session.connect(host, shell_of(self, host), self.secrets_of(host))
        except UnreachableError as error:
            session.mark_unreachable(host, str(error))
            return {"msg": f"{host} cannot be reached"}
        return {"msg": session.progress}


def _locked_hosts(renew_lock: bool) -> list[str]:
    return list(load_state().hosts) if renew_lock else []


def _steps(targets: list[SmokeTarget], this_host: str, share_given: bool) -> list[SmokeStep]:
    """A warning is a step of its own, because a step's result is shown only when that step has ended."""
    long_prompts = [target for target in targets if share_given and "long_text" in target.groups]
    hosts = dict.fromkeys(host for target in targets for host in target.hosts)
    groups = [(target.name, group) for target in targets for group in target.groups]
    return [
        *({"step": "connect", "host": host} for host in hosts),
        *({"step": "warn", "host": this_host, "target": target.name} for target in long_prompts),
        *({"step": "run", "host": this_host, "target": name, "group": group} for name, group in groups),
        {"step": "finish", "host": this_host},
    ]


def _verdict(outcome: SmokeOutcome) -> Result:
    results = (outcome.run.endpoint, *outcome.run.engines)
    if outcome.run.ok:
        passed = (name for name, group in results[0].groups.items() if group.status == "pass")
        return {"ok": True, "msg": f"{results[0].name} passes {listed(passed)}"}
    problems = [f"{result.name}: {line}" for result in results for line in failures(result)]
    return {"ok": False, "msg": printable(listed(problems, 2, "; "))}
