"""Fills in a new RolloutState: from the plan, from what the hosts have saved, or for `down`.

Each function raises rollback.RefusedError if the hosts' state does not allow the command.
"""

import time
from collections.abc import Mapping

from k3prov.common.text import grouped, listed
from k3prov.facts.cluster_record import DrainMark
from k3prov.facts.deployed import Deployed
from k3prov.facts.observe import Observation
from k3prov.facts.recording import Unavailable
from k3prov.facts.renames import with_current_names
from k3prov.inventory.model import Inventory
from k3prov.ops.deploy import rollback
from k3prov.ops.deploy.current import out_of_service
from k3prov.ops.deploy.maintenance import drain_rollout
from k3prov.ops.deploy.ownership import other_owners
from k3prov.ops.deploy.rollout import current_state, plan_rollout
from k3prov.ops.deploy.rollout_state import RolloutState
from k3prov.ops.deploy.teardown import removable_hosts, tear_down
from k3prov.plan.cluster import Cluster
from k3prov.plan.maintenance import stored_maintenance
from k3prov.plan.spares import with_deployed_spares


def init_from_plan(state: RolloutState, cluster: Cluster) -> None:
    current = current_state(cluster)
    state.hosts, state.spares = current.hosts, cluster.inventory.groups.get("spare", ())
    state.maintenance = cluster.maintenance
    state.command = state.command if cluster.request.resumed is None else "resume"
    _require_own_hosts(cluster.inventory, state.hosts)
    state.rollout = plan_rollout(cluster, trial=state.goal == "trial")
    state.old_pins = rollback.last_good_pins(current) if state.rollout.interrupts else {}


def init_from_hosts(state: RolloutState, inventory: Inventory) -> None:
    """Needs the step `read_revisions` first."""
    snapshots, engine = state.readable, state.options.only_engine
    state.hosts = rollback.state_of(snapshots).hosts
    _require_own_hosts(inventory, state.hosts)
    state.spares = with_deployed_spares(inventory, state.hosts).groups.get("spare", ())
    state.maintenance = maintenance = stored_maintenance(inventory, state.hosts)
    if state.goal == "restore":
        state.rollout = rollback.end_trial(snapshots, state.timeout)
    elif state.goal == "restart":
        ranks = {host: snapshot for host, snapshot in snapshots.items() if host not in state.spares}
        state.rollout = rollback.restart(ranks, engine, state.timeout, maintenance)
    elif state.goal == "drain":
        mark = DrainMark(state.holder.who, time.time(), state.options.reason)
        state.rollout = drain_rollout(inventory, rollback.state_of(snapshots, maintenance), mark)
    else:
        state.rollout = rollback.roll_back(snapshots, engine, state.timeout, maintenance)


def init_teardown(
    state: RolloutState,
    observations: Mapping[str, Observation | Unavailable],
    inventory: Inventory | None = None,
) -> None:
    state.hosts = with_current_names(removable_hosts(observations))
    if inventory:
        _require_own_hosts(inventory, state.hosts)
        state.maintenance = stored_maintenance(inventory, state.hosts)
    drained = out_of_service(state.hosts, state.maintenance)
    state.rollout = tear_down(state.hosts, state.options.only_engine, drained)


def _require_own_hosts(inventory: Inventory, hosts: Mapping[str, Deployed]) -> None:
    for name, owned in grouped((name, host) for host, name in other_owners(inventory, hosts).items()).items():
        raise rollback.RefusedError(
            f"deployment.owner: the deployment {name} has {listed(owned)}. If this inventory is that one, "
            f"set k3prov_name: {name}."
        )
