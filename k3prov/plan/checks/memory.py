"""Launches that ask for memory that the GPUs do not have."""

from k3prov.plan.checks.base import Findings, fail, warn
from k3prov.plan.checks.settings import undo
from k3prov.plan.fit.estimate import room_of
from k3prov.plan.fit.options import graph_mode, sequences
from k3prov.plan.launch import Launch

_ERROR = 1.2  # the real cache may be this much larger than the estimate


def states(launch: Launch) -> Findings:
    """vLLM captures a full CUDA graph only with a block for each sequence. It asks no more than that."""
    room, limit = room_of(launch), sequences(launch)
    if room and room.tokens and limit > room.blocks and "FULL" in graph_mode(launch):
        judge = fail if limit > room.blocks * _ERROR else warn
        need = f"at most about {room.blocks:,}, the blocks of the cache, or vLLM will not start"
        yield judge("plan.setting", f"--max-num-seqs {limit}", need, undo(launch, "--max-num-seqs"))
