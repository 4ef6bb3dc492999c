"""One host's `vllm serve`, and what its flags say about the engine."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from k3prov.plan import configs
from k3prov.plan.command import Command
from k3prov.plan.model import BindMount
from k3prov.plan.placement import RankPlacement
from k3prov.recipes.flags import Flag

DEFAULT_PORT = 8000
RUST = "VLLM_USE_RUST_FRONTEND"


class Parallel(NamedTuple):
    tp: int
    pp: int
    dp: int
    ep: bool
    dcp: int

    @property
    def gpus(self) -> int:
        return self.tp * self.pp * self.dp

    def __str__(self) -> str:
        parts = []
        if self.tp > 1 or self.gpus == 1:
            parts.append(f"{'TEP' if self.ep and self.dp == 1 else 'TP'}{self.tp}")
        if self.pp > 1:
            parts.append(f"PP{self.pp}")
        if self.dp > 1:
            parts.append(f"{'DEP' if self.ep else 'DP'}{self.dp}")
        return " x ".join(parts)


class Redirects(NamedTuple):
    """For an engine that keeps k3prov_port although its host has a router."""

    engine: int  # the port that leads to the engine
    router: int  # the port that k3prov_port leads to


def parallel_of(command: Command) -> Parallel:
    return Parallel(
        tp=command.number("--tensor-parallel-size", 1),
        pp=command.number("--pipeline-parallel-size", 1),
        dp=command.number("--data-parallel-size", 1),
        ep=command.is_on("--enable-expert-parallel"),
        dcp=command.number("--decode-context-parallel-size", 1),
    )


class Launch(Command):
    def __init__(self, placement: RankPlacement, flags: Iterable[Flag], env: dict[str, str]) -> None:
        super().__init__(("vllm", "serve", placement.ctx.variant.checkpoint), flags, env)
        self.placement = placement
        self.ctx = placement.ctx
        self.settings = placement.settings
        self.mounts: list[BindMount] = []
        self.redirects: Redirects | None = None
        self.is_kept_on_loopback = False  # although a router stands before it

    def mount(self, mount: BindMount, why: str) -> None:
        """Adds a read-only mount, unless another, or one of the user's, covers its path."""
        if not self.is_mounted(mount.target) and ":" not in mount.source + mount.target:
            self.mounts.append(mount)
            self.explain(mount.key, why)

    def is_mounted(self, path: str) -> bool:
        taken = (*(other.target for other in self.mounts), *_mount_targets(self.settings.container_args))
        return any(f"{path}/".startswith(f"{target.rstrip('/')}/") for target in taken)

    @property
    def parallel(self) -> Parallel:
        return parallel_of(self)

    @property
    def dp_spans_hosts(self) -> bool:
        """The hosts join as data-parallel ranks, and not through --nnodes."""
        return self.placement.size > 1 and self.number("--nnodes", 1) == 1 and self.parallel.dp > 1

    @property
    def balances_locally(self) -> bool:
        """Each host takes the requests for its own data-parallel ranks."""
        modes = ("--data-parallel-hybrid-lb", "--data-parallel-external-lb", "--data-parallel-rank")
        return self.dp_spans_hosts and any(map(self.is_on, modes))

    @property
    def serves_http(self) -> bool:
        return self.placement.rank == 0 or self.balances_locally

    @property
    def port(self) -> int:
        return self.number("--port", DEFAULT_PORT)

    @property
    def connector(self) -> str:
        """The KV connector's name, or nothing."""
        return str(configs.read(self, "--kv-transfer-config").get("kv_connector") or "")

    @property
    def speculative_config(self) -> configs.Config:
        return configs.read(self, "--speculative-config")

    @property
    def fp8_cache(self) -> bool:
        return (self.value("--kv-cache-dtype") or "").startswith("fp8")

    @property
    def transfers_kv(self) -> bool:
        """Sends or receives KV blocks through NIXL, which may sit inside a MultiConnector."""
        return "Nixl" in str(configs.read(self, "--kv-transfer-config"))

    @property
    def address(self) -> str:
        """Where its HTTP server answers."""
        return self.server_address(self.placement.node.address)

    @property
    def served_model(self) -> str:
        return self.value("--served-model-name") or self.ctx.variant.checkpoint


def _mount_targets(arguments: Sequence[str]) -> list[str]:
    """The paths in the container that the options of `docker run` mount something at."""
    targets = []
    words = [part for word in arguments for part in (word.split("=", 1) if word.startswith("-") else [word])]
    for option, value in pairwise(words):
        if option in ("-v", "--volume"):
            targets += value.split(":")[1:2]
        elif option == "--mount":
            targets += re.findall(r"(?:^|,)(?:target|dst|destination)=([^,]+)", value)
    return targets


def uses_rust(launch: Launch) -> bool:
    return configs.is_true(launch.env.get(RUST))


def may_use_rust(launch: Launch) -> bool:
    """Also true for `auto`, which leaves the choice to vLLM."""
    return launch.env.get(RUST, "0").strip() != "0"
