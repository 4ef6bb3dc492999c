"""The findings of a plan that is exported, and so has no gateway."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from k3prov.common.findings import Finding
from k3prov.inventory.secrets import API_KEY
from k3prov.plan.checks.base import fail
from k3prov.plan.cluster import Cluster
from k3prov.plan.trials import waivers


def export_findings(cluster: Cluster, findings: Sequence[Finding]) -> list[Finding]:
    """`findings` are the plan's. Those that advise what only `apply` does are reworded or left out."""
    fix = "Put your own ingress or proxy in front for that, and add plan.gateway to k3prov_waive."
    lost = [
        fail("plan.gateway", found, "a gateway, which is not exported", fix).waived(
            waivers(cluster.inventory)
        )
        for found in _needs_gateway(cluster)
    ]
    key_fix = "Set k3prov_api_key, which the files only refer to, or have your ingress check keys."
    return lost + [
        replace(finding, fix=key_fix) if finding.id == "plan.api_key" else finding
        for finding in findings
        if not (finding.id == "plan.router" and finding.found.startswith("one router"))
    ]


def _needs_gateway(cluster: Cluster) -> Iterator[str]:
    inventory = cluster.inventory
    host = inventory.hosts[inventory.gpu_hosts[0]]
    if host.key_owners:
        yield "k3prov_api_keys, which no engine checks"
    if inventory.settings.tls_certificate:
        yield "k3prov_tls_certificate"
    if API_KEY in host.secrets and "prefill" in inventory.groups:
        yield "k3prov_api_key under prefill/decode, whose router would add it to anyone's request"
