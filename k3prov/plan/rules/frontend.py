"""The hosts of an engine share a frontend: vLLM prepares images for the model differently under each."""

from collections.abc import Sequence

from k3prov.plan import configs
from k3prov.plan.launch import Launch

RUST = "VLLM_USE_RUST_FRONTEND"


def uses_rust(launch: Launch) -> bool:
    return configs.is_true(launch.env.get(RUST))


def one_frontend(ranks: Sequence[Launch]) -> None:
    """The others follow a host on which the user has chosen, or else one that a site rule gave Python's."""
    chosen = [launch for launch in ranks if RUST in launch.users]
    leader = min(chosen or ranks, key=uses_rust)
    why = " ".join(leader.reasons.get(RUST, ())) or "The hosts of an engine share a frontend."
    for launch in ranks:
        if uses_rust(launch) != uses_rust(leader):
            launch.set_env(RUST, str(int(uses_rust(leader))), why)
