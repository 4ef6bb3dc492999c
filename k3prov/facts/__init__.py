"""Parses a host's recording into facts, on the controller."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from k3prov.facts import manifest
from k3prov.facts.amd import Amd, Metrics, read_amd, read_metrics
from k3prov.facts.answer import Answer
from k3prov.facts.cdi import Cdi, read_cdi
from k3prov.facts.clock import Clock, read_clock
from k3prov.facts.cloud import read_cloud
from k3prov.facts.compile_cache import CompileCache, read_compile_cache
from k3prov.facts.daemons import Daemon, FabricManager, read_daemons, read_fabric_manager
from k3prov.facts.deployed import Deployed, read_deployed, read_deployment_pids
from k3prov.facts.firewall import Firewall, read_firewall, read_site_tables
from k3prov.facts.images import ImageStore, read_image_store, read_images
from k3prov.facts.imex import Imex, read_imex
from k3prov.facts.limits import Memlock, read_memlock, read_open_files, read_processes
from k3prov.facts.memory import Space, read_memory, read_shm
from k3prov.facts.nccl import HostNccl, read_nccl
from k3prov.facts.network import Listener, Network, read_hostname_addresses, read_listeners, read_network
from k3prov.facts.nvidia import (
    DriverFiles,
    Links,
    Nvidia,
    read_driver_files,
    read_nvidia,
    read_nvlinks,
)
from k3prov.facts.packet_filter import Ruleset
from k3prov.facts.port_names import PortNaming, read_port_naming
from k3prov.facts.rdma import Rdma, read_rdma
from k3prov.facts.recording import ReadError, Recording, Unavailable
from k3prov.facts.runtime import Runtimes, read_runtimes
from k3prov.facts.software import Modules, read_missing_programs, read_modules, read_packages
from k3prov.facts.system import System, read_system
from k3prov.facts.weights import Weights, read_weights
from k3prov.facts.xid import Xid, read_xids

_Fact = TypeVar("_Fact")
_NOT_READ = Unavailable("it was not read", absent=True)
_GARBLED = (ValueError, ArithmeticError, LookupError, TypeError, AttributeError, SyntaxError, RecursionError)


@dataclass(frozen=True)
class Facts:
    system: System
    nvidia: Nvidia | Unavailable
    imex: Imex | Unavailable
    amd: Amd | Unavailable
    rdma: Rdma | Unavailable
    network: Network | Unavailable
    listeners: tuple[Listener, ...] | Unavailable
    runtimes: Runtimes | Unavailable
    weights: Weights | Unavailable
    deployed: Deployed | Unavailable
    packages: dict[str, str] | Unavailable  # the version of each relevant one that is installed
    modules: Modules | Unavailable
    daemons: dict[str, Daemon] | Unavailable  # the installed ones, by unit name less ".service"
    fabric_manager: FabricManager | Unavailable
    cdi: Cdi | Unavailable  # absent where no spec has NVIDIA's GPUs
    memlock: Memlock | Unavailable
    driver_files: DriverFiles
    nvlinks: tuple[Links, ...] | Unavailable
    xids: tuple[Xid, ...] | Unavailable
    amd_metrics: tuple[Metrics, ...] | Unavailable
    deployment_pids: tuple[int, ...] | Unavailable  # those in this deployment's containers
    memory: Space | Unavailable
    shm: Space | Unavailable
    clock: Clock | Unavailable
    hostname_addresses: tuple[str, ...] | Unavailable  # the addresses that the host's name resolves to
    images: dict[str, dict[str, str]] | Unavailable
    secrets_current: bool = False  # the host's secrets file matches the inventory
    stale_secrets: tuple[str, ...] = ()  # the paths of its other secret files that do not
    image_store: ImageStore | Unavailable = _NOT_READ
    nft: str | Unavailable = _NOT_READ  # its version
    answers: dict[str, Answer] = field(default_factory=dict)  # by service, where the probe requested one
    cloud: str | None = None  # its key in CLOUDS
    nccl: HostNccl = field(default_factory=HostNccl)
    open_files: int | Unavailable = _NOT_READ
    max_processes: int | Unavailable = _NOT_READ
    firewall: Firewall | Unavailable = _NOT_READ
    missing_programs: tuple[str, ...] | Unavailable = _NOT_READ
    port_naming: PortNaming = field(default_factory=PortNaming)
    keepalived: str | Unavailable = _NOT_READ  # its version
    site_tables: tuple[Ruleset, ...] | Unavailable = _NOT_READ
    compile_cache: CompileCache = field(default_factory=CompileCache)


def read_facts(recording: Recording, model: str, model_path: str | None) -> Facts:
    return Facts(
        system=read_system(recording),
        nvidia=try_read("nvidia-smi's output", lambda: read_nvidia(recording)),
        imex=try_read("IMEX's configuration", lambda: read_imex(recording)),
        amd=try_read("the kfd topology", lambda: read_amd(recording)),
        rdma=try_read("the RDMA ports", lambda: read_rdma(recording)),
        port_naming=read_port_naming(recording),
        cloud=read_cloud(recording),
        compile_cache=read_compile_cache(recording),
        nccl=read_nccl(recording),
        network=try_read("ip's output", lambda: read_network(recording)),
        listeners=try_read("ss's output", lambda: read_listeners(recording)),
        runtimes=try_read("the container engine's answer", lambda: read_runtimes(recording)),
        weights=try_read("the weights' folder", lambda: read_weights(recording, model, model_path)),
        deployed=try_read("what is deployed", lambda: read_deployed(recording)),
        packages=try_read("the list of packages", lambda: read_packages(recording)),
        modules=try_read("the list of kernel modules", lambda: read_modules(recording)),
        daemons=try_read("systemctl's output", lambda: read_daemons(recording)),
        fabric_manager=try_read("Fabric Manager's state", lambda: read_fabric_manager(recording)),
        cdi=try_read("the CDI spec", lambda: read_cdi(recording)),
        memlock=try_read("the limits", lambda: read_memlock(recording)),
        open_files=try_read("the limits", lambda: read_open_files(recording)),
        max_processes=try_read("the limits", lambda: read_processes(recording)),
        firewall=try_read("the firewall's rules", lambda: read_firewall(recording)),
        site_tables=try_read("nft's tables", lambda: read_site_tables(recording)),
        missing_programs=try_read("sh's output", lambda: read_missing_programs(recording)),
        driver_files=read_driver_files(recording),
        nvlinks=try_read("nvidia-smi's list of links", lambda: read_nvlinks(recording)),
        xids=try_read("the kernel's log", lambda: read_xids(recording)),
        amd_metrics=try_read("amd-smi's output", lambda: read_metrics(recording)),
        deployment_pids=try_read("ps's output", lambda: read_deployment_pids(recording)),
        memory=try_read("the kernel's meminfo", lambda: read_memory(recording)),
        shm=try_read("df's output", lambda: read_shm(recording)),
        clock=try_read("date's output", lambda: read_clock(recording)),
        hostname_addresses=try_read("getent's output", lambda: read_hostname_addresses(recording)),
        images=try_read("the list of images", lambda: read_images(recording)),
        image_store=try_read("the image store", lambda: read_image_store(recording)),
        keepalived=try_read("keepalived's output", lambda: recording.output(manifest.KEEPALIVED).strip()),
        nft=try_read("nft's output", lambda: recording.output(manifest.NFT).strip()),
    )


def try_read(what: str, read: Callable[[], _Fact]) -> _Fact | Unavailable:
    """A broken host may print anything, and one garbled fact must not hide the others."""
    try:
        return read()
    except ReadError as error:
        return error.unavailable
    except _GARBLED as error:
        return Unavailable(f"cannot parse {what}: {error}")


def require(fact: _Fact | Unavailable) -> _Fact:
    """Return the fact, or raise ReadError if it is unavailable."""
    if isinstance(fact, Unavailable):
        raise ReadError(fact.reason, fact.absent)
    return fact
