"""Launches that ask for memory that the GPUs do not have."""

from k3prov.plan.checks.base import Findings, fail, warn
from k3prov.plan.checks.settings import undo
from k3prov.plan.fit.estimate import room_of, sequences
from k3prov.plan.launch import Launch

_BLOCKS_A_STATE = 3  # vLLM cuts the 69 KDA layers into groups no larger than the 24 MLA layers


def states(launch: Launch) -> Findings:
    room = room_of(launch)
    if room and room.states and room.tokens and sequences(launch) > room.states:
        # vLLM stops only once there are more sequences than blocks. Short of that, requests just wait.
        judge = fail if sequences(launch) > room.states * _BLOCKS_A_STATE else warn
        need = f"at most {room.states:,}, the KDA states that the cache holds"
        yield judge(
            "plan.setting", f"--max-num-seqs {sequences(launch)}", need, undo(launch, "--max-num-seqs")
        )
