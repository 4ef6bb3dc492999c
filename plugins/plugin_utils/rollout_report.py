"""Chooses a rollout's report, and gathers what it needs from earlier tasks."""

from dataclasses import replace

from .compile_cache import cache_results
from .rollout import RolloutAction, load_state

# isort: split
from k3prov.common.errors import InputError
from k3prov.common.findings import Finding
from k3prov.common.output import write_file
from k3prov.common.text import paragraphs
from k3prov.facts.observe import SERVERS
from k3prov.ops.deploy.events import changes_of
from k3prov.render.prometheus import prometheus_files, prometheus_folder
from k3prov.report import Report
from k3prov.report.apply import apply_report
from k3prov.report.change import FailedRollout, change_report, dropped_requests_text, failed_report
from k3prov.report.compile_cache import with_compile_caches
from k3prov.report.down import down_report
from k3prov.report.maintenance import drain_report


class ReportingAction(RolloutAction):
    def report(self) -> Report:
        state = load_state()
        goal, rollout, diff = state.goal, state.rollout, self._task.diff
        if goal == "absent" and not state.guard.timed_out:
            errors = {host: failure.headline for host, failure in sorted(state.failures.items())}
            report = down_report(self.inventory, self.probed, rollout, state.dry_run, errors)
            return replace(report, text=paragraphs(dropped_requests_text(state.drained), report.text))
        if causes := state.undo_causes or state.errors:
            undo_errors = state.errors if state.undo else []
            failed = FailedRollout(causes, state.batch_number, state.undo, undo_errors, state.undo_refusal)
            failed = replace(failed, untouched=state.last_step == "guard")
            return failed_report(goal, rollout, failed)
        if goal == "drain":
            unread, done = state.unreadable, self.changes_hosts
            return drain_report(self.inventory, rollout, state.hosts, unread, state.drained, done)
        if goal != "present":
            unread = {h: why for h, why in state.unreadable.items() if h not in state.maintenance.drained}
            changes = changes_of(rollout, state.hosts) if goal == "rollback" else ()
            inventory, before = self.inventory.with_spares(state.spares), state.hosts if diff else None
            return change_report(
                goal, inventory, rollout, self.changes_hosts, before, state.drained, unread, changes
            )
        report = apply_report(
            self.cluster,
            rollout,
            [Finding(**finding) for finding in self.vars["_preflight_verdict"]["findings"]],
            answers={} if self.inventory.recorded else self._preflight_answers() | state.answers,
            dry_run=not self.changes_hosts,
            out=self.out if self.inventory.recorded or self.inventory.options.out else None,
            diff=diff,
            unstaged=state.unstaged,
            drained=state.drained,
            launch_logs=state.launch_logs,
            remarks=[*state.failed_spares.values(), self._write_prometheus_files()],
        )
        return with_compile_caches(report, cache_results(self.vars))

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
        hosts = {host: facts.answers for host, facts in self.cluster.facts.items()}
        # A router's test prompt waits in an engine's queue, and only the engine can tell that it is busy.
        is_busy = any(answer.busy for answers in hosts.values() for answer in answers.values())
        nearest = {
            host: answers[name] for host, answers in hosts.items() for name in SERVERS if name in answers
        }
        return {
            host: answer.text if answer.outcome == "answered" else ""
            for host, answer in nearest.items()
            if answer.serving or (is_busy and answer.outcome == "silent")
        }


Concluding = ReportingAction  # its released name
