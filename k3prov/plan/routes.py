"""The TCP connections between hosts that the launch needs."""

from collections.abc import Iterator, Sequence
from itertools import permutations, product
from typing import NamedTuple

from k3prov.plan.cluster import Cluster
from k3prov.plan.ports import NIXL_PORT


class TcpRoute(NamedTuple):
    source: str
    target: str
    port: int | None  # None for any that the kernel picks, as NCCL's and Gloo's are


def routes(cluster: Cluster) -> list[TcpRoute]:
    return [route for route in dict.fromkeys(_routes(cluster)) if route.source != route.target]


def _routes(cluster: Cluster) -> Iterator[TcpRoute]:
    plan, groups = cluster.planned()[1], cluster.inventory.groups
    routers = [host for host, services in plan.hosts.items() if "router" in services]
    for engine in plan.engines:
        other_pool = groups.get({"prefill": "decode", "decode": "prefill"}.get(engine.pool, ""), ())
        for host in engine.hosts:
            service = plan.hosts[host]["vllm"]
            text = service.env.get("VLLM_NIXL_SIDE_CHANNEL_PORT", "")
            first = int(text) if text.isdecimal() else NIXL_PORT
            for port in service.ports:
                callers: Sequence[str] = engine.hosts
                if service.http_port and port == service.ports[0]:
                    callers = routers
                elif other_pool and first <= port < first + engine.dp:
                    callers = other_pool
                yield from (TcpRoute(caller, host, port) for caller in callers)
        yield from (TcpRoute(source, target, None) for source, target in permutations(engine.hosts, 2))
        if len(engine.hosts) > 1:
            for spare, host in product(groups.get("spare", ()), engine.hosts):
                yield from (TcpRoute(spare, host, None), TcpRoute(host, spare, None))
