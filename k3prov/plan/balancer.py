"""HAProxy, which keeps a conversation on its engine, and passes requests on unchanged."""

import posixpath
import re
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from k3prov.agent.haproxy import SOCKET
from k3prov.common import paths
from k3prov.common.addresses import LOOPBACK
from k3prov.common.templates import render
from k3prov.inventory.settings import Settings
from k3prov.plan import conversation, ports, router
from k3prov.plan.launch import Launch
from k3prov.plan.model import Service

BALANCER = "balancer"
IMAGE = "docker.io/library/haproxy:3.2.26"
CONFIG = "haproxy.cfg"
PD_ROUTES = (
    "/v1/chat/completions",
    "/v1/completions",
    "/v1/responses",
    "/v1/messages",
    "/inference/v1/generate",
)
# These compute nothing, so under P/D a decode engine answers them alone.
_LOOKUP_ROUTES = ("/tokenize", "/detokenize", "/v1/messages/count_tokens")


class BalancerPorts(NamedTuple):
    http: int
    local: int  # on loopback: its metrics, and its answers to vllm-router's health checks
    peers: int  # where the routers share their table of conversations


class Backend(NamedTuple):
    """An engine's HTTP server, as the configuration has it."""

    name: str  # ADDRESS:PORT, without brackets
    address: str
    id: int  # the same on every router, and in every list


def metrics_path(service: str) -> str:
    return f"/{service}/metrics"


def config_file(service: str) -> str:
    return f"{paths.service_folder(service)}/{CONFIG}"


def balancer_service(
    settings: Settings,
    servers: Sequence[Launch],
    own: BalancerPorts,
    bound: str | None,
    address: str,
    peers: Sequence[str],
    vllm_router: str | None,
) -> Service:
    """`peers` has the address of every router host, and `vllm_router` is ADDRESS:PORT where that runs."""
    name = BALANCER if vllm_router else "router"
    pools: dict[str, list[Backend]] = {}
    for server in servers:
        pool = server.placement.pool if server.placement.disaggregated else "engines"
        pools.setdefault(pool, []).append(_backend(server))
    config = render(
        CONFIG,
        listen=_word(ports.host_port(bound or ("::" if ":" in address else "0.0.0.0"), own.http)),
        local=ports.host_port(LOOPBACK, own.local),
        local_peer=_word(address),
        peers={
            _word(peer): _word(ports.host_port(peer if len(peers) > 1 else LOOPBACK, own.peers))
            for peer in peers
        },
        socket=SOCKET,
        pools=pools,
        vllm_router=vllm_router and _word(vllm_router),
        user_policy=router.has_user_policy(settings),
        reads_prompts=router.reads_prompts(settings),
        request_seconds=router.request_seconds(settings),
        metrics_path=metrics_path(name),
        health_path=router.HEALTH_PATH,
        pd_routes=PD_ROUTES,
        lookup_routes=_LOOKUP_ROUTES,
        conversation=conversation,
    )
    return Service(
        name=name,
        image=settings.balancer_image or IMAGE,
        argv=("haproxy", "-W", "-db", "-f", config_file(name)),
        env={},
        ports=tuple(own),
        http_port=own.http,
        gpus=False,
        volumes=(posixpath.dirname(SOCKET),),
        files={CONFIG: config},
        reload=("sh", "-c", f"haproxy -c -f {config_file(name)} && kill -USR2 1"),
        bound=bound,
    )


def _backend(server: Launch) -> Backend:
    """An engine that has stayed on loopback is named by its host's address, as all others are."""
    known_as = server.placement.node.address if server.is_kept_on_loopback else server.address
    port = server.redirects.engine if server.redirects else server.port
    name = _word(f"{known_as}:{port}").replace("[", "").replace("]", "")
    address = _word(ports.host_port(server.address, port))
    return Backend(name, address, zlib.crc32(name.encode()) >> 1 or 1)


def _word(address: str) -> str:
    """A host that was not read is known only by its name, which may have any characters."""
    return re.sub(r"[^A-Za-z0-9_.:\[\]-]", "_", address)
