"""Stages the weights from the controller: read the hosts, pin, start a job on each, wait, and clean up."""

import secrets
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace

from k3prov.agent.peer.channel import PeerAccess
from k3prov.agent.weights.base import Json, StageError
from k3prov.agent.weights.spec import JobSpec, Task
from k3prov.agent.weights.store import entry_key
from k3prov.artifacts.models import Model, hosts_to_stage
from k3prov.common.text import grouped, listed
from k3prov.ops.stage import Calls, HostCall, blocking_findings
from k3prov.ops.stage.weights.calls import HOST_PATHS, hub_client
from k3prov.ops.stage.weights.copy_plan import CopyPlan, plan_copies
from k3prov.ops.stage.weights.progress import poll_jobs
from k3prov.ops.stage.weights.resolve import ResolvedRevision, resolve
from k3prov.ops.stage.weights.state import WeightsState, read_weights_state
from k3prov.plan.cluster import Cluster

COUNTERS = ("read", "downloaded", "copied")
_GRACE_S, _GRACE_PER_HOST_S = 20, 3
_MIN_STREAMS, _MAX_STREAMS = 4, 32


@dataclass
class WeightsOutcome:
    error: str | None = None  # one that belongs to no single host
    errors: dict[str, str] = field(default_factory=dict)
    byte_counts: dict[str, dict[str, int]] = field(default_factory=dict)  # by host and counter
    sources: dict[str, tuple[str, ...]] = field(default_factory=dict)
    bad_sources: tuple[str, ...] = ()  # hosts that served a damaged file
    changed: bool = False
    called_hosts: bool = False


def stage_weights(cluster: Cluster, images: Mapping[str, str] | None = None) -> Calls[WeightsOutcome]:
    """`images` is as for `hub_client`."""
    # Apply lets a spare fail its checks, but a missing mount is no reason to download there either.
    blocked = {f.host: f"{f.found}. {f.fix}" for f in reversed(blocking_findings(cluster)) if f.host}
    errors = {host: blocked[host] for host in hosts_to_stage(cluster) if host in blocked}
    hosts = [host for host in hosts_to_stage(cluster) if host not in blocked]
    outcome = WeightsOutcome(errors=errors, called_hosts=bool(hosts))
    if not hosts:
        return outcome
    try:
        yield from _Attempt(cluster, images, outcome, ()).run(hosts)
        if reverify := set(outcome.bad_sources) & set(hosts):
            outcome.errors = {host: error for host, error in outcome.errors.items() if host not in hosts}
            outcome.bad_sources = tuple(set(outcome.bad_sources) - reverify)
            yield from _Attempt(cluster, images, outcome, reverify).run(hosts)
    except StageError as error:
        outcome.error = str(error)
    return outcome


class _Attempt:
    """One attempt. A second one follows if a host served a damaged file, and verifies that host."""

    def __init__(
        self,
        cluster: Cluster,
        images: Mapping[str, str] | None,
        outcome: WeightsOutcome,
        reverify: Collection[str],
    ) -> None:
        self._cluster, self._images, self._outcome, self._reverify = cluster, images, outcome, reverify
        self._revisions: dict[Model, ResolvedRevision] = {}
        self._plans: dict[Model, CopyPlan] = {}
        self._pins_to_send: dict[str, str] = {}  # the hosts that lack the pins, and their text
        self._hashes: dict[str, dict[str, str]] = {}

    def run(self, hosts: list[str]) -> Calls[None]:
        state = yield from read_weights_state(self._cluster, hosts)
        self._outcome.errors |= state.errors
        options = self._cluster.inventory.options
        targeted = {host: status for host, status in state.hosts.items() if status.is_target}
        for model in sorted({model for status in targeted.values() for model in status.locations}):
            revision = self._revisions[model] = yield from resolve(self._cluster, state, model, self._images)
            self._plans[model] = plan_copies(state, model, revision, options, self._reverify)
        pins = state.pins.updated({model.pin: rev.commit for model, rev in self._revisions.items()})
        self._pins_to_send = {host: pins.dumps() for host, status in targeted.items() if status.pins != pins}
        yield from self._run_jobs(state)
        yield from self._adopt_shared(state)
        for host in list(self._pins_to_send):
            if host not in self._outcome.errors:
                yield from self._call(host, {"operation": "pins"}, f"{host}: storing the pins")
        self._compare_contents(state)

    def _call(self, host: str, request: Json, message: str) -> Calls[Json]:
        """The pins go with a host's first call, so an interrupted stage resumes at the same commit."""
        if pins := self._pins_to_send.pop(host, None):
            request, self._outcome.changed = request | {"pins": pins}, True
        answer: Json = yield HostCall(host, request, message)
        if "error" in answer:
            self._outcome.errors.setdefault(host, answer["error"])
        return answer

    def _run_jobs(self, state: WeightsState) -> Calls[None]:
        tasks = grouped(item for plan in self._plans.values() for item in plan.tasks.items())
        workers = [host for host in tasks if not all(task.serve_only for task in tasks[host])]
        runs = {_resumable_run(state.hosts[host].job, tasks[host]) for host in workers}
        if is_resumed := len(runs) == 1 and None not in runs:
            started = [host for host, status in state.hosts.items() if status.job.get("run") in runs]
        else:
            started = yield from self._start(state, tasks, workers)
        busy = [host for host in workers if host in started]
        ended = yield from poll_jobs(busy, self._cluster.inventory.settings.stage_timeout)
        for host in busy:
            self._record(host, ended[host])
        # A run that reaches beyond --limit still needs the hosts that serve it, and ends by itself.
        wider_runs = {h.job["run"] for h in state.hosts.values() if h.is_working and not h.is_target}
        leftover = [host for host, status in state.hosts.items() if status.is_target and status.job]
        for host in dict.fromkeys([*started, *leftover]):
            is_needed = state.hosts[host].job.get("run") in wider_runs and (is_resumed or host not in started)
            if ended.get(host, {}).get("is_over"):
                self._hashes[host] = ended[host]["contents"]
            elif not (is_needed or ended.get(host, {}).get("lost")):
                answer = yield HostCall(host, {"operation": "stop"}, f"{host}: stopping the peer server")
                self._hashes[host] = answer.get("contents", {})

    def _start(
        self, state: WeightsState, tasks: dict[str, list[Task]], workers: list[str]
    ) -> Calls[list[str]]:
        settings, started = self._cluster.inventory.settings, []
        run, secret = secrets.token_hex(8), secrets.token_hex(32)
        addresses = {host: list(state.hosts[host].peer_addresses) for host in tasks}
        # The same on all hosts, since each receives the files that the one before it is receiving.
        cores = min((state.hosts[host].cores for host in workers), default=1)
        streams = settings.stage_streams or min(max(cores // 2, _MIN_STREAMS), _MAX_STREAMS)
        for host, host_tasks in tasks.items():
            access = PeerAccess(host, settings.stage_port, secret, addresses)
            own_tasks = [replace(t, peers=[p for p in t.peers if p.name in addresses]) for t in host_tasks]
            spec = JobSpec(
                *(HOST_PATHS, access, run, own_tasks, hub_client(self._cluster, host, self._images)),
                streams=streams,
                grace=_GRACE_S + _GRACE_PER_HOST_S * len(tasks),
                seconds=settings.stage_timeout,
                evict=self._cluster.detected_site().hardware.grace,
            )
            call = host, {"operation": "start", "job": asdict(spec)}, f"{host}: starting"
            # If a host that only serves files fails, the others copy from elsewhere.
            answer = (yield from self._call(*call)) if host in workers else (yield HostCall(*call))
            if "error" in answer:
                del addresses[host]  # so that the later hosts do not wait for it
            else:
                started.append(host)
        return started

    def _record(self, host: str, progress: Json) -> None:
        outcome = self._outcome
        before = outcome.byte_counts.get(host, {})
        outcome.byte_counts[host] = {name: before.get(name, 0) + progress.get(name, 0) for name in COUNTERS}
        outcome.sources[host] = tuple(sorted({*outcome.sources.get(host, ()), *progress.get("sources", ())}))
        outcome.bad_sources = tuple(sorted({*outcome.bad_sources, *progress.get("suspects", ())}))
        outcome.changed |= bool(progress.get("downloaded") or progress.get("copied"))
        outcome.errors |= {host: progress["error"]} if progress.get("error") else {}

    def _adopt_shared(self, state: WeightsState) -> Calls[None]:
        """Hosts that share a folder take over the record of the one host that verified it."""
        for model, plan in self._plans.items():
            records: dict[str, Json] = {}
            for host, leader in plan.followers.items():
                if leader not in records and leader not in self._outcome.errors:
                    request: Json = {"operation": "export", "key": self._key(state, leader, model)}
                    records[leader] = yield HostCall(leader, request, f"{leader}: reading the shared folder")
                if "entry" not in records.get(leader, {}):
                    why = records.get(leader, {}).get("error", "staging failed there.")
                    self._outcome.errors.setdefault(host, f"shares its weights with {leader}, and {why}")
                    continue
                counts = self._outcome.byte_counts.get(leader, {})
                request = {
                    "operation": "adopt",
                    "path": state.hosts[host].locations[model].path,
                    "leader": leader,
                    "exported": records[leader],
                    "just_written": bool(counts.get("downloaded") or counts.get("copied")),
                }
                yield from self._call(host, request, f"{host}: checking the folder shared with {leader}")

    def _key(self, state: WeightsState, host: str, model: Model) -> str:
        return entry_key(model.id, self._revisions[model].commit, state.hosts[host].locations[model].path)

    def _compare_contents(self, state: WeightsState) -> None:
        """Without a listing, nothing else checks that the ranks of an engine load the same weights."""
        for model, plan in self._plans.items():
            hashes = {host: loc.content_hash for host, loc in state.locations(model).items()}
            for host in plan.tasks:
                hashes[host] = self._hashes.get(host, {}).get(self._key(state, host, model))
            skipped = {*self._outcome.errors, *plan.followers}
            by_hash = grouped((hashes[h], h) for h in hashes if state.hosts[h].is_target and h not in skipped)
            by_hash.pop(None, None)
            if len(by_hash) > 1:
                raise StageError(
                    f"The shards of {model.id} differ between {' and '.join(map(listed, by_hash.values()))}, "
                    "and no listing says which are right. Move the wrong ones away, and stage again."
                )


def _resumable_run(job: Json, tasks: list[Task]) -> str | None:
    """The run of a job that is already doing all this, for a second `stage` to resume."""
    goals = job.get("goals", {}) if job.get("state") == "working" else {}
    work = [task for task in tasks if not task.serve_only]
    return job["run"] if all(task.key in goals and goals[task.key] >= task.verify for task in work) else None
