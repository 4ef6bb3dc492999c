"""Writes the plan as files for a scheduler."""

from collections.abc import Mapping
from typing import Any

from ..plugin_utils.action import Action, Result

# isort: split
from k3prov.ops.export.source import export_inventory
from k3prov.report.export import export_report


class ActionModule(Action):
    def work(self, arguments: Mapping[str, Any]) -> Result:
        source = ", ".join(self.vars.get("ansible_inventory_sources") or ["The inventory"])
        inventory = export_inventory(self.vars["groups"], self.variables_of, source)
        report = export_report(inventory, dry_run=self._task.check_mode)
        return self.send_report(report) | {key: report.document[key] for key in ("changed", "files")}
