"""Rules for Kimi K3, about asking for no more memory than the GPUs have."""

from k3prov.plan.fit.estimate import DEFAULT_SEQUENCES as DEFAULT_SEQUENCES
from k3prov.plan.fit.estimate import SHORTEST_CONTEXT, room_of, wanted_context
from k3prov.plan.fit.estimate import sequences as sequences
from k3prov.plan.launch import Launch

_HOPPER_CONTEXT = 32_768  # what the later recipe serves on Hopper
_TRUSTED = 0.8  # of the estimated cache, since the estimate may be a fifth too high


def hopper_headroom(launch: Launch) -> None:
    room = room_of(launch) if launch.job.hardware.generation == "hopper" else None
    if room and room.tokens < _HOPPER_CONTEXT:
        why = "The recipe's values leave next to no cache on Hopper. These are from its later revision."
        if float(launch.value("--gpu-memory-utilization") or 0) < 0.97:
            launch.set("--gpu-memory-utilization", 0.97, why=why)
        launch.set("--max-num-batched-tokens", 4096, why=why)


def context_that_fits(launch: Launch) -> None:
    room, wanted = room_of(launch), wanted_context(launch)
    if room and wanted and SHORTEST_CONTEXT <= room.tokens < wanted:
        why = f"The cache holds about {room.tokens:,} tokens, and vLLM will not start with a longer context."
        launch.set("--max-model-len", safe_context(room.tokens), why=why)


def safe_context(tokens: int) -> int:
    """A round length, 2^n or 1.5 x 2^n, that leaves a margin."""
    trusted = max(int(tokens * _TRUSTED), SHORTEST_CONTEXT)
    step = 1 << (trusted.bit_length() - 2)
    return trusted // step * step


def sequences_that_fit(launch: Launch) -> None:
    room = room_of(launch)
    if room and room.states and room.tokens and sequences(launch) > room.states:
        why = f"Each running request keeps a KDA state, and the cache holds about {room.states:,} of them."
        launch.set("--max-num-seqs", room.states, why=why)
