"""Finds the spare hosts, with those that were replaced or left over, for commands that need no plan."""

from collections.abc import Mapping
from contextlib import suppress

from k3prov.common.errors import InputError
from k3prov.facts.deployed import Deployed
from k3prov.facts.observe import Observation
from k3prov.facts.recording import Unavailable
from k3prov.inventory.model import Inventory
from k3prov.plan.cluster import build_cluster
from k3prov.plan.maintenance import stored_maintenance, with_replacements
from k3prov.recipes.offers import AUTO


def with_planned_spares(inventory: Inventory, observed: Mapping[str, Observation | Unavailable]) -> Inventory:
    """Add the spares from the plan if one can be made, and otherwise from the hosts' records."""
    read = {host: result for host, result in observed.items() if isinstance(result, Observation)}
    with suppress(InputError):
        facts = {host: result.facts for host, result in read.items() if result.facts}
        if _auto_pools(inventory) and (cluster := build_cluster(inventory, facts)).plan:
            return cluster.inventory
    return with_deployed_spares(inventory, {host: result.deployed for host, result in read.items()})


def with_deployed_spares(inventory: Inventory, deployed: Mapping[str, Deployed]) -> Inventory:
    """`deployed` has the hosts that were read."""
    inventory, spares = with_replacements(inventory, stored_maintenance(inventory, deployed)), []
    for hosts in _auto_pools(inventory):
        states = [state for host in hosts if host in deployed and (state := deployed[host].state)]
        engines = [state.engine_hosts for state in states if state.engine_hosts]
        ranks = {host for engine in engines for host in engine}
        idle = [host for host in hosts if host not in ranks] if engines else []
        unreachable = [host for host in idle if host not in deployed]
        # That many unreachable hosts may be an entire engine, of which no other host has a record.
        uncertain = unreachable if len(unreachable) >= min(map(len, engines), default=0) else []
        spares += [host for host in idle if host not in uncertain]
    return inventory.with_spares(spares)


def _auto_pools(inventory: Inventory) -> list[tuple[str, ...]]:
    pools = inventory.pools.items()
    return [hosts for pool, hosts in pools if inventory.pool_settings(pool).strategy == AUTO]
