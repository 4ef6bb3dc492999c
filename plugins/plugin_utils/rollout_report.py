"""Chooses a rollout's report, and gathers what it needs from earlier tasks."""

from .rollout import RolloutAction, load_state

# isort: split
from k3prov.common.errors import InputError
from k3prov.common.findings import Finding
from k3prov.common.output import write_file
from k3prov.facts.observe import SERVERS
from k3prov.render.prometheus import prometheus_files, prometheus_folder
from k3prov.report import Report
from k3prov.report.apply import apply_report
from k3prov.report.change import FailedRollout, change_report, failed_report
from k3prov.report.down import down_report


class ReportingAction(RolloutAction):
    def report(self) -> Report:
        state = load_state()
        goal, rollout, diff = state.goal, state.rollout, self._task.diff
        if goal == "absent":
            errors = {host: failure.headline for host, failure in sorted(state.failures.items())}
            return down_report(self.inventory, self.probed, rollout, state.dry_run, errors)
        if causes := state.undo_causes or state.errors:
            undo_errors = state.errors if state.undo else []
            failed = FailedRollout(causes, state.batch_number, state.undo, undo_errors, state.undo_refusal)
            return failed_report(goal, rollout, failed)
        if goal != "present":
            inventory, before = self.inventory.with_spares(state.spares), state.hosts if diff else None
            return change_report(
                goal, inventory, rollout, self.changes_hosts, before, state.drained, state.unreadable
            )
        return apply_report(
            self.cluster,
            rollout,
            [Finding(**finding) for finding in self.vars["_preflight_verdict"]["findings"]],
            answers=self._preflight_answers() | state.answers if self.changes_hosts else {},
            out=self.out if self.inventory.recorded or self.inventory.options.out else None,
            diff=diff,
            unstaged=state.unstaged,
            drained=state.drained,
            remarks=[*state.failed_spares.values(), self._write_prometheus_files()],
        )

    def _write_prometheus_files(self) -> str | None:
        """A folder that cannot be written is no reason to call a launch failed."""
        if self._task.check_mode and not self.inventory.options.out:
            return None
        folder = prometheus_folder(self.cluster, self.out)
        try:
            for name, text in prometheus_files(self.cluster, folder).items():
                write_file(self.out / name, text)
        except InputError as error:
            return f"Prometheus's files were not saved. {error}"
        return f"Prometheus's targets and alert rules, and a Grafana dashboard, are in {self.out / folder}"

    def _preflight_answers(self) -> dict[str, str]:
        """By host, the answer of the service nearest to the clients. A busy one has an empty answer."""
        return {
            host: answer.text if answer.outcome == "answered" else ""
            for host, facts in self.cluster.facts.items()
            for name in SERVERS
            if (answer := facts.answers.get(name)) and (answer.outcome == "answered" or answer.busy)
        }


Concluding = ReportingAction  # its released name
