"""The reports of `apply`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from urllib.parse import urlsplit

from k3prov.checks.host import ssh_command
from k3prov.common import paths
from k3prov.common.findings import Finding
from k3prov.common.text import count, engine_title, listed, paragraphs, table
from k3prov.facts.launch_times import LaunchLog
from k3prov.facts.observe import PROMPT
from k3prov.inventory.secrets import API_KEY
from k3prov.ops.deploy.diff import HostDiff
from k3prov.ops.deploy.drain import DrainResult
from k3prov.ops.deploy.model import Rollout
from k3prov.ops.deploy.rollout import current_state, in_scope
from k3prov.plan.cluster import Cluster, changes_front
from k3prov.report import DONE, FAILED, Report, change
from k3prov.report.endpoint import load_balancer, load_balancer_text
from k3prov.report.findings import RECORDED, findings_text
from k3prov.report.launch_times import launch_times_text, times_by_engine
from k3prov.report.maintenance import maintenance_lines
from k3prov.report.summary import summary

_WOULD = {
    "started": "would start",
    "restarted": "would restart",
    "reloaded": "would reload",
    "removed": "would be removed",
}


def apply_report(
    cluster: Cluster,
    rollout: Rollout,
    findings: Sequence[Finding],
    *,
    answers: Mapping[str, str],
    out: Path | None,
    diff: bool,
    unstaged: bool = False,
    drained: Mapping[str, DrainResult] | None = None,
    remarks: Sequence[str | None] = (),
    dry_run: bool | None = None,
    launch_logs: Mapping[str, LaunchLog | None] | None = None,
) -> Report:
    """`answers` are by host. By default a run with none is a dry run, or the hosts are recorded."""
    plan = cluster.planned()[1]
    actions = {host: _actions(cluster, host, diff) for host, diff in rollout.diffs.items()}
    answer = answers.get(plan.endpoint_host, next(iter(answers.values()), None))
    changing, times = len(rollout.changed_hosts), times_by_engine(plan, launch_logs or {})
    done = answer is not None if dry_run is None else not dry_run
    if done and answer is None:
        headline = outcome = "No engine is serving."
    elif done:
        only_engine = cluster.inventory.options.only_engine
        serving = f"Serving {plan.served_model} at {plan.endpoint}"
        headline = f"Serving on {engine_title(only_engine)}." if only_engine else serving
        proof = f"Asked {PROMPT!r}, it answered {answer!r}."
        proof = proof if answer else "It is too busy to take a test prompt, and its metrics show progress."
        proof = proof if rollout.changes else f"Nothing had to change. {proof}"
        is_whole = changes_front(cluster) and not rollout.held
        outcome = paragraphs(proof, headline, _client(cluster) if is_whole else _held(rollout, done))
    elif cluster.inventory.recorded:
        headline = "Nothing was started."
        outcome = f"{RECORDED}\n{headline}"
    else:
        headline = f"{count(changing, 'host')} would change. Nothing was changed."
        stops = change.risks_text(rollout).replace("This change", "This", 1)
        staging = "The image or the weights must be staged first, which can change the units further."
        outcome = paragraphs(
            staging if unstaged else None,
            change.order_text(rollout),
            _held(rollout, done),
            f"{stops}\n{headline}".lstrip(),
        )
    text = paragraphs(
        summary(plan),
        _table(cluster, actions, done),
        launch_times_text(times),
        change.diff_text(current_state(cluster).hosts, rollout) if diff else None,
        change.dropped_requests_text(drained or {}),
        findings_text(findings),
        _maintenance(cluster, rollout, done),
        _orphans(rollout),
        _outdated_routers(rollout),
        load_balancer_text(cluster),
        *remarks,
        outcome + (f" Each host's files are under {out}" if out and not done else ""),
        f"Each host's files are also under {out}" if out and done else None,
    )
    document = {
        "ok": not cluster.request.unreplaced,
        "recorded": cluster.inventory.recorded,
        "serving": answer is not None if done or not answers else plan.endpoint_host in answers,
        "changed": not cluster.inventory.recorded and (rollout.changes or unstaged),
        "endpoint": plan.endpoint,
        "model": plan.served_model,
        "load_balancer": load_balancer(cluster),
        "answer": answer,
        "out": out and str(out),
        "hosts": {host: {"services": services} for host, services in actions.items()},
        "interrupts": rollout.interrupts,
        "engines": change.launched_engines(rollout),
        "launch_times": {name: asdict(each) for name, each in times.items()},
        "held": rollout.held,
        "cut_off": rollout.cut_off,
        "last_engines": rollout.last_engines,
        "drained": list(cluster.maintenance.drained),
        "replaced": cluster.maintenance.replaced,
        "strays": rollout.orphans,
        "routers_behind": rollout.outdated_routers,
        "findings": [asdict(finding) for finding in findings],
    }
    if dead := cluster.request.unreplaced:
        headline = f"No spare could replace {listed(dead)}."
        return Report(FAILED, headline, paragraphs(text, headline), document)
    return Report(DONE, headline, text, document)


def consent_report(cluster: Cluster, rollout: Rollout) -> Report:
    return change.consent_report(current_state(cluster).hosts, rollout)


def _actions(cluster: Cluster, host: str, diff: HostDiff) -> dict[str, str]:
    def action(name: str) -> str:
        was_running = cluster.deployed(host).unit(name).running
        if name in diff.stop and was_running:
            return "restarted"
        if name in diff.reload:
            return "reloaded"
        return "unchanged" if was_running else "started" if name in diff.start else "stopped"

    return {name: action(name) for name in in_scope(cluster, cluster.services(host))} | dict.fromkeys(
        (name for name in diff.remove if name not in paths.HOST_UNITS), "removed"
    )


def _table(cluster: Cluster, actions: Mapping[str, Mapping[str, str]], done: bool) -> str:
    rows: list[tuple[object, ...]] = [("HOST", "ADDRESS", "SERVICE", "ENGINE", "RANK", "RESULT")]
    for host, services in actions.items():
        address, engine = cluster.planned()[0].nodes[host].address, cluster.engines.get(host)
        for name, action in services.items():
            placement = (engine.name, engine.hosts.index(host)) if engine and name == "vllm" else (None, None)
            rows.append((host, address, name, *placement, action if done else _WOULD.get(action, action)))
        if not services:
            rows.append((host, address, None, None, None, "spare"))
    return table(rows)


def _maintenance(cluster: Cluster, rollout: Rollout, done: bool) -> str:
    changes = [f"{'Stored' if done else 'To store'} on the hosts: {line}." for line in rollout.record_changes]
    stopping = (batch.title for batch in rollout.batches if batch.only_stops)
    changes += [
        f"{title} is drained and still ran, so it {'was' if done else 'would be'} stopped."
        for title in stopping
    ]
    return "\n".join((*changes, *maintenance_lines(cluster.maintenance), *cluster.request.notes))


def _held(rollout: Rollout, done: bool) -> str | None:
    if not rollout.held:
        return None
    engines = listed(map(engine_title, rollout.held), most=8)
    if not done:
        return f"This would leave {engines} as now."
    return f"Not changed yet: {engines}. Compare in `k3prov status`. Then `apply`, or `rollback`."


def _orphans(rollout: Rollout) -> str | None:
    if not rollout.orphans:
        return None
    return (
        f"{listed(rollout.orphans)} ran a rank, and is unreachable or no longer in the inventory, so its "
        "units are still there. To clear a host that is up, put it in the group spare and apply."
    )


def _outdated_routers(rollout: Rollout) -> str | None:
    if not rollout.outdated_routers:
        return None
    where = listed(rollout.outdated_routers)
    return f"The router on {where} is missing or out of date. `k3prov apply`, without --engine, updates it."


def _client(cluster: Cluster) -> str:
    plan = cluster.planned()[1]
    host, url = cluster.inventory.hosts[plan.endpoint_host], urlsplit(plan.endpoint)
    first = cluster.inventory.hosts[cluster.inventory.gpu_hosts[0]]
    key = '"YOUR k3prov_api_key"' if API_KEY in first.secrets else '"EMPTY"'
    key = '"YOUR KEY of k3prov_api_keys"' if first.key_owners else key
    tunnel = ssh_command(host).replace("ssh ", f"ssh -N -L {url.port}:{url.netloc} ", 1)
    named = ", under a name that the certificate holds" if url.scheme == "https" else ""
    return f"""\
    from openai import OpenAI

    client = OpenAI(base_url="{plan.endpoint}", api_key={key}, timeout=3600)
    reply = client.chat.completions.create(
        model={json.dumps(plan.served_model)},
        messages=[{{"role": "user", "content": "Hello"}}],
    )
    print(reply.choices[0].message.content)

If you reach the hosts only by SSH, open a tunnel and use {url.scheme}://localhost:{url.port}/v1{named}:

    {tunnel}"""
