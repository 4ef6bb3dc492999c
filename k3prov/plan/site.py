"""The hardware and network that a plan is made for: from the inventory, detected, or assumed offline."""

from dataclasses import dataclass, field

from k3prov.common.hardware import Hardware
from k3prov.facts.nccl import HostNccl
from k3prov.plan.deployed_front import DeployedFront


@dataclass(frozen=True)
class ModelFiles:
    """What was found of the checkpoint on a host."""

    config: str | None = None  # the text of config.json
    total_bytes: int | None = None  # of all shards


@dataclass(frozen=True)
class Node:
    """One host's network, and the rank that is deployed on it."""

    address: str  # an IP address; offline it may be a DNS name
    interface: str | None = None  # None offline, unless the inventory names it
    nvlink_domain: str | None = None
    rdma_ports: tuple[str, ...] = ()  # the healthy compute ports, as "mlx5_0:1"; none on EFA
    gid_index: int | None = None  # set only where NCCL would pick a link-local RoCE GID
    dmabuf: bool | None = None  # GPUDirect RDMA through dma-buf; None where not known
    peermem: bool | None = None  # nvidia_peermem is loaded
    engine: str | None = None  # the engine that this host was last deployed in
    engine_hosts: tuple[str, ...] = ()  # that engine's hosts, from this host's record
    serving: bool = False  # its rank runs now
    ipv6: bool = False  # it has an IPv6 address, if only ::1
    unit: str = ""  # the text of its rank's systemd unit, where it has one
    cloud: str | None = None  # its key in CLOUDS
    fabric: str | None = None  # infiniband, roce or efa; None where not known
    efa_devices: tuple[str, ...] = ()  # the paths of EFA's device nodes, where known
    gid_indexes: tuple[int, ...] = ()  # the RoCE GIDs that are routable on every compute port
    has_traffic_class: bool = False  # the driver gives all RoCE traffic one
    nccl: HostNccl = field(default_factory=HostNccl)
    excluded_ports: tuple[str, ...] = ()  # the healthy compute ports that the host's NCCL_IB_HCA leaves out
    front: DeployedFront = field(default_factory=DeployedFront)


@dataclass(frozen=True)
class Site:
    hardware: Hardware
    interconnect: str  # between the hosts of an engine: nvlink, rdma or tcp
    nodes: dict[str, Node]  # every host of the inventory
    model: ModelFiles = ModelFiles()
    staged_versions: dict[str, str] = field(default_factory=dict)  # vLLM's, by the image as it is configured
