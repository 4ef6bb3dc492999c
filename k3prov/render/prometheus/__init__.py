"""Files with which a Prometheus scrapes a deployment and alerts on it, and a Grafana shows it."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import yaml

from k3prov.common import paths
from k3prov.plan.cluster import Cluster
from k3prov.plan.gateway import GATEWAY, has_api_key
from k3prov.plan.gateway.nginx import OWN_METRICS
from k3prov.render.metrics_urls import metrics_url
from k3prov.render.prometheus.dashboard import dashboard

FOLDER = "prometheus"
KEY_FILE = "api-key"  # the operator writes it, beside prometheus.yml

_HEADING = (
    "# Written by k3prov, which replaces it at the next apply. Paths are read from this file's folder.\n"
)


def prometheus_folder(cluster: Cluster, out: Path) -> str:
    """The one that has this deployment's files, or else the first that has no other's."""
    name = cluster.inventory.name
    nodes = cluster.planned()[0].nodes.values()
    addresses = {cluster.inventory.settings.virtual_address, *(node.address.lower() for node in nodes)}
    free = []
    for folder in (FOLDER, f"{FOLDER}/{name}", *(f"{FOLDER}/{name}-{number}" for number in range(2, 100))):
        try:
            targets = json.loads((out / folder / "targets.json").read_bytes())
            # Earlier releases wrote no name, and two inventories may have the same.
            names = {target["labels"].get("k3prov_deployment", name) for target in targets}
            hosts = {urlsplit(f"//{target['targets'][0]}").hostname for target in targets}
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            targets = []
        if not targets:
            free.append(folder)
        elif name in names and hosts & addresses:
            return folder
    return free[0]


def prometheus_files(cluster: Cluster, folder: str = FOLDER) -> dict[str, str]:
    """By their paths under --out. None holds a secret."""
    targets = _targets(cluster)
    job: dict[str, Any] = {
        # Each job of one Prometheus needs a name of its own.
        "job_name": "k3prov" + folder.removeprefix(FOLDER).replace("/", "-"),
        "scrape_interval": "15s",
        "file_sd_configs": [{"files": ["targets.json"]}],
    }
    heading = _HEADING
    if has_api_key(cluster.inventory):
        job["authorization"] = {"credentials_file": KEY_FILE}
        heading += f"# Put a metrics_only key into the file {KEY_FILE}, where only Prometheus can read it.\n"
    if any(target["labels"]["__scheme__"] == "https" for target in targets):
        heading += "# For a private CA, or a certificate without the address, give your copy a tls_config.\n"
    config = {"rule_files": ["alerts.yml"], "scrape_configs": [job]}
    return {
        f"{folder}/prometheus.yml": heading + yaml.safe_dump(config, sort_keys=False),
        f"{folder}/targets.json": json.dumps(targets, indent=2) + "\n",
        f"{folder}/alerts.yml": (files(__package__) / "alerts.yml").read_text(encoding="utf-8"),
        f"{folder}/dashboard.json": json.dumps(dashboard(), indent=2) + "\n",
    }


def _targets(cluster: Cluster) -> list[dict[str, Any]]:
    plan, address = cluster.planned()[1], cluster.inventory.settings.virtual_address
    urls = {
        (host, service): url
        for host in plan.hosts
        for service in ("vllm", *paths.PROXIES)
        if (url := metrics_url(cluster, host, service))
    }
    if address and (plan.endpoint_host, GATEWAY) in urls:
        urls[address, GATEWAY] = plan.endpoint.removesuffix("/v1") + OWN_METRICS
    return [_target(cluster, host, service, url) for (host, service), url in urls.items()]


def _target(cluster: Cluster, host: str, service: str, url: str) -> dict[str, Any]:
    parts, plan = urlsplit(url), cluster.planned()[1]
    labels = {
        "__scheme__": parts.scheme,
        "__metrics_path__": unquote(parts.path),
        # Behind a gateway all targets have one address.
        "instance": host,
        "k3prov_deployment": cluster.inventory.name,
        "k3prov_service": service,
    }
    if GATEWAY in plan.hosts[plan.endpoint_host]:
        # A target is not known to be down while the gateway that it is scraped through is.
        labels["k3prov_gateway"] = parts.netloc
    if service == "vllm":
        # vLLM has a label `engine` of its own, for the data-parallel rank.
        labels |= {"k3prov_engine": cluster.engines[host].name, "k3prov_pool": cluster.engines[host].pool}
    return {"targets": [parts.netloc], "labels": labels}
