"""Ends a command with its report."""

from collections.abc import Mapping
from typing import Any, ClassVar

from ..plugin_utils.action import Action, Result

# isort: split
from k3prov.report import Report
from k3prov.report.logs import logs_report
from k3prov.report.plan import plan_report
from k3prov.report.status import status_report


class ActionModule(Action):
    ARGUMENTS: ClassVar[dict[str, Any]] = {"of": {"required": True, "choices": ["plan", "status", "logs"]}}

    def work(self, arguments: Mapping[str, Any]) -> Result:
        return self.deliver(self._report(arguments["of"]))

    def _report(self, command: str) -> Report:
        if command == "plan":
            return plan_report(self.cluster)
        return (status_report if command == "status" else logs_report)(self.inventory, self.probed)
