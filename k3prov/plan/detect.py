"""Builds the Site from the hosts' facts.

Inventory settings win over detected values. A host that was not read gets the offline defaults.
"""

from collections import Counter
from collections.abc import Iterable, Mapping

from k3prov.common import paths
from k3prov.common.clouds import CLOUDS
from k3prov.common.hardware import HARDWARE, Hardware
from k3prov.facts import Facts, manifest
from k3prov.facts.amd import Amd
from k3prov.facts.deployed import Deployed
from k3prov.facts.images import architecture_of
from k3prov.facts.network import Network
from k3prov.facts.nvidia import Nvidia
from k3prov.facts.pins import newest_pins, staged_versions
from k3prov.facts.rdma import EFA, Rdma, hca_matches
from k3prov.facts.weights import Weights
from k3prov.inventory.model import Host, Inventory
from k3prov.inventory.settings import Settings
from k3prov.plan.deployed_front import deployed_front
from k3prov.plan.site import ModelFiles, Node, Site


def detect(inventory: Inventory, facts: Mapping[str, Facts]) -> Site | None:
    """None when the hardware is neither named nor found."""
    gpu_hosts = [facts[name] for name in inventory.gpu_hosts if name in facts]
    name = inventory.settings.hardware or _most_common_gpu(gpu_hosts)
    if name is None:
        return None
    hardware = HARDWARE[name]
    return Site(
        hardware=hardware,
        interconnect=inventory.settings.interconnect or _interconnect(hardware, gpu_hosts),
        nodes={name: _node(host, facts.get(name), hardware) for name, host in inventory.hosts.items()},
        model=_model_files(gpu_hosts),
        staged_versions=_versions(gpu_hosts, facts.values()),
    )


def _most_common_gpu(hosts: list[Facts]) -> str | None:
    counts = Counter(
        gpu.hardware
        for host in hosts
        for brand in (host.nvidia, host.amd)
        if isinstance(brand, Nvidia | Amd)
        for gpu in brand.gpus
        if gpu.hardware
    )
    return counts.most_common(1)[0][0] if counts else None


def _interconnect(hardware: Hardware, hosts: list[Facts]) -> str:
    """A broken fabric is a finding, never a reason to fall back to a slower one."""
    if hardware.brand == "cpu":
        return "tcp"
    gpus = [gpu for host in hosts if isinstance(host.nvidia, Nvidia) for gpu in host.nvidia.gpus]
    outside_a_rack = gpus and not any(gpu.fabric for gpu in gpus)
    return "nvlink" if hardware.nvl72 and not outside_a_rack else "rdma"


def _node(host: Host, facts: Facts | None, hardware: Hardware) -> Node:
    settings = host.settings
    cloud = None if settings.cloud == "none" else settings.cloud or (facts.cloud if facts else None)
    usual_fabric = CLOUDS[cloud].fabric if cloud else None
    if facts is None:
        return Node(settings.address or host.ssh_host, settings.interface, cloud=cloud, fabric=usual_fabric)
    local = None
    if isinstance(network := facts.network, Network):
        address, network = settings.address, network.without(settings.virtual_address)
        local = network.find(address) if address else network.choose(host.ssh_host, settings.interface)
    rdma = facts.rdma if isinstance(facts.rdma, Rdma) else None
    compute = rdma.compute if rdma else ()
    efa_nodes = [port.uverbs for port in compute if port.layer == EFA]
    ports = [port.name for port in compute if port.layer != EFA]
    allowed = _allowed(ports, facts, settings)
    domains = facts.nvidia.domains if isinstance(facts.nvidia, Nvidia) else set()
    deployed = facts.deployed if isinstance(facts.deployed, Deployed) else Deployed({}, {}, None)
    state = deployed.state
    return Node(
        address=settings.address or (local.ip if local else host.ssh_host),
        interface=settings.interface or (local.interface if local else None),
        nvlink_domain=min(domains, default=None),
        rdma_ports=allowed,
        gid_index=rdma.gid_index if rdma else None,
        dmabuf=rdma.dmabuf(hardware.brand) if rdma else None,
        peermem=rdma.peermem if rdma else None,
        # A rank that has stopped counts too: when a host dies, its peers fail or wait for it.
        engine=state.engine if state else None,
        engine_hosts=state.engine_hosts if state else (),
        serving=deployed.unit("vllm").running,
        ipv6=isinstance(network, Network) and any(":" in each.ip for each in network.addresses),
        unit=deployed.files.get(paths.unit_file("vllm"), ""),
        cloud=cloud,
        fabric=(rdma.kind if rdma else None) or usual_fabric,
        efa_devices=tuple(f"{manifest.RDMA_DEVICES}/{name}" for name in efa_nodes if all(efa_nodes)),
        gid_indexes=rdma.gid_indexes if rdma else (),
        has_traffic_class=bool(compute) and all(port.has_traffic_class for port in compute),
        nccl=facts.nccl,
        excluded_ports=tuple(port for port in ports if port not in allowed),
        front=deployed_front(facts, deployed),
    )


def _allowed(ports: list[str], facts: Facts, settings: Settings) -> tuple[str, ...]:
    """The ports that the host's own NCCL_IB_HCA allows. One that allows none is out of date."""
    name = "NCCL_IB_HCA"
    applies = (
        settings.host_nccl
        and not settings.verbatim
        and name not in (*settings.nccl_ignore, *settings.extra_env)
    )
    setting = facts.nccl.settings.get(name) if applies else None
    return tuple([port for port in ports if setting and hca_matches(setting.value, port)] or ports)


def _model_files(hosts: list[Facts]) -> ModelFiles:
    """Incomplete weights already identify the model."""
    candidates = [host.weights for host in hosts if isinstance(host.weights, Weights) and host.weights.config]
    for weights in candidates:
        if weights.shards and not weights.missing_shards:
            return ModelFiles(weights.config, sum(weights.shards.values()))
    return ModelFiles(candidates[0].config if candidates else None)


def _versions(gpu_hosts: list[Facts], hosts: Iterable[Facts]) -> dict[str, str]:
    machine = next(filter(None, (host.system.machine for host in gpu_hosts)), "")
    return staged_versions(newest_pins(hosts, "image"), architecture_of(machine))
