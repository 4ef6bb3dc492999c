"""The settings of a launch that decide its use of memory, with vLLM's defaults for its version."""

from functools import cache
from itertools import accumulate
from typing import NamedTuple

from k3prov.common.hardware import Hardware
from k3prov.plan import configs, images, numbers
from k3prov.plan.fit.k3 import k3_draft
from k3prov.plan.fit.shape import GIB, Draft, Shape
from k3prov.plan.launch import Launch, Parallel

DEFAULT_BATCH = 8192
DEFAULT_UTILIZATION = 0.92
DEFAULT_SEQUENCES = 1024
MEGA_MOE = "deep_gemm_mega_moe"
LOADER_QUEUE = "VLLM_FASTSAFETENSORS_QUEUE_SIZE"
PREFIX_CACHING = "--enable-prefix-caching"

_NEWEST = (999, 0)  # stands for a nightly or an unknown build
_DSPARK_TOKENS = 7
_INDEXER_KEY_BYTES = 128 + 4  # FP8 values and their scale, as in vLLM's kimi_k3/common/dsa_cache.py
_DS_MLA_EXTRA_BYTES = 656 - 576  # fp8_ds_mla keeps scales, and the position's part in BF16
_LARGEST_GRAPH = 2**14  # tokens, which is the most that a published launch captures


class FitOptions(NamedTuple):
    shape: Shape
    hardware: Hardware
    parallel: Parallel
    version: tuple[int, int]
    stages: tuple[range, ...]  # the layers of each pipeline stage
    utilization: float
    fixed_cache: int | None
    offloaded_bytes: float
    context: int | None  # None where vLLM is to take whatever fits
    batch: int
    sequences: int
    cache_value_bytes: int
    index_bytes: int  # that sparse attention caches beside each token of a layer
    state_value_bytes: int
    block_size: int
    prefix_caching: bool
    speculative_tokens: int
    replays_state: bool  # draft tokens are verified from one state, and need none of their own
    draft: Draft | None
    text_only: bool
    pads_experts_under_ep: bool
    shards_shared_experts: bool
    moe_backend: str
    all2all_backend: str
    graph_sizes: tuple[int, ...]  # of the CUDA graphs, in tokens
    graph_share: float  # of their memory, that vLLM takes from the cache
    loader_shards: int  # that the loader holds on each GPU

    @property
    def step_tokens(self) -> int:
        """The tokens of one request in a decode step."""
        return 1 + self.speculative_tokens


def context_limit(launch: Launch) -> int | None:
    """None where vLLM is to take whatever fits."""
    value = launch.value("--max-model-len")
    if value:
        return numbers.context(value)
    return launch.ctx.shape.context if launch.ctx.shape else None


def sequences(launch: Launch) -> int:
    return numbers.amount(launch.value("--max-num-seqs") or str(DEFAULT_SEQUENCES))


def caches_prefixes(launch: Launch) -> bool:
    """Before 0.28 it is off by default in a model with recurrent layers, the only kind where it counts."""
    return launch.is_on(PREFIX_CACHING) if launch.find(PREFIX_CACHING) else _version(launch) >= (0, 28)


def graph_mode(launch: Launch) -> str:
    if launch.is_on("--enforce-eager"):
        return "NONE"
    mode = configs.read(launch, "--compilation-config").get("cudagraph_mode")
    return str(mode or "FULL_AND_PIECEWISE").upper()


def options_of(launch: Launch, max_num_seqs: int | None = None) -> FitOptions | None:
    """`max_num_seqs` replaces the launch's value, for a rule that tries another."""
    ctx, parallel = launch.ctx, launch.parallel
    if ctx.shape is None or not ctx.hardware.gpu_mib:
        return None
    version = _version(launch)
    speculative_tokens, draft = _speculation(launch)
    batch, limit = _batch(launch, version), max_num_seqs or sequences(launch)
    fixed = launch.value("--kv-cache-memory-bytes")
    small_state = version >= (0, 30) and launch.value("--mamba-ssm-cache-dtype") == "bfloat16"
    return FitOptions(
        shape=ctx.shape,
        hardware=ctx.hardware,
        parallel=parallel,
        version=version,
        stages=_stages(launch, ctx.shape.layers, parallel.pp),
        utilization=float(launch.value("--gpu-memory-utilization") or DEFAULT_UTILIZATION),
        fixed_cache=numbers.amount(fixed) if fixed else None,
        offloaded_bytes=float(launch.value("--cpu-offload-gb") or 0) * GIB,
        context=context_limit(launch),
        batch=batch,
        sequences=limit,
        cache_value_bytes=1 if launch.fp8_cache or _defaults_to_fp8(launch) else 2,
        index_bytes=_sparse_bytes(launch),
        state_value_bytes=2 if small_state else 4,
        block_size=_count(launch.value("--block-size")),
        prefix_caching=caches_prefixes(launch),
        speculative_tokens=speculative_tokens,
        replays_state=bool(speculative_tokens) and launch.is_on("--use-replayssm"),
        draft=draft,
        text_only=launch.is_on("--language-model-only"),
        pads_experts_under_ep=images.pads_experts_under_ep(ctx.build, ctx.hardware.brand),
        shards_shared_experts=configs.is_true(launch.env.get("VLLM_KIMI_K3_SHARD_SP_SHARED_EXPERT")),
        moe_backend=launch.value("--moe-backend") or "auto",
        all2all_backend=launch.value("--all2all-backend") or "allgather_reducescatter",
        graph_sizes=_graph_sizes(launch, limit * (1 + speculative_tokens), batch),
        graph_share=_graph_share(launch),
        loader_shards=_loader_shards(launch),
    )


def _version(launch: Launch) -> tuple[int, int]:
    return (images.release(launch.ctx.build) or _NEWEST)[:2]


def _count(value: object) -> int:
    """0 for an invalid value. vLLM's own parser reports that, before anything is launched."""
    try:
        return numbers.amount(str(value))
    except ValueError:
        return 0


def _defaults_to_fp8(launch: Launch) -> bool:
    return launch.ctx.family == "k3.1" and launch.value("--kv-cache-dtype") in (None, "auto")


def _sparse_bytes(launch: Launch) -> int:
    if launch.ctx.family != "k3.1":
        return 0
    is_fp8 = launch.fp8_cache or _defaults_to_fp8(launch)
    is_ds_mla = is_fp8 and launch.ctx.hardware.generation != "blackwell"
    return _INDEXER_KEY_BYTES + (_DS_MLA_EXTRA_BYTES if is_ds_mla else 0)


def _batch(launch: Launch, version: tuple[int, int]) -> int:
    if value := launch.value("--max-num-batched-tokens"):
        return numbers.amount(value)
    large = version >= (0, 28) and launch.ctx.hardware.gpu_mib >= 160 * 1024
    return 2 * DEFAULT_BATCH if large else DEFAULT_BATCH


def _speculation(launch: Launch) -> tuple[int, Draft | None]:
    config = launch.speculative_config
    model = config.get("model") if config.get("method") not in ("ngram", "suffix") else None
    draft = k3_draft(str(model)) if model and launch.ctx.k3 else None
    return _count(config.get("num_speculative_tokens")) or (_DSPARK_TOKENS if draft else 0), draft


def _stages(launch: Launch, layers: int, pp: int) -> tuple[range, ...]:
    """As vLLM's get_pp_indices: the layers left over go to the stages just before the last."""
    pp = min(pp, layers)
    sizes = [_count(size) for size in launch.env.get("VLLM_PP_LAYER_PARTITION", "").split(",")]
    if len(sizes) != pp or sum(sizes) != layers or 0 in sizes:
        sizes = [layers // pp + (2 <= pp - stage < 2 + layers % pp) for stage in range(pp)]
    ends = list(accumulate(sizes))
    return tuple(range(end - size, end) for size, end in zip(sizes, ends, strict=True))


def _graph_sizes(launch: Launch, decode_tokens: int, batch: int) -> tuple[int, ...]:
    mode, config = graph_mode(launch), configs.read(launch, "--compilation-config")
    if mode == "NONE":
        return ()
    limit = min(batch, decode_tokens) if mode == "FULL_DECODE_ONLY" else batch
    listed = config.get("cudagraph_capture_sizes")
    if isinstance(listed, list):
        return tuple(size for size in map(_count, listed) if 0 < size <= limit)
    configured = launch.value("--max-cudagraph-capture-size") or config.get("max_cudagraph_capture_size")
    default = min(2 * decode_tokens, 1024 if launch.ctx.hardware.generation == "blackwell" else 512)
    return _default_graph_sizes(min(_count(configured) or default, limit, _LARGEST_GRAPH))


@cache
def _default_graph_sizes(largest: int) -> tuple[int, ...]:
    sizes = (1, 2, 4, *range(8, 256, 8), *range(256, largest + 1, 16))
    return tuple(size for size in sizes if size <= largest)


def _graph_share(launch: Launch) -> float:
    """Before 0.29, the model runner that K3 uses captures its graphs outside the budget."""
    if not configs.is_true(launch.env.get("VLLM_MEMORY_PROFILER_ESTIMATE_CUDAGRAPHS", "1")):
        return 0
    build = launch.ctx.build
    if build in ("nightly", "latest") or (images.oldest_possible(build) or (0, 0)) >= (0, 29):
        return 1
    # A pinned nightly may be from either side of that release, and the middle halves the worst error.
    return 0 if images.release(build) else 0.5


def _loader_shards(launch: Launch) -> int:
    """fastsafetensors copies the next shard in while it hands out the last, unless its queue is -1."""
    if launch.value("--load-format") != "fastsafetensors":
        return 0
    queue = launch.env.get(LOADER_QUEUE, "0").strip()
    return 1 if queue.startswith("-") else max(_count(queue) + 1, 2)
