"""The plan: a value that says what runs on each host."""

from dataclasses import dataclass, field

from k3prov.findings import Finding

# Stands for a host's interface in a plan that was made without looking at the host.
UNKNOWN_INTERFACE = "$IFACE_NAME"


@dataclass(frozen=True)
class Service:
    name: str  # vllm, router, gateway, or a helper such as lmcache
    image: str
    argv: tuple[str, ...]  # from the program's name on
    env: dict[str, str]
    engine: str | None = None  # None for a router or a gateway
    ports: tuple[int, ...] = ()  # every TCP port that it listens on at a fixed number
    http_port: int | None = None  # where it serves the OpenAI API; None on a headless rank
    gpus: bool = True
    after: tuple[str, ...] = ()  # services of the same host that must start first
    volumes: tuple[str, ...] = ()  # host folders that it writes to, mounted at the same path
    files: dict[str, str] = field(default_factory=dict)  # its configuration, by name in paths.service_folder
    reload: tuple[str, ...] = ()  # run in its container, this takes up new files without a restart
    bound: str | None = None  # the one address that its HTTP server listens on; None for all
    closed: tuple[int, ...] = ()  # ports that the host's firewall keeps from all but routers


@dataclass(frozen=True)
class Engine:
    """Hosts that start, serve and fail as one."""

    name: str
    pool: str  # vllm, prefill or decode
    strategy: str  # as recipes name it
    hosts: tuple[str, ...]  # in rank order, so the head is first
    tp: int
    pp: int = 1
    dp: int = 1
    ep: bool = False


@dataclass(frozen=True)
class Change:
    """A flag or variable that differs from the verbatim recipe. A bare flag is True, an absent one None."""

    key: str
    hosts: tuple[str, ...]
    old: str | bool | None
    new: str | bool | None
    why: str
    service: str = "vllm"


@dataclass(frozen=True)
class Fit:
    verdict: str = "unknown"  # fits, tight, no or unknown
    weights_gib_per_gpu: float | None = None
    kv_tokens: int | None = None  # of one data-parallel rank, as vLLM logs them
    longest_context: int | None = None
    context: int | None = None  # the planned context, in tokens
    requests: int | None = None  # of that context, that one data-parallel rank's cache holds at once
    max_num_seqs: int | None = None  # the launch's limit on one data-parallel rank's running requests


@dataclass(frozen=True)
class Plan:
    recipe: str
    model: str  # the checkpoint, as argv names it
    served_model: str  # what a client puts in "model"
    hardware: str
    strategy: str
    interconnect: str
    endpoint: str  # http://ADDRESS:PORT/v1, or https
    endpoint_host: str
    engines: tuple[Engine, ...]
    hosts: dict[str, dict[str, Service]]  # every host of the inventory; a spare has no service
    changes: tuple[Change, ...] = ()
    fit: Fit = field(default_factory=Fit)
    findings: tuple[Finding, ...] = ()  # about the plan itself, with waivers applied
    checkpoint_bytes: int | None = None
    reason: str | None = None  # why `auto` chose this layout


@dataclass(frozen=True)
class Layout:
    """A row of `plan --compare`."""

    strategy: str
    replicas: int
    shape: str  # of one engine, such as "TP8 x PP2"
    fit: Fit
    refusal: str | None = None  # why it must not be launched, if not for its size
    pool: str = "vllm"
    hosts: int = 1  # in one engine
