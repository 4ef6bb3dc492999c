"""A live line for each stage of a playbook, drawn from ansible-runner's events."""

import shutil
import time
from collections.abc import Mapping
from typing import Any, TextIO

import click

from k3prov.common.text import duration, printable

_STAGES = {
    "k3prov.cluster.inventory": "Inventory",
    "k3prov.cluster.lengths": "Inventory",
    "k3prov.cluster.probe": "Probe",
    "k3prov.cluster.run_checks": "Check",
    "k3prov.cluster.report_checks": "Check",
    "k3prov.cluster.measure": "Measure",
    "k3prov.cluster.repairs": "Prepare",
    "k3prov.cluster.rolling": "Prepare",
    "k3prov.cluster.image": "Image",
    "k3prov.cluster.weights": "Weights",
    "k3prov.cluster.compile_cache": "Caches",
    "k3prov.cluster.prune": "Prune",
    "k3prov.cluster.rollout": "Units",
    "k3prov.cluster.devices": "Devices",
    "k3prov.cluster.flags": "Flags",
    "k3prov.cluster.guard": "Drain",
    "k3prov.cluster.drain": "Drain",
    "k3prov.cluster.watch": "Launch",
    "k3prov.cluster.smoke": "Smoke",
    "k3prov.cluster.load": "Load",
    "k3prov.cluster.capacity": "Capacity",
    "k3prov.cluster.diagnose": "Diagnose",
    "k3prov.cluster.journal": None,  # followed log lines must not be overwritten
}
# Their failure does not fail the current stage.
_REPORTS = ("k3prov.cluster.report", "k3prov.cluster.stage", "k3prov.cluster.purge")
_LOGGED_EVERY_S = 10


class ProgressDisplay:
    """On a terminal the current line is redrawn. Elsewhere a long stage adds a line now and then."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._stage: str | None = None
        self._summary = self._task = ""
        self._reachable: list[bool] = []
        self._started = self._logged = time.monotonic()

    def handle(self, event: Mapping[str, Any]) -> None:
        data = event.get("event_data", {})
        action, result = data.get("resolved_action") or data.get("task_action"), data.get("res") or {}
        if event["event"] == "playbook_on_task_start":
            stage = _STAGES.get(action, self._stage)
            if stage != self._stage:
                self.close(True)
                self._stage, self._summary, self._started = stage, "", time.monotonic()
                self._logged = self._started
            if action == "k3prov.cluster.probe":
                self._reachable = []
            self._task = str(data.get("task", ""))
        elif "reachable" in result:
            self._reachable.append(result["reachable"])
            self._task = self._summary = f"{sum(self._reachable)} of {len(self._reachable)} read"
        elif str(action).startswith("k3prov.") and action not in _REPORTS and "results" not in result:
            if result.get("warning"):
                self._warn(str(result["warning"]))
            if result.get("step_failed"):
                self.close(True)
                self._stage, self._started = "Change", time.monotonic()
            if event["event"] in ("runner_on_ok", "runner_item_on_ok") and result.get("msg"):
                self._task = self._summary = str(result["msg"])
                if result.get("short") or result.get("step_failed"):
                    self.close(False)
            elif event["event"].endswith("failed"):
                self._summary = ""
                self.close(False)
                if result.get("why"):
                    click.echo(f"     {printable(str(result['why']))}", self._stream)
        self.tick()

    def tick(self) -> None:
        if self._stage and self._stream.isatty():
            self._draw("...", "yellow", self._task, end="")
        elif self._stage and time.monotonic() - self._logged > _LOGGED_EVERY_S:
            self._logged = time.monotonic()
            self._draw("...", "yellow", self._task)

    def close(self, ok: bool) -> None:
        if self._stage:
            ok = ok and (self._stage != "Probe" or all(self._reachable))
            self._draw("ok" if ok else "FAIL", "green" if ok else "red", self._summary)
        self._stage = None

    def _warn(self, warning: str) -> None:
        start = "\r\x1b[K" if self._stream.isatty() else ""
        click.echo(f"{start}{click.style('warn', fg='yellow')} {printable(warning)}", self._stream)

    def _draw(self, mark: str, colour: str, summary: str, end: str = "\n") -> None:
        elapsed = duration(time.monotonic() - self._started)
        rest = f"{self._stage:<10} {elapsed:>5}  {' '.join(printable(summary).split())}"
        start = ""
        if self._stream.isatty():
            start, rest = "\r\x1b[K", rest[: shutil.get_terminal_size().columns - 7]
        click.echo(
            f"{start}{click.style(f'{mark:<5}', fg=colour)}{rest.rstrip()}{end}", self._stream, nl=False
        )
