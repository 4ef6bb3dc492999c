"""`plan --shell`: each host's container commands, ready to paste."""

import shlex
import textwrap

from k3prov.common import paths
from k3prov.common.text import paragraphs
from k3prov.facts.unit_file import by_flag
from k3prov.plan.cluster import Cluster
from k3prov.plan.gateway import GATEWAY, has_shared_key, keys, nginx
from k3prov.plan.model import UNKNOWN_INTERFACE, Service
from k3prov.render import firewall
from k3prov.render.container import container_argv
from k3prov.render.secret_files import takes_secrets
from k3prov.render.units import describe
from k3prov.render.weights import folders_to_make


def shell_text(cluster: Cluster, findings: str) -> str:
    commands = [
        _command(cluster, host, service)
        for host, services in cluster.planned()[1].hosts.items()
        for service in services.values()
    ]
    return paragraphs(*commands, textwrap.indent(findings, "# "))


def _command(cluster: Cluster, name: str, service: Service) -> str:
    host, node = cluster.inventory.hosts[name], cluster.planned()[0].nodes[name]
    lines = [f"# {name}: {describe(cluster, name, service)}"]
    if takes_secrets(host, service):
        lines.append(f"# First put {', '.join(host.secrets)} in {paths.SECRETS}, as NAME=value lines.")
    if folders := folders_to_make(host, service):
        lines.append(shlex.join(["mkdir", "-p", *folders]))
    if service.name == GATEWAY:
        lines += _gateway_secrets(cluster)
    for file, text in service.files.items():
        folder = paths.service_folder(service.name)
        lines += [f"mkdir -p {folder}", _heredoc(f"cat > {folder}/{file}", text)]
    if service.closed:
        lines.append(_heredoc("nft -f -", firewall.firewall_files(cluster, name)[firewall.RULES_FILE]))
    unknown = {f"{key}={value}" for key, value in service.env.items() if value == UNKNOWN_INTERFACE}
    if unknown:
        own_address = f"$(getent ahosts {shlex.quote(node.address)} | awk '{{print $1; exit}}')"
        find = f"""$(ip -o address show to "{own_address}" | awk '{{print $2; exit}}')"""
        lines.append(f"{UNKNOWN_INTERFACE.lstrip('$')}={find}")
    parts = [
        " ".join(f'"{word}"' if word in unknown else shlex.quote(word) for word in part)
        for part in by_flag(container_argv(cluster, name, service))
    ]
    return "\n".join([*lines, " \\\n    ".join(parts)])


def _heredoc(command: str, text: str) -> str:
    end = "END"
    while end in text.splitlines():
        end += "_"
    return f"{command} <<'{end}'\n{text}{end}"


def _gateway_secrets(cluster: Cluster) -> list[str]:
    lines = []
    if cluster.inventory.hosts[cluster.inventory.gpu_hosts[0]].key_owners:
        lines.append(f"# Only `k3prov apply` writes k3prov_api_keys, to {keys.OWNERS_FILE}.")
    if has_shared_key(cluster.inventory):
        lines.append(f"# First put this line in {nginx.KEY_FILE}, with the key as a regular expression:")
        lines.append(f"#   {nginx.key_file('KEY').strip()}")
        lines.append(f'# And this in {keys.ENGINE_KEY_FILE}:  default "Bearer KEY";')
    if cluster.inventory.settings.tls_certificate:
        lines.append(f"# First put the certificate and its key in {nginx.TLS_FILE}.")
    return lines
