"""The plan: a value that says what runs on each host."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from k3prov.common.findings import Finding

# Stands for a host's interface in a plan that was made without looking at the host.
UNKNOWN_INTERFACE = "$IFACE_NAME"


@dataclass(frozen=True)
class BindMount:
    """A file or folder of the host that a container reads."""

    source: str
    target: str

    @property
    def key(self) -> str:
        """Its name among a plan's changes."""
        return f"mount {self.target}"


@dataclass(frozen=True)
class Service:
    name: str  # vllm, router, balancer, gateway, or a helper such as lmcache
    image: str
    argv: tuple[str, ...]  # from the program's name on
    env: dict[str, str]
    engine: str | None = None  # None for the services in front of the engines
    ports: tuple[int, ...] = ()  # every TCP port that it listens on at a fixed number, HTTP's first
    http_port: int | None = None  # where its OpenAI API is reached; None on a headless rank
    gpus: bool = True
    after: tuple[str, ...] = ()  # services of the same host that must start first
    volumes: tuple[str, ...] = ()  # host folders that it writes to, mounted at the same path
    files: dict[str, str] = field(default_factory=dict)  # its configuration, by name in paths.service_folder
    reload: tuple[str, ...] = ()  # run in its container, this loads new files without a restart
    bound: str | None = None  # the one address that its HTTP server listens on; None for all
    closed: tuple[int, ...] = ()  # ports that the host's firewall closes to all but routers
    mounts: tuple[BindMount, ...] = ()

    @property
    def redirect(self) -> tuple[int, int] | None:
        """`http_port`, and the port that the server listens on, where nftables must join the two."""
        if self.http_port and self.ports and self.http_port != self.ports[0]:
            return self.http_port, self.ports[0]
        return None

    @property
    def is_haproxy(self) -> bool:
        return self.argv[0] == "haproxy"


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
    """A flag, variable or mount that the verbatim recipe lacks or has otherwise.

    A bare flag is True, and an absent one None.
    """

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
class Totals:
    """The fit, added up over engines and their data-parallel ranks. None where it is not known."""

    context: int | None = None  # the shortest that any of them serves
    requests: int | None = None  # of their full context, that can run at once
    max_num_seqs: int | None = None  # the limit on running requests, however short
    kv_tokens: int | None = None


def totals_of(ranks: Sequence[tuple[Fit, int]]) -> Totals:
    """`ranks` has each fit, and the number of data-parallel ranks that have it."""

    def total(values: Iterable[int | None]) -> int | None:
        products = [value * n for value, (_, n) in zip(values, ranks, strict=True) if value is not None]
        return sum(products) if len(products) == len(ranks) else None

    fits = [fit for fit, _ in ranks]
    return Totals(
        context=min((fit.context for fit in fits if fit.context), default=None),
        requests=total(fit.requests and min(fit.requests, fit.max_num_seqs or fit.requests) for fit in fits),
        max_num_seqs=total(fit.max_num_seqs for fit in fits),
        kv_tokens=total(fit.kv_tokens for fit in fits),
    )


@dataclass(frozen=True)
class Throughput:
    """A published result, of one engine or of one prefill and one decode engine."""

    tokens_per_s: float  # of output
    hardware: str
    shape: str  # of the engine, or of the decode engine
    gpus: int  # in all
    input_tokens: int
    output_tokens: int
    concurrency: int
    vllm: str
    repository: str
    source: str  # a URL
    interconnect: str | None = None
    prefill: str | None = None  # the prefill engine's shape
    settings: tuple[str, ...] = ()
    note: str | None = None

    @property
    def per_gpu(self) -> float:
        return self.tokens_per_s / self.gpus

    @property
    def benchmark(self) -> tuple[object, ...]:
        """Results compare only where this is the same."""
        return self.repository, self.hardware, self.input_tokens, self.output_tokens

    @property
    def workload(self) -> str:
        return f"{self.input_tokens:,} tokens in, {self.output_tokens:,} out and {self.concurrency:,} at once"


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
    pools: dict[str, Totals] = field(default_factory=dict)
    left_over: tuple[str, ...] = ()  # hosts of a pool that `auto` put in no engine
    frontend_limits: str | None = None  # the APIs that vLLM's frontend lacks, and how to get them
    fabric: str | None = None  # infiniband, roce or efa, where RDMA is used and its kind is known
    cloud: str | None = None

    @property
    def totals(self) -> Totals:
        """The cluster's. Under P/D a request must fit both pools, and spends its life in decode."""
        contexts = [totals.context for totals in self.pools.values() if totals.context]
        serving = self.pools.get("decode") or self.pools.get("vllm") or Totals()
        return replace(serving, context=min(contexts, default=None))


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
    spares: int = 0  # hosts of the pool that are left over
    totals: Totals = field(default_factory=Totals)  # the pool's, where `fit` is one data-parallel rank's
    lost_with_one_host: float = 1  # the share of the pool's engines that stops
    throughput: Throughput | None = None
