"""Ends a command with its report."""

from collections.abc import Mapping
from typing import Any, ClassVar

from ..plugin_utils.action import Action, Result

# isort: split
from k3prov.report import Report
from k3prov.report.plan import plan_report
from k3prov.report.status import status_report


class ActionModule(Action):
    ARGUMENTS: ClassVar[dict[str, Any]] = {
        "of": {"required": True, "choices": ["plan", "apply", "status", "logs", "history", "down"]},
        **{name: {"type": "raw"} for name in ("rollout", "findings", "answers")},
    }

    def work(self, arguments: Mapping[str, Any]) -> Result:
        return self.send_report(self._report(arguments["of"]))

    def _report(self, command: str) -> Report:
        if command in ("apply", "down"):
            # Slow to import, and status is asked for often.
            from ..plugin_utils.rollout_report import ReportingAction

            action = ReportingAction(
                self._task, self._connection, self._play_context, self._loader, self._templar
            )
            action.vars = self.vars
            return action.report()
        if command == "plan":
            return plan_report(self.cluster)
        if command == "status":
            return status_report(self.inventory, self.probed)
        from k3prov.report.history import history_report
        from k3prov.report.logs import logs_report

        return (logs_report if command == "logs" else history_report)(self.inventory, self.probed)
