"""One smoke run on a deployment, a step at a time so that each step can show its progress."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from urllib.parse import urlsplit

from k3prov.inventory.secrets import client_key, own_key, redact
from k3prov.ops.smoke import provenance
from k3prov.ops.smoke.deployment import Deployment, reads_prompts
from k3prov.ops.smoke.monitors import HostMonitor, HostMonitors
from k3prov.ops.smoke.results import Case, GroupResult, SmokeRun, TargetResult, combine
from k3prov.ops.smoke.shell import Shell, UnreachableError
from k3prov.ops.smoke.targets import HostPort, ResolvedTarget, SmokeTarget
from k3prov.ops.smoke.tunnel import gateway_certificate, open_tunnel
from k3prov.plan.cluster import Cluster
from k3prov.plan.ports import url


@dataclass(frozen=True)
class SmokeOutcome:
    run: SmokeRun  # its `endpoint` is the first target
    memory: provenance.MemoryUsage


class SmokeSession:
    def __init__(self, cluster: Cluster, deployment: Deployment, targets: Sequence[SmokeTarget]) -> None:
        self._cluster, self._deployment = cluster, deployment
        self._targets = {target.name: target for target in targets}
        self._started = f"{datetime.now(UTC):%FT%TZ}"
        brand = cluster.site.hardware.brand if cluster.site else "cpu"
        brands = {rank.host: None if brand == "cpu" else brand for rank in deployment.of("vllm")}
        self._monitors = HostMonitors(brands, {target.name: target.hosts for target in targets})
        self._stack = ExitStack()
        self._shells: dict[str, Shell] = {}
        self._tunnels: dict[HostPort, tuple[str, int]] = {}
        self._results: dict[str, TargetResult] = {}

    def connect(self, host: str, shell: Shell, secrets: Mapping[str, str]) -> None:
        self._shells[host] = shell
        self._monitors.secrets |= {f"{name} on {host}": value for name, value in secrets.items()}
        try:
            self._monitors.connected[host] = HostMonitor(shell, self._stack)
        except UnreachableError as error:
            self._monitors.errors[host] = str(error)

    def mark_unreachable(self, host: str, reason: str) -> None:
        self._monitors.errors[host] = reason

    def warning(self, name: str, secrets: Mapping[str, str]) -> str | None:
        from k3prov.ops.smoke.run import warning_for  # the OpenAI SDK is slow to load

        target = self._targets[name]
        options = replace(self._cluster.inventory.options, group=target.groups)
        with suppress(UnreachableError):  # its groups will report this
            return warning_for(self._resolve(target, secrets), options)
        return None

    def run_group(self, name: str, group: str, secrets: Mapping[str, str]) -> None:
        from k3prov.ops.smoke.run import run_target  # the OpenAI SDK is slow to load

        target, options = self._targets[name], replace(self._cluster.inventory.options, group=(group,))
        previous = self._results.get(name, TargetResult(name=name, url=target.url))
        tested = [earlier for earlier in previous.groups.values() if earlier.cases]
        hung = bool(tested) and any(case.cause == "timeout" for case in tested[-1].cases)
        try:
            resolved = self._resolve(target, secrets)
            result = run_target(resolved, options, self._monitors, hung=hung)
        except UnreachableError as error:
            case = Case(name="connection", cause="connection", problem=redact(str(error), secrets))
            skipped = target.skip.get(group)
            outcome = GroupResult(cases=() if skipped else (case,), skipped=skipped)
            result = replace(previous, groups={group: outcome})
        self._results[name] = replace(
            result,
            model=result.model or previous.model,
            max_model_len=result.max_model_len or previous.max_model_len,
            vllm_version=result.vllm_version or previous.vllm_version,
            groups=previous.groups | result.groups,
        )

    @property
    def progress(self) -> str:
        """The next group, which may take long, and the counts of results so far."""
        done = {name: result.groups for name, result in self._results.items()}
        steps = [(name, group) for name, target in self._targets.items() for group in target.groups]
        remaining = [f"{name}: {group}" for name, group in steps if group not in done.get(name, ())]
        counts = Counter(group.status for groups in done.values() for group in groups.values())
        return ", ".join([*remaining[:1], *(f"{number} {status}" for status, number in counts.items())])

    def finish(self) -> SmokeOutcome:
        launches = self._monitors.request("launch", provenance.launch_queries(self._deployment))
        record = provenance.provenance(self._cluster, self._deployment, launches, self._monitors.secrets)
        run = combine(self._started, list(self._results.values()), record)
        return SmokeOutcome(run, provenance.memory_usage(launches))

    def close(self) -> None:
        self._stack.close()

    def _tunnel(self, remote: HostPort) -> tuple[str, int]:
        """The local address and port of a tunnel, which is opened on first use."""
        host, address, port = remote.host, remote.address, remote.port
        if host not in self._shells:
            raise UnreachableError(f"{host} cannot be reached: {self._monitors.errors[host]}")
        if remote not in self._tunnels:
            try:
                self._tunnels[remote] = open_tunnel(self._shells[host], address, port, self._stack)
            except UnreachableError as error:
                raise UnreachableError(f"on {host}, {error}") from None
        return self._tunnels[remote]

    def _resolve(self, target: SmokeTarget, secrets: Mapping[str, str]) -> ResolvedTarget:
        inventory = self._cluster.inventory
        owners = inventory.hosts[inventory.gpu_hosts[0]].key_owners
        resolved = ResolvedTarget(
            url=target.url,
            name=target.name,
            shown_url=target.url,
            api_key=own_key(secrets) if target.host_port else client_key(owners, secrets),
            ca_file=self._cluster.inventory.options.ca_file,
            # With a model but no length, a run would miss that the server refuses it, and skip `long_text`.
            model=self._deployment.model if target.max_model_len else None,
            max_model_len=target.max_model_len,
            skip=target.skip,
        )
        if target.host_port:
            public, local = urlsplit(target.url), self._tunnel(target.host_port)
            resolved = replace(resolved, url=url(*local, public.scheme == "https") + public.path)
            if public.scheme == "https":
                pem, name = gateway_certificate(*local, public.hostname or "")
                resolved = replace(resolved, server_name=name, ca_text=None if resolved.ca_file else pem)
        servers, readers = [], []
        for host_port in target.servers:
            with suppress(UnreachableError):  # that engine's own target reports this
                servers.append(url(*self._tunnel(host_port)))
                if reads_prompts(self._cluster, host_port.host):
                    readers.append(f"{servers[-1]}/metrics")
        if not servers:
            return resolved
        metrics = tuple(f"{server}/metrics" for server in servers)
        resolved = replace(resolved, cache_urls=tuple(readers))
        return replace(resolved, metrics_urls=metrics, tokenize_url=f"{servers[0]}/tokenize")
