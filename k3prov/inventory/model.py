"""A validated inventory. It holds the names of secrets, never their values."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property

from k3prov.inventory.api_keys import KeyOwner
from k3prov.inventory.settings import Options, Settings

POOLS = ("vllm", "prefill", "decode")
GROUPS = (*POOLS, "router", "spare")


@dataclass(frozen=True)
class Host:
    name: str
    ssh_host: str  # ansible_host, else the name
    settings: Settings
    ssh_user: str | None = None
    ssh_port: int | None = None
    secrets: tuple[str, ...] = ()  # the names of the engine's secret environment variables
    key_owners: tuple[KeyOwner, ...] = ()  # those of k3prov_api_keys


@dataclass(frozen=True)
class Inventory:
    """Has either `vllm` or both `prefill` and `decode`. No host is in two pools, or in a pool and `spare`."""

    hosts: dict[str, Host]
    groups: dict[str, tuple[str, ...]]  # those of GROUPS that have hosts, each in inventory order
    options: Options = field(default_factory=Options)
    near_misses: dict[str, str] = field(default_factory=dict)  # ignored group: the group it resembles
    name: str = "k3prov"  # k3prov_name, or else the inventory's own
    matched_hosts: tuple[str, ...] = ()  # by the pattern in k3prov_only_hosts

    @property
    def pools(self) -> dict[str, tuple[str, ...]]:
        return {name: self.groups[name] for name in POOLS if name in self.groups}

    @cached_property
    def gpu_hosts(self) -> tuple[str, ...]:
        """The hosts of the pools, and the spares."""
        return tuple(name for group in (*POOLS, "spare") for name in self.groups.get(group, ()))

    @property
    def settings(self) -> Settings:
        """The first host's settings. Use it only for variables of scope `cluster`."""
        return self.hosts[self.gpu_hosts[0]].settings

    def pool_settings(self, pool: str) -> Settings:
        """The settings of the pool's first host, for variables of scope `pool` or `cluster`."""
        return self.hosts[self.groups[pool][0]].settings

    def with_spares(self, hosts: Collection[str]) -> "Inventory":
        """A copy with these hosts moved from their pools to `spare`. A host in `router` stays only there."""
        if not hosts:
            return self
        pools = {
            pool: tuple(host for host in members if host not in hosts) for pool, members in self.pools.items()
        }
        new_spares = [host for host in hosts if host not in self.groups.get("router", ())]
        groups = self.groups | pools | {"spare": (*new_spares, *self.groups.get("spare", ()))}
        return replace(self, groups={name: members for name, members in groups.items() if members})

    @property
    def recorded(self) -> bool:
        return any(host.settings.recording for host in self.hosts.values())


def as_deployment_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", text).strip("_.-") or Inventory.name
