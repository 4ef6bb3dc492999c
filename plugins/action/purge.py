"""One step of `down --purge`."""

from collections.abc import Mapping
from typing import Any, ClassVar

from ..plugin_utils.action import Result
from ..plugin_utils.removal import RemovalAction
from ..plugin_utils.rollout_report import ReportingAction

# isort: split
from k3prov.common.errors import InputError
from k3prov.ops.prune.selection import Selection, select_all_but_weights
from k3prov.report import Report
from k3prov.report.prune import Errors, purge_report


class ActionModule(RemovalAction, ReportingAction):
    ARGUMENTS: ClassVar[dict[str, Any]] = {
        "step": {"required": True, "choices": ["validate", "read", "select", "remove", "report"]}
    }

    def work(self, arguments: Mapping[str, Any]) -> Result:
        if arguments["step"] != "validate":
            return super().work(arguments)
        options = self.inventory.options
        if options.purge and options.only_engine:
            raise InputError(
                "--purge (k3prov_purge) removes the whole deployment, so it takes no --engine. Leave out one."
            )
        return {"wanted": options.purge}

    def select(self) -> Selection:
        return select_all_but_weights(self.holdings, self.this_run.token, dry_run=not self.changes_hosts)

    def report_of(self, selection: Selection, errors: Errors, needs_yes: bool = False) -> Report:
        return purge_report(self.report(), selection, errors)
