"""Makes the plan from an inventory and a Site."""

from k3prov.inventory.model import Inventory
from k3prov.plan import scaling, services, strategies
from k3prov.plan.auto import choose
from k3prov.plan.changes import changes_between
from k3prov.plan.checks import check_launches, cluster, nccl
from k3prov.plan.compose import verbatim_launch
from k3prov.plan.context import PlanContext, make_context
from k3prov.plan.engines import assign_hosts
from k3prov.plan.fit.estimate import fit_of, severity
from k3prov.plan.fit_advice import fit_finding
from k3prov.plan.issues.findings import frontend_limits
from k3prov.plan.launch import Launch
from k3prov.plan.model import Engine, Plan, Totals, totals_of
from k3prov.plan.placement import RankPlacement
from k3prov.plan.rules import apply_to_engines
from k3prov.plan.services import Engines
from k3prov.plan.site import Site
from k3prov.plan.trials import waivers
from k3prov.plan.validation import validate


def make_plan(inventory: Inventory, site: Site) -> Plan:
    """Raises InputError for wrong input. A plan that must not be launched has findings that block."""
    validate(inventory)
    ctx = make_context(inventory.settings, site)
    choices = {pool: choose(ctx, inventory, site, pool) for pool in inventory.pools}
    engines: Engines = {}
    for pool, choice in choices.items():
        add_pool(engines, ctx, inventory, site, pool, choice.strategy, choice.replicas, choice.size)
    launches = [launch for ranks in engines.values() for launch in ranks]
    ranked = {launch.placement.host.name for launch in launches}
    left_over = tuple(host for hosts in inventory.pools.values() for host in hosts if host not in ranked)
    inventory = inventory.with_spares(left_over)

    inventory = scaling.with_kept_router(inventory, engines)
    restarts = []
    services.serve_on_endpoint_port(inventory, engines)
    final = verbatim = services.render(inventory, site, engines, verbatim=True)
    if not inventory.settings.verbatim:
        apply_to_engines(engines.values())
        services.move_off_endpoint_port(inventory, engines)
        restarts = scaling.keep_listeners(inventory, engines)
        final = services.render(inventory, site, engines, verbatim=False)

    worst = [_worst_fit(launches, pool) for pool in inventory.pools]
    findings = [
        *filter(None, (fit_finding(launch, inventory, site) for launch in worst)),
        *check_launches(launches),
        *cluster.uniform(engines),
        *nccl.hosts_agree(engines),
        *cluster.pools_agree(engines),
        *cluster.groups(inventory),
        *cluster.ports(inventory, final),
        *cluster.minimum_size(engines),
        *cluster.router(engines, final),
        *restarts,
        *cluster.api_key(inventory),
        *cluster.certificate(inventory),
    ]
    waived = waivers(inventory)
    findings = [finding.waived(waived) for finding in dict.fromkeys(findings)]
    return Plan(
        recipe=ctx.recipe.name,
        model=ctx.variant.checkpoint,
        served_model=launches[0].served_model,
        hardware=site.hardware.name,
        strategy=launches[0].placement.strategy.name,
        interconnect=site.interconnect,
        endpoint=final.endpoint,
        endpoint_host=final.endpoint_host,
        engines=tuple(_engine(name, ranks) for name, ranks in engines.items()),
        hosts=final.hosts,
        changes=changes_between(verbatim, final),
        fit=max(map(fit_of, worst), key=severity),
        findings=tuple(sorted(findings, key=lambda finding: not finding.blocks)),
        checkpoint_bytes=ctx.checkpoint_bytes,
        reason=" ".join(choice.reason for choice in choices.values() if choice.reason) or None,
        pools={pool: _totals(engines, pool) for pool in inventory.pools},
        left_over=left_over,
        frontend_limits=frontend_limits(launches),
        fabric=next((each.placement.node.fabric for each in launches if each.placement.uses_rdma), None),
        cloud=launches[0].placement.node.cloud,
    )


def add_pool(
    engines: Engines,
    ctx: PlanContext,
    inventory: Inventory,
    site: Site,
    pool: str,
    name: str | None,
    replicas: int,
    size: int | None = None,
) -> None:
    """Assign a pool's hosts to engines, and add their verbatim launches to `engines`."""
    size = size or len(inventory.groups[pool]) // replicas
    strategy, layout = strategies.resolve(ctx.recipe, pool, name, size)
    for engine, hosts in assign_hosts(inventory, site, pool, replicas, taken=engines, size=size).items():
        peers = tuple(site.nodes[host].address for host in hosts)
        placements = (
            RankPlacement(ctx, inventory.hosts[host], site.nodes[host], pool, strategy, layout, peers, rank)
            for rank, host in enumerate(hosts)
        )
        engines[engine] = list(map(verbatim_launch, placements))


def _worst_fit(launches: list[Launch], pool: str) -> Launch:
    members = (launch for launch in launches if launch.placement.pool == pool)
    return max(members, key=lambda launch: severity(fit_of(launch)))


def _totals(engines: Engines, pool: str) -> Totals:
    worst = [_worst_fit(ranks, pool) for ranks in engines.values() if ranks[0].placement.pool == pool]
    return totals_of([(fit_of(launch), launch.parallel.dp) for launch in worst])


def _engine(name: str, ranks: list[Launch]) -> Engine:
    placement, parallel = ranks[0].placement, ranks[0].parallel
    hosts = tuple(launch.placement.host.name for launch in ranks)
    return Engine(
        name, placement.pool, placement.layout.name, hosts, parallel.tp, parallel.pp, parallel.dp, parallel.ep
    )
