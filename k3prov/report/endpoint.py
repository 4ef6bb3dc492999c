"""What `plan` and `apply` say about the way in: keys, routing, and a load balancer's settings."""

from typing import Any
from urllib.parse import urlsplit

from k3prov.common import paths
from k3prov.common.text import count, listed
from k3prov.plan import ports, router
from k3prov.plan.balancer import BALANCER, PD_ROUTES
from k3prov.plan.cluster import Cluster
from k3prov.plan.gateway import has_api_key, has_gateway, has_shared_key
from k3prov.render.firewall import closed_ports


def access_text(cluster: Cluster) -> str | None:
    inventory = cluster.inventory
    if not has_gateway(inventory):
        return None
    closed = {host: numbers for host in inventory.hosts if (numbers := closed_ports(cluster, host))}
    keys = len(inventory.hosts[inventory.gpu_hosts[0]].key_owners) + has_shared_key(inventory)
    asked = f"one of {count(keys, 'key')}" if keys > 1 else "the key" if keys else "no key"
    text = f"The gateway is the only way in, and asks for {asked}."
    if closed:
        numbers_text = listed(sorted({port for numbers in closed.values() for port in numbers}))
        text += f"\nOn {listed(closed)}, nftables closes TCP {numbers_text} to all hosts but the routers."
    return text


def routing_text(cluster: Cluster) -> str | None:
    """Nothing without HAProxy, where there is one engine or a warning."""
    settings, services = cluster.inventory.settings, cluster.services(cluster.planned()[1].endpoint_host)
    if not any(service.is_haproxy for service in services.values()):
        return None
    if BALANCER not in services:
        unused = (
            " vllm-router does not run, so k3prov_router_image is not used." if settings.router_image else ""
        )
        return f"A conversation stays on its engine, with or without x-session-id.{unused}"
    if router.has_user_policy(settings):
        text = "vllm-router chooses engines by the policy in k3prov_router_args."
    else:
        text = "vllm-router keeps a conversation on its engine, with or without x-session-id."
    if "decode" not in cluster.inventory.groups:
        text += " It rewrites the bodies that it gets, so those with tools go around it, by conversation."
    return text


def endpoint_limits(cluster: Cluster) -> str | None:
    if "decode" not in cluster.inventory.groups:
        return None
    return (
        f"Prefill/decode generates only on {', '.join(PD_ROUTES)}. "
        "It cannot store responses, so previous_response_id and background fail."
    )


def load_balancer(cluster: Cluster) -> dict[str, Any] | None:
    """The settings of one in front of several routers. None where there is one, or a virtual address."""
    site, plan = cluster.planned()
    entries = {
        host: next(services[name] for name in paths.PROXIES[::-1] if name in services)
        for host, services in plan.hosts.items()
        if "router" in services
    }
    if len(entries) < 2 or cluster.inventory.settings.virtual_address:
        return None
    return {
        "targets": [
            ports.host_port(s.bound or site.nodes[h].address, s.http_port or 0) for h, s in entries.items()
        ],
        "protocol": urlsplit(plan.endpoint).scheme,
        "health_path": "/readiness",
        "health_needs_key": has_api_key(cluster.inventory),
        "idle_timeout_s": router.request_seconds(cluster.inventory.settings),
    }


def load_balancer_text(cluster: Cluster) -> str | None:
    if (settings := load_balancer(cluster)) is None:
        return None
    health = f"{settings['protocol'].upper()} GET {settings['health_path']}, for status 200"
    if settings["health_needs_key"]:
        health += " with a metrics_only key; if it cannot send one, the TCP port"
    return "\n    ".join(
        (
            "For one address, set k3prov_virtual_address, or on a cloud give a TCP load balancer:",
            f"Targets: {', '.join(settings['targets'])}",
            f"Health check: {health}",
            f"Idle timeout: {settings['idle_timeout_s']} s, or the longest that it allows",
            "It needs no sticky sessions, and must not buffer responses.",
        )
    )
