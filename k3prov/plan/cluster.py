"""The cluster as one run sees it: the inventory, the hosts' facts and the plan."""

import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import TypeVar

from k3prov.common.errors import InputError, unknown
from k3prov.facts import Facts, require
from k3prov.facts.cluster_record import Maintenance, newest_record
from k3prov.facts.deployed import Deployed
from k3prov.facts.pins import Kind, Pins, newest_pins
from k3prov.facts.recording import Unavailable
from k3prov.facts.renames import with_current_names
from k3prov.facts.runtime import Runtime
from k3prov.inventory.model import Inventory
from k3prov.plan.detect import detect
from k3prov.plan.maintenance import in_force, with_replacements, with_stored_addresses
from k3prov.plan.model import Engine, Plan, Service
from k3prov.plan.planner import make_plan
from k3prov.plan.site import Site

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class MaintenanceRequest:
    """What `resume` or `--use-spares` changes about the hosts that are out of service."""

    stored: Maintenance = field(default_factory=Maintenance)  # on the hosts
    maintenance: Maintenance = field(default_factory=Maintenance)  # in its place
    resumed: tuple[str, ...] | None = None  # only these hosts, and their engines, are to change
    unreplaced: tuple[str, ...] = ()  # dead hosts that got no spare, and must not hold up those that did
    notes: tuple[str, ...] = ()  # for the report
    for_apply: bool = False  # unlike `stage`, it does not stage hosts that are out of service

    def rebased(self, stored: Maintenance) -> "MaintenanceRequest":
        """Someone may drain or resume a host during the hours that staging takes."""
        if stored != self.stored != self.maintenance:
            raise InputError("Another run has drained, resumed or replaced a host meanwhile. Run this again.")
        return self if stored == self.stored else replace(self, stored=stored, maintenance=stored)


@dataclass(frozen=True)
class Cluster:
    inventory: Inventory  # with spares in place of replaced hosts, and those that are left over in `spare`
    facts: dict[str, Facts]  # of the hosts that answered
    unreachable: dict[str, str]  # the reason, for those that did not
    site: Site | None  # None when the hardware is not known
    plan: Plan | None  # None without a site, and while layouts are only compared
    engines: dict[str, Engine]  # by host
    request: MaintenanceRequest = field(default_factory=MaintenanceRequest)

    @property
    def maintenance(self) -> Maintenance:
        return self.request.maintenance

    @cached_property
    def out_of_service(self) -> frozenset[str]:
        """The drained hosts, and the other hosts of their engines."""
        hosts = (*self.maintenance.drained, *self.request.unreplaced)
        return frozenset(peer for host in hosts for peer in self.peers(host))

    def detected_site(self) -> Site:
        if self.site is None:
            raise InputError(
                "k3prov_hardware is not set, and no host was seen to have a GPU that k3prov knows. "
                "Set it, as in -e k3prov_hardware=gb300."
            )
        return self.site

    def planned(self) -> tuple[Site, Plan]:
        site = self.detected_site()
        if self.plan is None:
            raise InputError("k3prov_compare works only with plan.")
        return site, self.plan

    def services(self, host: str) -> dict[str, Service]:
        return self.plan.hosts[host] if self.plan else {}

    def peers(self, host: str) -> tuple[str, ...]:
        """The hosts of this host's engine, itself among them."""
        return self.engines[host].hosts if host in self.engines else (host,)

    def uses_nvlink(self, host: str) -> bool:
        return self._spans_hosts(host) and self.planned()[1].interconnect == "nvlink"

    def uses_rdma(self, host: str) -> bool:
        if self.plan is None or host not in self.inventory.gpu_hosts:
            return False
        # Prefill and decode exchange the KV cache over RDMA even inside one NVLink domain.
        if "prefill" in self.inventory.groups:
            return self.plan.interconnect != "tcp"
        return self._spans_hosts(host) and self.plan.interconnect == "rdma"

    def uses_efa(self, host: str) -> bool:
        return self.uses_rdma(host) and self.planned()[0].nodes[host].fabric == "efa"

    def _spans_hosts(self, host: str) -> bool:
        """A spare must be able to take any host's place."""
        if host in self.inventory.groups.get("spare", ()):
            return any(len(engine.hosts) > 1 for engine in self.engines.values())
        return len(self.peers(host)) > 1

    def runtime(self, host: str) -> Runtime | Unavailable:
        facts = self.facts.get(host)
        if facts is None:
            return Unavailable("the host was not read")
        if isinstance(facts.runtimes, Unavailable):
            return facts.runtimes
        state = facts.deployed.state if isinstance(facts.deployed, Deployed) else None
        preferred = self.inventory.hosts[host].settings.runtime
        return facts.runtimes.choose(preferred, state.runtime if state else None)

    def deployed(self, host: str) -> Deployed:
        return require(self.facts[host].deployed)


def build_cluster(
    inventory: Inventory, probed: Mapping[str, Facts | Unavailable], request: MaintenanceRequest | None = None
) -> Cluster:
    facts = {name: result for name, result in probed.items() if isinstance(result, Facts)}
    unreachable = {name: result.reason for name, result in probed.items() if isinstance(result, Unavailable)}
    deployed = with_current_names(
        {h: f.deployed for h, f in facts.items() if isinstance(f.deployed, Deployed)}
    )
    facts |= {host: replace(facts[host], deployed=deployed[host]) for host in deployed}
    record = newest_record(inventory, deployed)
    stored = in_force(inventory, record.maintenance)
    request = request.rebased(stored) if request else MaintenanceRequest(stored, stored)
    inventory = with_stored_addresses(inventory, record, inventory.hosts.keys() - facts.keys())
    inventory = with_replacements(inventory, request.maintenance)
    site = detect(inventory, facts)
    plan = make_plan(inventory, site) if site and not inventory.options.compare else None
    engines = {host: engine for engine in (plan.engines if plan else ()) for host in engine.hosts}
    inventory = inventory.with_spares(plan.left_over if plan else ())
    return Cluster(inventory, facts, unreachable, site, plan, engines, request)


def hosts_in_scope(cluster: Cluster) -> tuple[str, ...]:
    """The hosts that the command was given: all, or those of some engines."""
    name, resumed = cluster.inventory.options.only_engine, cluster.request.resumed
    if resumed is not None:
        hosts = {peer for host in resumed for peer in cluster.peers(host)}
        return tuple(host for host in cluster.inventory.hosts if host in hosts)
    if name is None:
        return tuple(cluster.inventory.hosts)
    engines = {engine.name: engine.hosts for engine in cluster.planned()[1].engines}
    if name not in engines:
        raise unknown("--engine", name, engines)
    return engines[name]


def hosts_in_use(cluster: Cluster) -> set[str]:
    """Those in scope that need their images and weights now."""
    return set(hosts_in_scope(cluster)) - (cluster.out_of_service if cluster.request.for_apply else set())


def changes_front(cluster: Cluster) -> bool:
    """Whether the command may change routers and gateways, which belong to no one engine.

    A change to them is verified by a completion, so it needs an engine in each pool.
    """
    pools = cluster.inventory.pools.values()
    resumed = cluster.request.resumed
    is_whole = (
        cluster.inventory.hosts.keys() <= set(resumed)
        if resumed is not None
        else not cluster.inventory.options.only_engine
    )
    return is_whole and not any(map(cluster.out_of_service.issuperset, pools))


def watchdog_port(cluster: Cluster, host: str) -> int | None:
    """The port on which an engine's watchdogs read each other's state. An engine on one host has none."""
    settings = cluster.inventory.hosts[host].settings
    return settings.watchdog_port if settings.watchdog and len(cluster.peers(host)) > 1 else None


def image_port(cluster: Cluster) -> int:
    """The port for images between hosts. The weights use k3prov_stage_port at the same time."""
    port = cluster.inventory.settings.stage_port
    return port + 1 if port < 65535 else port - 1


def current_pins(cluster: Cluster, kind: Kind) -> Pins:
    return newest_pins(cluster.facts.values(), kind)


def cached_per_cluster(compute: Callable[[Cluster], _Value]) -> Callable[[Cluster], _Value]:
    """Caches the value for the last Cluster. One cannot be hashed, and a process seldom has two."""
    last: list[tuple[weakref.ref[Cluster], _Value]] = []

    @wraps(compute)
    def cached(cluster: Cluster) -> _Value:
        if not last or last[0][0]() is not cluster:
            last[:] = [(weakref.ref(cluster), compute(cluster))]
        return last[0][1]

    return cached
