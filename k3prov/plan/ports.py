"""The TCP ports that a launch listens on, read from its flags and variables."""

from collections.abc import Collection
from itertools import chain

from k3prov.common.addresses import LOOPBACK
from k3prov.plan.launch import Launch
from k3prov.plan.topology import DP_RPC_PORT

MASTER_PORT = 29501
NIXL_PORT = 5600


def host_port(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def url(address: str, port: int, tls: bool = False) -> str:
    return f"{'https' if tls else 'http'}://{host_port(address, port)}"


def connect_address(bound: str | None) -> str:
    """The address at which its own host reaches a server with this --host."""
    address = (bound or "").strip("[]")
    return {"": LOOPBACK, "0.0.0.0": LOOPBACK, "::": "::1"}.get(address, address)


def free_port(after: int, taken: Collection[int]) -> int:
    return next(port for port in chain(range(after + 1, 65536), range(8000, after)) if port not in taken)


def http_port(launch: Launch) -> int | None:
    return launch.port if launch.serves_http and not launch.is_on("--headless") else None


def listening(launch: Launch) -> list[int]:
    """A port that two parts of the launch want is listed twice."""
    http = http_port(launch)
    ports = [http] if http else []
    if launch.placement.rank == 0 and launch.number("--nnodes", 1) > 1:
        ports.append(launch.number("--master-port", MASTER_PORT))
    if launch.placement.rank == 0 and launch.placement.size > 1 and launch.parallel.dp > 1:
        ports.append(launch.number("--data-parallel-rpc-port", DP_RPC_PORT))
    return ports + _side_channels(launch)


def _side_channels(launch: Launch) -> list[int]:
    """NIXL opens one for each data-parallel rank, counted over the whole engine."""
    follows = launch.placement.rank > 0 and not launch.dp_spans_hosts
    if follows or not launch.transfers_kv:
        return []
    text = launch.env.get("VLLM_NIXL_SIDE_CHANNEL_PORT", "")
    base = int(text) if text.isdecimal() and len(text) <= 5 else NIXL_PORT
    first = base + launch.number("--data-parallel-start-rank", 0)
    return list(range(first, first + launch.number("--data-parallel-size-local", launch.parallel.dp)))
