"""The report of `prune`, and the part that `--purge` adds to that of `down`."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from k3prov.agent.prune.item import DOWNLOAD, WEIGHTS, HeldItem
from k3prov.agent.weights.listing import COMMIT
from k3prov.common.text import count, grouped, listed, paragraphs, size_text, table
from k3prov.ops.prune.selection import Selection, freed_bytes
from k3prov.report import CONSENT_HINT, DONE, FAILED, Report
from k3prov.report.findings import RECORDED

# By host and then by item, why it could not be removed. None where no removal was tried.
Errors = Mapping[str, Mapping[str, str]] | None


def prune_report(
    selection: Selection, errors: Errors, needs_yes: bool = False, recorded: bool = False
) -> Report:
    document = _document(selection, errors)
    items = count(sum(item["action"] in ("remove", "removed") for item in _all_items(document)), "item")
    size = size_text(document["freed_bytes"])
    if recorded:
        headline = "A recording does not say what its host holds. Nothing was removed."
    elif selection.blockers:
        headline = "Nothing was removed. Run prune again when that has changed."
    elif failed := [host for host, failures in (errors or {}).items() if failures]:
        headline = f"Removed {items}, up to {size}, but not all on {listed(failed)}. Run prune again."
    elif not selection.keys:
        headline = "There is nothing to remove."
    elif errors is None:
        headline = f"Removing {items} would free up to {size}. Nothing was changed."
    else:
        headline = f"Removed {items}, which freed up to {size}."
    notes = RECORDED if recorded else "\n".join(selection.blockers)
    text = paragraphs(_table(document), notes, headline, CONSENT_HINT if needs_yes else None)
    document |= {"ok": False, "needs_yes": True} if needs_yes else {}
    return Report(DONE if document["ok"] else FAILED, headline, text, document)


def purge_report(down: Report, selection: Selection, errors: Errors) -> Report:
    document = _document(selection, errors)
    kept = [item for item in _all_items(document) if item["action"] == "keep" and item["kind"] != WEIGHTS]
    if selection.blockers:
        headline = "Nothing was purged. Run `down --purge` again when that has changed."
    elif failed := [host for host, failures in (errors or {}).items() if failures]:
        headline = f"The purge is not complete on {listed(failed)}. Run `down --purge` again."
    elif errors is None:
        headline = down.headline
    else:
        also = f", {count(len(kept), 'other item')} marked keep," if kept else ""
        headline = (
            f"Purged {count(len(selection.hosts), 'host')}. "
            f"The weights{also} and the packages and settings of `prepare` are kept."
        )
    pins = [
        f"{name} was pinned to {commit}. Set k3prov_revision to that to launch the same weights again."
        for name, commit in selection.pins.items()
        if errors is not None and COMMIT.fullmatch(commit) and not name.endswith(commit)
    ]
    services = down.text.removesuffix(down.headline).rstrip()
    text = paragraphs(services, _table(document), "\n".join(selection.blockers or pins), headline)
    purge = document | {"pins": selection.pins}
    return Report(
        DONE if purge["ok"] else FAILED, headline, text, down.document | {"ok": purge["ok"], "purge": purge}
    )


def _document(selection: Selection, errors: Errors) -> dict[str, Any]:
    hosts = {}
    for host, items in selection.hosts.items():
        failed = (errors or {}).get(host, {})
        rows = [_item(item, failed.get(item.key), tried=errors is not None) for item in items]
        remaining = [replace(item, keep=item.keep or failed.get(item.key)) for item in items]
        hosts[host] = {"items": rows, "freed_bytes": freed_bytes(remaining)}
    actions = {item["action"] for item in _all_items({"hosts": hosts})}
    return {
        "ok": not selection.blockers and "failed" not in actions,
        "changed": bool(actions & {"remove", "removed"}),
        "freed_bytes": sum(host["freed_bytes"] for host in hosts.values()),
        "blockers": list(selection.blockers),
        "hosts": hosts,
    }


def _item(item: HeldItem, error: str | None, tried: bool) -> dict[str, Any]:
    action = "keep" if item.keep else "failed" if error else "removed" if tried else "remove"
    row = {"kind": item.kind, "name": item.name, "place": item.place, "bytes": item.size}
    return row | {"action": action, "reason": item.keep or error}


def _all_items(document: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [item for host in document["hosts"].values() for item in host["items"]]


def _table(document: Mapping[str, Any]) -> str:
    """Hosts that hold the same share their rows."""
    hosts = grouped((tuple(map(_row, host["items"])), name) for name, host in document["hosts"].items())
    blocks = []
    for rows, names in hosts.items():
        lines = table([("ACTION", "KIND", "NAME", "SIZE", "WHY"), *(row[:-1] for row in rows)]).split("\n")
        # A folder is too long for a column.
        lines[1:] = [
            "\n    ".join(filter(None, [line, row[-1]])) for line, row in zip(lines[1:], rows, strict=True)
        ]
        blocks.append("\n".join([f"{', '.join(names)}:", *(lines if rows else ["nothing of k3prov's"])]))
    return paragraphs(*blocks)


def _row(item: Mapping[str, Any]) -> tuple[str, ...]:
    size = size_text(item["bytes"]) if item["bytes"] else "-"
    folder = item["place"] if item["kind"] in (WEIGHTS, DOWNLOAD) else ""
    return item["action"], item["kind"], _short(item["name"]), size, item["reason"] or "", folder


def _short(name: str) -> str:
    return re.sub(r"([0-9a-f]{12})[0-9a-f]{28,}$", r"\1", name)
