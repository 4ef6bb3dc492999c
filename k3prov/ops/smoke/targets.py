"""The servers that a smoke run tests, and the groups that each of them skips."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from k3prov.common.addresses import is_loopback
from k3prov.common.errors import InputError, unknown
from k3prov.inventory.values import SMOKE_GROUPS
from k3prov.ops.smoke.deployment import Container, Deployment, as_deployed, as_planned
from k3prov.ops.smoke.results import HostReadings
from k3prov.plan import numbers
from k3prov.plan.cluster import Cluster
from k3prov.plan.ports import url

ENDPOINT = "endpoint"


@dataclass(frozen=True, kw_only=True)
class ResolvedTarget:
    """A target as the controller connects to it."""

    url: str  # the root of the API as the controller reaches it, such as http://127.0.0.1:41234/v1
    name: str = ENDPOINT  # or an engine's
    shown_url: str | None = None  # for the report, where `url` is the local end of a tunnel
    api_key: str | None = field(default=None, repr=False)
    ca_file: str | None = None  # None for both: the system's CAs
    ca_text: str | None = None
    server_name: str | None = None  # the name in the certificate, where the URL has another
    model: str | None = None  # None: ask the server
    max_model_len: int | None = None  # used where the server does not say
    tokenize_url: str | None = None  # None: /tokenize beside /v1
    metrics_urls: tuple[str, ...] | None = None  # None: /metrics beside /v1
    cache_urls: tuple[str, ...] = ()  # those of `metrics_urls` whose engines read prompts, if not all do
    skip: dict[str, str] = field(default_factory=dict)  # the groups that it does not support, and why


class Observer:
    """Monitors the hosts while a group runs. This base class records nothing, as with `smoke --url`."""

    def begin(self, target: ResolvedTarget, group: str) -> None:
        """Called before a group's first request."""

    def end(self, target: ResolvedTarget, group: str) -> HostReadings:
        """Called once for each `begin`, however the group ended."""
        return HostReadings()


@dataclass(frozen=True)
class HostPort:
    """A port, as one host sees it."""

    host: str
    address: str
    port: int


@dataclass(frozen=True, kw_only=True)
class SmokeTarget:
    name: str
    url: str  # as the report shows it
    host_port: HostPort | None = None  # None for a URL from the operator, which needs no tunnel
    groups: tuple[str, ...]
    skip: dict[str, str] = field(default_factory=dict)  # by group, the reason
    hosts: tuple[str, ...] = ()  # those that process its requests
    servers: tuple[HostPort, ...] = ()  # for /metrics and /tokenize, which a router may not forward
    max_model_len: int | None = None  # for a router that does not report it


def deployment_targets(
    deployment: Deployment, groups: Sequence[str], custom_url: str | None = None
) -> list[SmokeTarget]:
    """The endpoint first. A router hides a bad engine behind the good ones, so each is tested too."""
    address, (first, *others) = urlsplit(deployment.endpoint), deployment.frontends
    port = address.port or (443 if address.scheme == "https" else 80)
    endpoint = SmokeTarget(
        name=ENDPOINT,
        url=custom_url or deployment.endpoint,
        host_port=None if custom_url else HostPort(first.host, address.hostname or first.address, port),
        groups=tuple(groups),
        skip=_unsupported_by_all(deployment.servers),
        hosts=deployment.hosts(),
        servers=tuple(map(_host_port, deployment.servers)),
        max_model_len=min(filter(None, map(_length, deployment.servers)), default=None),
    )
    targets = [endpoint]
    for frontend in others:
        public_url = url(frontend.address, port, address.scheme == "https") + address.path
        other = replace(endpoint, name=f"{frontend.service} on {frontend.host}", url=public_url)
        bound = str(address.hostname) if is_loopback(address.hostname) else frontend.address
        other = replace(other, host_port=HostPort(frontend.host, bound, port))
        targets.append(_text_only(other, "it leads to the same engines as the endpoint"))
    if deployment.of("router"):
        for name in dict.fromkeys(server.engine for server in deployment.servers):
            targets += engine_targets(deployment, name, groups)
    return targets


def engine_targets(deployment: Deployment, name: str | None, groups: Sequence[str]) -> list[SmokeTarget]:
    """One target for each rank that serves HTTP, which under hybrid load balancing is all of them."""
    targets: list[SmokeTarget] = []
    for server in (server for server in deployment.servers if server.engine == name):
        host_port = _host_port(server)
        target = SmokeTarget(
            name=f"{name} on {server.host}" if targets else str(name),
            url=f"{url(server.address, host_port.port)}/v1",
            host_port=host_port,
            groups=tuple(groups),
            skip=_unsupported_by_all([server]),
            hosts=deployment.hosts(name),
            servers=(host_port,),
        )
        if deployment.disaggregated:
            target = _text_only(target, "it runs only prefill or decode, and the endpoint tests both")
        elif targets:
            target = _text_only(target, "it is tested on the engine's head")
        elif set(groups) <= set(target.skip):
            target = replace(target, groups=_with_text(groups))
        targets.append(target)
    return targets


def _host_port(server: Container) -> HostPort:
    return HostPort(server.host, server.listens_on, server.http_port or 0)


def _length(server: Container) -> int | None:
    with suppress(ValueError):
        return numbers.context(server.flag("--max-model-len") or "")
    return None


def _with_text(groups: Sequence[str]) -> tuple[str, ...]:
    """Adds `text`, since a target that skips every group is not tested at all."""
    return tuple(group for group in SMOKE_GROUPS if group == "text" or group in groups)


def _text_only(target: SmokeTarget, reason: str) -> SmokeTarget:
    skip = {group: reason for group in SMOKE_GROUPS if group != "text"}
    return replace(target, groups=_with_text(target.groups), skip=skip | target.skip)


def _unsupported_by_all(servers: Sequence[Container]) -> dict[str, str]:
    """The groups that no server supports. If only some do, clients get errors, and so must the test."""
    first, *others = [_unsupported(server) for server in servers] or [{}]
    return {group: reason for group, reason in first.items() if all(group in other for other in others)}


def _unsupported(server: Container) -> dict[str, str]:
    skip = {}
    if server.flag("--language-model-only") is not None:
        skip["vision"] = "the feature text_only (--language-model-only) is on"
    elif _images_allowed(server) == "0":
        skip["vision"] = "--limit-mm-per-prompt allows no image"
    # A --config file may name the parser.
    if server.argv and server.flag("--tool-call-parser") is None and server.flag("--config") is None:
        skip["tool_calls"] = skip["tool_choice"] = "the feature tool_calling (--tool-call-parser) is off"
    return skip


def _images_allowed(server: Container) -> str | None:
    with suppress(ValueError, LookupError, TypeError):
        limit = json.loads(server.flag("--limit-mm-per-prompt") or "")["image"]
        return str(limit["count"] if isinstance(limit, dict) else limit)
    return server.flag("--limit-mm-per-prompt.image")


class NoTargetError(Exception):
    """There is no server to test. The message says why."""


def select_targets(cluster: Cluster, engine: str | None = None) -> tuple[Deployment, list[SmokeTarget]]:
    """The deployment and its targets. For one `engine` the plan is used: it was launched after the probe."""
    options = cluster.inventory.options
    if engine:
        planned = as_planned(cluster)
        if not (targets := engine_targets(planned, engine, options.group or ("text",))):
            raise unknown("smoke_engine", engine, (known.name for known in cluster.planned()[1].engines))
        return planned, targets
    groups, deployment = options.group or SMOKE_GROUPS, as_deployed(cluster)
    if cluster.inventory.recorded and not options.url:
        raise InputError("These hosts are recordings, which serve nothing. Give --url (k3prov_url).")
    if cluster.out_of_service and deployment and not deployment.servers and not options.url:
        raise NoTargetError("Every engine is drained. Run `k3prov resume` first.")
    if deployment and deployment.frontends:
        targets = deployment_targets(deployment, groups, options.url)
        recorded = [replace(targets[0], hosts=(), servers=())]
        return deployment, recorded if cluster.inventory.recorded else targets
    if options.url:
        endpoint = SmokeTarget(name=ENDPOINT, url=options.url, groups=groups)
        return deployment or Deployment("", options.url, ()), [endpoint]
    unreachable = [f"{host} cannot be reached: {reason}." for host, reason in cluster.unreachable.items()]
    not_deployed = "Nothing that serves is deployed on these hosts. Run `k3prov apply` first."
    raise NoTargetError("\n".join(unreachable) or not_deployed)
