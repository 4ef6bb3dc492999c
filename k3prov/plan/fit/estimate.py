"""What a launch puts on each GPU, and what is left for the cache."""

import math
from typing import NamedTuple

from k3prov.plan import numbers
from k3prov.plan.fit.shape import GIB, Shape
from k3prov.plan.images import pads_experts_under_ep
from k3prov.plan.launch import Launch, Parallel
from k3prov.plan.model import Fit

SHORTEST_CONTEXT = 2048  # a cache that holds less serves nothing of use
DEFAULT_BATCH = 8192
DEFAULT_UTILIZATION = 0.92
DEFAULT_SEQUENCES = 1024

_DRIVER_BYTES = 0.6 * GIB  # an H200 reports 140.4 GiB, and offers 139.8
# Together these give the 4.4 GiB that TP16 on H200 leaves to neither weights nor cache.
_RUNTIME_BYTES = 3.5 * GIB
_ACTIVATIONS = 16  # BF16 hidden states for each batched token


class Room(NamedTuple):
    """Of one GPU, in the pipeline stage with the most layers."""

    budget: float
    weights: float
    cache: float  # negative by as much as is lacking
    tokens: int  # that one data-parallel rank can cache
    states: int | None  # requests whose fixed state fits, in a model that has one


def room_of(launch: Launch) -> Room | None:
    shape, hardware = launch.job.shape, launch.job.hardware
    if shape is None or not hardware.gpu_mib:
        return None
    parallel = launch.parallel
    stage = math.ceil(shape.layers / parallel.pp) / shape.layers
    weights = stage * _weights(shape, parallel, pads_experts_under_ep(launch.job.build, hardware.brand))
    weights = max(weights - float(launch.value("--cpu-offload-gb") or 0) * GIB, 0)
    batch = numbers.amount(launch.value("--max-num-batched-tokens") or str(DEFAULT_BATCH))
    used = weights + _RUNTIME_BYTES + batch * shape.hidden * 2 * _ACTIVATIONS

    memory = hardware.gpu_mib * 2**20 - _DRIVER_BYTES
    if fixed := launch.value("--kv-cache-memory-bytes"):
        # vLLM then takes that much, whatever the utilization, and fails if the GPU has less.
        budget, cache = memory, float(numbers.amount(fixed))
        if used + cache > memory:
            cache = memory - used - cache
    else:
        budget = memory * float(launch.value("--gpu-memory-utilization") or DEFAULT_UTILIZATION)
        cache = budget - used

    share = stage if shape.pp_divides_cache else 1
    values = shape.latent_values + shape.head_values * math.ceil(shape.kv_heads / parallel.tp)
    token = share * values * (1 if launch.fp8_cache else 2) / parallel.dcp
    state = share * shape.state_bytes / parallel.tp
    tokens = max(int((cache - state) / token), 0)
    return Room(budget, weights, cache, tokens, max(int(cache / state), 0) if state else None)


def _weights(shape: Shape, parallel: Parallel, pads_tep: bool) -> float:
    """Experts are spread over TP and DP together: whole under EP, and else in slices."""
    ways = parallel.tp * parallel.dp
    if parallel.ep and shape.experts:
        share, slices = math.ceil(shape.experts / ways) / shape.experts, parallel.tp if pads_tep else 1
    else:
        share, slices = 1 / ways, ways
    padding = max(1, shape.narrowest_expert * slices / (shape.expert_width or 1))
    return shape.expert_bytes * share * padding + shape.sharded_bytes / parallel.tp + shape.replicated_bytes


def wanted_context(launch: Launch) -> int | None:
    """None where vLLM is to take whatever fits."""
    given = launch.value("--max-model-len")
    if given:
        return numbers.context(given)
    return launch.job.shape.context if launch.job.shape else None


def sequences(launch: Launch) -> int:
    return numbers.amount(launch.value("--max-num-seqs") or str(DEFAULT_SEQUENCES))


def fit_of(launch: Launch) -> Fit:
    room, shape = room_of(launch), launch.job.shape
    limit = sequences(launch) if launch.value("--max-num-seqs") else None
    if room is None or shape is None:
        return Fit(context=wanted_context(launch), max_num_seqs=limit)
    wanted = wanted_context(launch) or max(min(shape.context, room.tokens), SHORTEST_CONTEXT)
    verdict = "no" if room.tokens < wanted else "tight" if room.tokens < 2 * wanted else "fits"
    longest = min(room.tokens, max(shape.context, wanted))
    weights = round(room.weights / GIB, 1)
    return Fit(verdict, weights, room.tokens, longest, wanted, room.tokens // wanted, sequences(launch))


def severity(fit: Fit) -> tuple[int, int]:
    """Orders fits so that the worst is the greatest."""
    return ("fits", "unknown", "tight", "no").index(fit.verdict), -(fit.kv_tokens or 0)
