"""Turns on K3's prefix caching where vLLM leaves it off. known.yaml has the launches that must go without."""

from collections.abc import Sequence

from k3prov.plan.fit.options import PREFIX_CACHING, caches_prefixes
from k3prov.plan.issues.rows import prefix_cache_obstacle
from k3prov.plan.launch import Launch

_WHY = "Before vLLM 0.28 it is off for K3, and every turn of a conversation computes its whole prompt again."


def prefix_caching(ranks: Sequence[Launch]) -> None:
    """For all of an engine's ranks or for none. It follows the memory rules, so it changes no limit."""
    uncached = [launch for launch in ranks if not caches_prefixes(launch)]
    if all(map(_may_cache, uncached)):
        for launch in uncached:
            launch.set(PREFIX_CACHING, why=_WHY)


def _may_cache(launch: Launch) -> bool:
    """Decode gets each prompt's cache from prefill, and has no use for its own."""
    if launch.ctx.family != "k3" or launch.placement.pool == "decode":
        return False
    obstacle = prefix_cache_obstacle(launch)
    # The fit's advice tries the site rules on a verbatim launch, to show what they would give.
    return obstacle is None or obstacle.name == "uncached-verbatim"
