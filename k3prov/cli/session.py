"""One run of a command: from its options to its output and exit code."""

import os
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import click

from k3prov.cli import ansible_config
from k3prov.cli.outcome import run_and_report
from k3prov.cli.request import Request, make_request
from k3prov.common.text import printable
from k3prov.report import WRONG_INPUT, Report, failure_report

_AFTER_INTERRUPT = {
    "apply": "Downloads and ranks that were started continue; apply again to finish.",
    "restart": "Ranks that were started keep loading; apply to finish.",
    "rollback": "Ranks that were started keep loading.",
    "drain": "Drain again to finish, or resume.",
    "resume": "Ranks that were started keep loading; apply to finish.",
    "stage": "Downloads and copies that were started continue; stage again to follow them.",
    "capacity": "Run it again to resume, or apply to restore the original deployment.",
}


def execute(command: str, **params: Any) -> int:
    # Warnings from Ansible's imports are meant for its developers.
    warnings.filterwarnings("ignore", module=r"ansible\.")
    # Ansible will not start in the locale that scripts often set.
    if os.environ.get("LC_ALL") in ("C", "POSIX"):
        os.environ["LC_ALL"] = "C.UTF-8"

    def work() -> Report:
        connects = command != "export" and not params.get("offline")
        request = make_request(params | ansible_config.password_prompts(connects=connects))
        with tempfile.TemporaryDirectory(prefix="k3prov-") as run_dir:
            return _report(command, request, Path(run_dir), params)

    return run_and_report(work, params["as_json"], _AFTER_INTERRUPT.get(command, ""))


def _report(command: str, request: Request, run_dir: Path, params: dict[str, Any]) -> Report:
    if command == "export":
        return _export(request, run_dir)
    if params.get("offline"):
        return _offline_plan(request, run_dir)
    from k3prov.cli.playbook import run_playbook

    report = run_playbook(command, request, run_dir)
    if report.document.get("needs_yes") and sys.stdin.isatty() and not params["as_json"]:
        click.echo("\n" + printable(report.text.rpartition("\n\n")[0]), err=True)
        if not click.confirm("\nGo ahead?", err=True):
            return failure_report("No service was changed.")
        request.variables.append("k3prov_yes: true")
        request.variables += ["k3prov_allow_outage: true"] if report.document.get("last_engines") else []
        report = run_playbook(command, request, run_dir)
    if not params["as_json"] and report.status != WRONG_INPUT:
        click.echo(err=True)
    return report


def _export(request: Request, run_dir: Path) -> Report:
    from k3prov.cli.offline import load_inventory
    from k3prov.ops.export.source import export_inventory
    from k3prov.report.export import export_report

    return export_report(load_inventory(request, run_dir, export_inventory))


def _offline_plan(request: Request, run_dir: Path) -> Report:
    from k3prov.checks import validate_input
    from k3prov.cli.offline import load_inventory
    from k3prov.plan.cluster import build_cluster
    from k3prov.report.plan import plan_report

    inventory = load_inventory(request, run_dir)
    validate_input(inventory)
    return plan_report(build_cluster(inventory, {}))
