"""The reports of `prepare`: the repairs to agree to, and their results."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from k3prov.common.findings import Finding
from k3prov.common.text import count, grouped, listed, paragraphs
from k3prov.ops.prepare.model import HostRepairs, Repair
from k3prov.ops.prepare.rounds import RepairState
from k3prov.plan.cluster import Cluster
from k3prov.report import CONSENT_HINT, DONE, FAILED, Report, failure_report
from k3prov.report.findings import RECORDED, findings_text

_NO_EFFECT = "This was done, and is still needed."
_AFTER_REBOOT = "The host came back, and still needs it. Look at `dkms status` and `dmesg` there."


@dataclass(frozen=True)
class _RepairLine:
    repair: Repair
    state: str  # due, held, done or failed
    reason: str | None = None


@dataclass(frozen=True)
class _HostReport:
    lines: Sequence[_RepairLine]
    left_alone: str | None = None
    error: str | None = None


def refusal_report(reasons: Sequence[str]) -> Report:
    return failure_report(paragraphs(*reasons, "No host was changed."))


def consent_report(by_host: Mapping[str, HostRepairs]) -> Report:
    text, hosts = repairs_listing(by_host, RepairState({}))
    changing = [host for host, planned in by_host.items() if planned.due]
    message = paragraphs(
        f"This would change {listed(changing)}. No host was changed yet.",
        text,
        CONSENT_HINT,
    )
    return failure_report(message, needs_yes=True, changed=False, hosts=hosts)


def repairs_listing(by_host: Mapping[str, HostRepairs], state: RepairState) -> tuple[str, dict[str, Any]]:
    """Each host's repairs, as text and for JSON."""
    entries = {host: _entry(host, by_host.get(host), state) for host in (*by_host, *state.tried)}
    return paragraphs(*_blocks(entries)), _document(entries)


def outcome_report(
    cluster: Cluster,
    by_host: Mapping[str, HostRepairs],
    findings: Sequence[Finding],
    state: RepairState,
    acted: bool,
) -> Report:
    """`by_host` and `findings` describe the hosts after the repairs."""
    hosts = [host for host in cluster.inventory.hosts if host in by_host or host in state.tried]
    entries = {host: _entry(host, by_host.get(host), state) for host in hosts}
    not_ready = [finding.host or "the plan" for finding in findings if finding.blocks] + list(state.failures)
    if acted:
        not_ready += [host for host, planned in by_host.items() if planned.repairs and not planned.left_alone]
    due = sum(bool(planned.due) for planned in by_host.values())
    if acted:
        headline = f"Changed {count(len(state.tried), 'host')}." if state.tried else "Nothing was changed."
    else:
        headline = (f"{count(due, 'host')} would change. " if due else "") + "Nothing was changed."
    headline += f" Not ready: {listed(dict.fromkeys(not_ready))}." if not_ready else " No check fails."
    checks = findings_text(findings)
    text = paragraphs(
        *_blocks(entries),
        checks and f"What check {'still finds' if state.tried else 'finds'}:\n{checks}",
        "To finish, run prepare again." if acted and due and not state.failures else None,
        RECORDED if cluster.inventory.recorded else None,
        headline,
    )
    document = {
        "ok": not not_ready,
        "short": [host for host in cluster.inventory.hosts if host in not_ready],
        "recorded": cluster.inventory.recorded,
        "changed": bool(state.tried),
        "hosts": _document(entries),
        "findings": [asdict(finding) for finding in findings],
    }
    return Report(FAILED if not_ready else DONE, headline, text, document)


def _entry(host: str, planned: HostRepairs | None, state: RepairState) -> _HostReport:
    """A repair is done once the host no longer needs it."""
    tried, error = state.tried.get(host, ()), state.failures.get(host)
    remaining = {repair.id: repair for repair in planned.repairs} if planned else {}
    lines = []
    for repair in tried:
        unproven = planned is None and repair.phase == tried[-1].phase
        if remaining.pop(repair.id, None) or unproven:
            why = _AFTER_REBOOT if repair.id == "reboot" else _NO_EFFECT
            lines.append(_RepairLine(repair, "failed", None if error or unproven else why))
        else:
            lines.append(_RepairLine(repair, "done"))
    left_alone = planned.left_alone if planned else None
    for repair in remaining.values():
        lines.append(_RepairLine(repair, "held" if repair.held or left_alone else "due", repair.held))
    return _HostReport(lines, left_alone, error)


def _blocks(entries: Mapping[str, _HostReport]) -> Iterator[str]:
    """Hosts with the same text share a paragraph."""
    by_text = grouped(("\n".join(_entry_lines(entry)), host) for host, entry in entries.items())
    for text, hosts in by_text.items():
        yield f"{listed(hosts, most=18)}{text}"


def _entry_lines(entry: _HostReport) -> Iterator[str]:
    if entry.left_alone:
        yield f": left alone, because {entry.left_alone}"
    else:
        yield "" if entry.lines else ": nothing to repair"
    for line in entry.lines:
        repair, held = line.repair, line.state == "held"
        yield f"  {line.state:<7}{repair.what}" + (f" ({line.reason})" if held and line.reason else "")
        details = [] if held else [line.reason]
        if line.state == "due":
            details += [repair.note, f"packages: {' '.join(repair.packages)}" if repair.packages else None]
            details += [f"adds the repository {source.url}" for source in repair.repositories]
        yield from (f"{'':<11}{detail}" for detail in details if detail)
    if entry.error:
        yield "  " + entry.error.replace("\n", "\n      ")


def _document(entries: Mapping[str, _HostReport]) -> dict[str, Any]:
    return {
        host: {
            "left_alone": entry.left_alone,
            "error": entry.error,
            "repairs": [
                {
                    "id": line.repair.id,
                    "what": line.repair.what,
                    "state": line.state,
                    "reason": line.reason,
                    "note": line.repair.note,
                    "packages": line.repair.packages,
                    "repositories": [source.url for source in line.repair.repositories],
                }
                for line in entry.lines
            ],
        }
        for host, entry in entries.items()
    }
