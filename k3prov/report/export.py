"""Runs `export`, and reports what it wrote and what the site must now supply."""

import shlex
import textwrap
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from k3prov.checks.export import export_findings
from k3prov.common.text import count, labelled, listed, paragraphs
from k3prov.inventory.model import Inventory
from k3prov.ops.export.folder import write_export
from k3prov.ops.export.source import export_cluster
from k3prov.plan.cluster import Cluster
from k3prov.render.export.kubernetes import kubernetes_export
from k3prov.render.export.portable import portable_plan
from k3prov.render.export.slurm import slurm_export
from k3prov.report import DONE, FAILED, Report
from k3prov.report.findings import findings_text
from k3prov.report.plan import plan_findings
from k3prov.report.summary import summary

NOTES = "NOTES.txt"
_RENDERERS = {"slurm": slurm_export, "kubernetes": kubernetes_export}
_UPDATES = {
    "slurm": "Nothing drains, tests or rolls back a change. A job ends at its time limit.",
    "kubernetes": "Engines are replaced one at a time, with no drain, no test of the first and no rollback.",
}


def export_report(inventory: Inventory, dry_run: bool = False) -> Report:
    cluster = export_cluster(inventory)
    plan, scheduler = cluster.planned()[1], str(inventory.options.to)
    findings = export_findings(cluster, plan_findings(cluster))
    document: dict[str, Any] = {"to": scheduler, "findings": [asdict(finding) for finding in findings]}
    if any(finding.blocks for finding in findings):
        headline = "This plan must not be launched, so nothing was exported."
        text = paragraphs(findings_text(findings), headline)
        return Report(FAILED, headline, text, {"ok": False, "changed": False, "files": []} | document)

    export = _RENDERERS[scheduler](cluster, portable_plan(cluster))
    protections = _protections(cluster, scheduler)
    notes = paragraphs(
        # The scheduler chooses the nodes, so none is a spare.
        summary(replace(plan, endpoint=export.endpoint, hosts={})),
        findings_text(findings),
        _list("It needs:", export.needs),
        "Your site must now supply what k3prov apply would:\n"
        + textwrap.indent(labelled(protections), "    "),
    )
    start = "\n    ".join(export.start)
    files = export.files | {NOTES: f"{notes}\n\nTo start it, from this folder:\n    {start}\n"}
    folder = Path(str(inventory.options.out)).expanduser().absolute()
    change = write_export(folder, files, dry_run)
    headline = f"{'Would write' if dry_run else 'Wrote'} {count(len(files), 'file')} to {folder}"
    removed = f"Removed from the earlier export: {listed(change.removed)}." if change.removed else None
    text = paragraphs(
        notes,
        f"{headline}: {', '.join(files)}.",
        removed,
        f"Nothing was started. To start it:\n    cd {shlex.quote(str(folder))}\n    {start}",
    )
    document |= {"out": str(folder), "files": list(files), "removed": change.removed}
    document |= {"needs": export.needs, "site_must_supply": protections}
    return Report(DONE, headline, text, {"ok": True, "changed": any(change)} | document)


def _list(title: str, items: Iterable[str]) -> str:
    indents: dict[str, Any] = {
        "initial_indent": "  - ",
        "subsequent_indent": "    ",
        "break_on_hyphens": False,
    }
    return "\n".join(
        [title, *(textwrap.fill(item, 104, break_long_words=False, **indents) for item in items)]
    )


def _protections(cluster: Cluster, scheduler: str) -> dict[str, str]:
    checks = "No node's GPUs, driver, fabric or free memory are checked before a launch."
    if not cluster.facts and any(map(cluster.uses_rdma, cluster.engines)):
        checks += " No host is recorded, so RDMA ports and the host's NCCL settings are left to NCCL and UCX."
    return {
        "Checks": checks,
        "Staging": "No weights are fetched in advance, verified or pinned, and an image's tag may move.",
        "Access": "There is no TLS, key for each team, rate limit or blocked route. With k3prov_api_key, "
        "vLLM itself checks the key, but not on every path.",
        "Firewall": "Every port of an engine is open. Anyone who reaches the ranks' own ports can run code.",
        "Watchdog": "An engine restarts when a rank exits. One that hangs may still pass /health, and "
        "keeps getting requests.",
        "Updates": _UPDATES[scheduler],
        "Monitoring": "status, logs and history do not see this deployment, and no alerts are written. "
        "smoke --url and diagnose --log work.",
    }
