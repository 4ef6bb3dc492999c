"""The report of `logs`: the logs of all services, merged by time."""

from collections.abc import Mapping
from datetime import UTC, datetime

from k3prov.common.text import count, listed, paragraphs, table
from k3prov.facts.observe import Observation
from k3prov.facts.recording import Unavailable
from k3prov.inventory.model import Inventory
from k3prov.inventory.settings import MAX_LINES
from k3prov.ops.diagnose.logs import selected_hosts
from k3prov.report import DONE, FAILED, Report
from k3prov.report.findings import RECORDED


def logs_report(inventory: Inventory, observations: Mapping[str, Observation | Unavailable]) -> Report:
    errors: dict[str, str] = {}
    options, lines, cut = inventory.options, [], []
    for host in selected_hosts(options, observations):
        result = observations[host]
        for service, log in ({"": result} if isinstance(result, Unavailable) else result.logs).items():
            if not isinstance(log, Unavailable):
                lines += [(line.time_us, host, service, line.text) for line in log]
                cut += [f"{service} on {host}"] if len(log) >= MAX_LINES else []
            elif not inventory.hosts[host].settings.recording:
                errors[host] = log.reason
    lines.sort(key=lambda line: line[0])
    entries = []
    for time_us, host, service, text in lines:
        time = f"{datetime.fromtimestamp(time_us / 1e6, UTC):%FT%TZ}"
        entries.append({"time": time, "host": host, "service": service, "text": text})
    headline = f"No log could be read from {listed(errors)}." if errors else count(len(lines), "line")
    narrowed = options.only_engine or options.service or options.since
    nothing = "No line matches." if narrowed else "No service of k3prov has logged anything."
    text = paragraphs(
        table(list(entry.values()) for entry in entries),
        "\n".join(f"No log could be read from {host}: {reason}" for host, reason in errors.items()),
        RECORDED if inventory.recorded else None,
        f"Only the last {MAX_LINES:,} lines are shown of {listed(cut)}." if cut else None,
        None if lines or errors else nothing,
    )
    document = {"ok": not errors, "lines": entries, "errors": errors}
    return Report(FAILED if errors else DONE, headline, text, document)
