"""Which services run on which hosts, according to their systemd units. The inventory may differ."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from k3prov.common import paths
from k3prov.facts.deployed import Deployed
from k3prov.facts.unit_file import command_of as command_of
from k3prov.plan.cluster import Cluster
from k3prov.recipes.flags import canonical
from k3prov.render.container import container_argv, runtime_of


@dataclass(frozen=True, kw_only=True)
class Container:
    """One service on one host."""

    host: str
    service: str
    engine: str | None
    address: str
    http_port: int | None
    runtime: str
    image: str  # as configured
    command: tuple[str, ...]  # of the container engine

    @cached_property
    def _entrypoint_index(self) -> int:
        return max((n for n, word in enumerate(self.command) if word == "--entrypoint"), default=0)

    @property
    def launched_image(self) -> str:
        return self.command[self._entrypoint_index + 2] if self._entrypoint_index else self.image

    @property
    def argv(self) -> tuple[str, ...]:
        index = self._entrypoint_index
        return (self.command[index + 1], *self.command[index + 3 :]) if index else ()

    @property
    def model(self) -> str:
        return self.argv[2] if len(self.argv) > 2 else ""

    @property
    def env(self) -> dict[str, str]:
        pairs = pairwise(self.command[: self._entrypoint_index])
        return dict(value.split("=", 1) for flag, value in pairs if flag in ("--env", "-e") and "=" in value)

    def flag(self, key: str) -> str | None:
        """The first value of the flag that takes effect: empty for a bare one, None for one that is off."""
        result = None
        for word, following in pairwise((*self.argv, "--")):
            name, equals, value = word.partition("=")
            if name.startswith("-") and canonical(name) == key:
                result = value if equals or following.startswith("-") else following
                result = None if name.startswith(("--no-", "--no_")) else result
        return result

    @property
    def listens_on(self) -> str:
        """The address at which its own host reaches it, regardless of the firewall."""
        bound = (self.flag("--host") or "").strip("[]")
        return {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(bound, bound)


@dataclass(frozen=True)
class Deployment:
    model: str
    endpoint: str
    containers: tuple[Container, ...]  # in inventory order

    def of(self, service: str) -> list[Container]:
        return [container for container in self.containers if container.service == service]

    @property
    def servers(self) -> list[Container]:
        """The ranks that serve HTTP."""
        return [rank for rank in self.of("vllm") if rank.http_port]

    @property
    def frontends(self) -> list[Container]:
        """The containers that clients connect to. The one at the endpoint's address is first."""
        servers = self.of("gateway") or self.of("balancer") or self.of("router") or self.servers[:1]
        return sorted(servers, key=lambda c: not re.search(rf"[/\[]{re.escape(c.address)}]?:", self.endpoint))

    @property
    def disaggregated(self) -> bool:
        return any(router.flag("--vllm-pd-disaggregation") is not None for router in self.of("router"))

    def hosts(self, engine: str | None = None) -> tuple[str, ...]:
        return tuple(dict.fromkeys(c.host for c in self.containers if engine in (None, c.engine)))


def reads_prompts(cluster: Cluster, host: str) -> bool:
    """A decode engine is handed each prompt's cache, so its hits say nothing of the work that was saved."""
    return host not in cluster.inventory.pools.get("decode", ())


def as_planned(cluster: Cluster) -> Deployment:
    plan = cluster.planned()[1]
    containers = tuple(container for host in plan.hosts for container in _planned_on(cluster, host))
    return Deployment(plan.served_model, plan.endpoint, containers)


def as_deployed(cluster: Cluster) -> Deployment | None:
    """A host that cannot be read is assumed to have its planned services, so that the test reports it."""
    containers: list[Container] = []
    states = []
    for host in cluster.inventory.hosts:
        deployed = cluster.facts[host].deployed if host in cluster.facts else None
        if not isinstance(deployed, Deployed):
            containers += _planned_on(cluster, host)
        elif state := deployed.state:
            states.append(state)
            containers += [
                Container(
                    host=host,
                    service=name,
                    engine=None if name in paths.PROXIES else state.engine,
                    address=state.address,
                    http_port=service.http_port,
                    runtime=state.runtime,
                    image=service.image,
                    command=command_of(deployed.files.get(paths.unit_file(name), "")),
                )
                for name, service in state.services.items()
            ]
    containers = [c for c in containers if not _is_drained(cluster, c)]
    # After `apply --engine`, only the router and gateway hosts are sure to have the current endpoint.
    states.sort(key=lambda state: state.services.keys().isdisjoint(paths.PROXIES))
    return Deployment(states[0].model, states[0].endpoint, tuple(containers)) if states else None


def _is_drained(cluster: Cluster, container: Container) -> bool:
    is_engine = container.service not in paths.PROXIES
    return container.host in cluster.out_of_service and (is_engine or container.host not in cluster.facts)


def _planned_on(cluster: Cluster, host: str) -> Sequence[Container]:
    return [
        Container(
            host=host,
            service=name,
            engine=service.engine,
            address=cluster.detected_site().nodes[host].address,
            http_port=service.http_port,
            runtime=runtime_of(cluster, host).name,
            image=service.image,
            command=container_argv(cluster, host, service),
        )
        for name, service in cluster.services(host).items()
    ]
