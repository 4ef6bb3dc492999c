"""A plan without its hosts: what any scheduler has to run."""

from dataclasses import dataclass, field

from k3prov.artifacts.image_names import ImageName
from k3prov.common.errors import InputError
from k3prov.inventory.settings import Settings

HUB_CACHE = "/var/lib/k3prov/hub"  # in a container, the Hugging Face cache


def cannot_export(reason: str) -> InputError:
    return InputError(f"This plan cannot be exported: {reason}")


@dataclass(frozen=True)
class Program:
    """A service of the plan, with placeholders in its text."""

    service: str
    image: ImageName
    argv: tuple[str, ...]
    env: dict[str, str]
    http_port: int | None
    secrets: tuple[str, ...] = ()  # the names of its secret variables
    config: str | None = None  # HAProxy's


@dataclass(frozen=True)
class Volume:
    source: str  # on the node
    target: str
    read_only: bool = True
    create: bool = False
    is_folder: bool | None = None  # None where it is not known


@dataclass(frozen=True)
class NodeSetup:
    """What every node of an engine needs."""

    model_path: str | None  # the folder to mount. None for the Hugging Face cache
    volumes: tuple[Volume, ...]
    container_args: tuple[str, ...]  # those of k3prov_container_args that are no mount or variable
    interface: str | None  # k3prov_interface
    secrets: tuple[str, ...]
    rdma_ports: tuple[str, ...]
    efa_devices: int | None  # None without EFA, and 0 where no host was recorded
    needs_efa_image: bool  # it uses EFA, and mounts no libraries for it
    uses_nvlink: bool
    uses_rdma: bool


@dataclass(frozen=True)
class PortableEngine:
    name: str
    pool: str
    hosts: tuple[str, ...]  # of the inventory, in rank order
    head: Program
    follower: Program | None
    helpers: tuple[Program, ...]
    setup: NodeSetup
    settings: Settings = field(repr=False)  # its pool's

    @property
    def servers(self) -> list[int]:
        """The ranks that serve HTTP."""
        return list(range(len(self.hosts) if self.follower and self.follower.http_port else 1))

    def server_name(self, rank: int) -> str:
        """The name of the placeholder for this rank's address in the router's programs."""
        return f"{self.name}.{rank}"

    def port(self, rank: int) -> int:
        return (self.follower if rank and self.follower else self.head).http_port or 0


@dataclass(frozen=True)
class PortablePlan:
    name: str  # the deployment's
    engines: tuple[PortableEngine, ...]
    router: tuple[Program, ...]  # vllm-router, HAProxy, both in that order, or none
    routers: int  # the hosts that the inventory gives them

    @property
    def port(self) -> int:
        """The endpoint's."""
        return (self.router[-1] if self.router else self.engines[0].head).http_port or 0

    @property
    def secrets(self) -> list[str]:
        """Those that the site must provide. vllm-router's is the engines' key under another name."""
        return sorted({name for engine in self.engines for name in engine.setup.secrets})


@dataclass(frozen=True)
class Export:
    files: dict[str, str]  # by name
    needs: list[str]  # what must be in place before they are used
    start: list[str]  # commands, for the folder of the files
    endpoint: str  # where to find it
