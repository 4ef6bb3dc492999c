"""The state of one command's rollout, and every decision about consent, locking and rollback.

The action plugins and the tests' simulator drive it alike: `next_steps` says what to do, `request` what to
send to a host for one step, and `record` takes the host's result. Nothing here touches a host.
"""

import time
import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from k3prov.common import paths
from k3prov.facts import cluster_record
from k3prov.facts.change_log import DONE, FAILED, ROLLED_BACK, STARTED, ChangeEvent
from k3prov.facts.cluster_record import Maintenance
from k3prov.facts.deployed import Deployed
from k3prov.facts.launch_times import LaunchLog
from k3prov.facts.recording import Unavailable
from k3prov.inventory.model import Inventory
from k3prov.inventory.settings import Options
from k3prov.ops.deploy import events, requests, rollback, routers, sequence
from k3prov.ops.deploy.batches import Batch
from k3prov.ops.deploy.drain import DrainResult
from k3prov.ops.deploy.failure import Failure, host_refused, no_other_engine, step_failed
from k3prov.ops.deploy.guard import GuardProgress, Then
from k3prov.ops.deploy.lock import LEASE_S, LockHolder, holders, live_holder
from k3prov.ops.deploy.model import Rollout
from k3prov.ops.deploy.monitor import LaunchMonitor

# `present` is apply's and `absent` is down's. `capacity` makes `trial` launches, and then a `restore`.
Goal = Literal["present", "absent", "restart", "rollback", "trial", "restore", "drain"]
_COMMANDS = {"present": "apply", "absent": "down", "trial": "capacity", "restore": "capacity"}
_WITHOUT_LOCK = ("restore_pins", "stop_watchdog", "remove", "log")
_ALSO_AFTER_A_FAILURE = ("restore_pins", "log", "read_revisions", "renew", "unlock")


@dataclass
class RolloutState:
    """A failed step does not fail its task, which would leave the hosts locked. It is recorded here."""

    holder: LockHolder  # this run
    goal: Goal = "present"
    rollout: Rollout = field(default_factory=lambda: Rollout({}))
    hosts: dict[str, Deployed] = field(default_factory=dict)  # the reachable ones, before the rollout
    options: Options = field(default_factory=Options)
    timeout: int = 0  # of a launch
    spares: tuple[str, ...] = ()
    dry_run: bool = False
    unstaged: bool = False  # an image or the weights must be staged first
    caches_due: bool = False  # compile caches are to be copied first
    fills_spares: bool = False  # with the compile caches, after the last batch
    old_pins: dict[str, str] = field(default_factory=dict)  # to write back if the launch is refused
    maintenance: Maintenance = field(default_factory=Maintenance)
    command: str = "apply"

    # These three outlast a rollout, since `capacity` makes several.
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    snapshots: dict[str, rollback.HostSnapshot | Unavailable] = field(default_factory=dict)
    failed_spares: dict[str, str] = field(default_factory=dict)  # why each is left out

    progress: Literal["new", "running", "reading revisions", "done"] = "new"
    batch: Batch | None = None  # the current one, which may be the rollback's
    batch_number: int | None = None  # of the rollout's last batch that began
    last_step: str = ""  # that ran on a host
    monitor: LaunchMonitor | None = None
    started_at: float = field(default_factory=time.time)  # reset when the engines start
    answers: dict[str, str] = field(default_factory=dict)  # by host, to the test prompt
    launch_logs: dict[str, LaunchLog | None] = field(default_factory=dict)  # by host whose engine it started
    drained: dict[str, DrainResult] = field(default_factory=dict)
    guard: GuardProgress = field(default_factory=GuardProgress)  # of the current batch
    failures: dict[str, Failure] = field(default_factory=dict)  # by host; cleared when a rollback starts
    undo: Rollout | None = None  # the rollback of the failed batch
    undo_causes: tuple[Failure, ...] = ()
    undo_refusal: str | None = None  # why no rollback is possible

    def for_next_rollout(self, goal: Goal, inventory: Inventory, dry_run: bool) -> "RolloutState":
        """The state for this run's next rollout. initial_state.py fills in the rest."""
        options, timeout = inventory.options, inventory.settings.ready_timeout
        state = RolloutState(self.holder, goal, options=options, timeout=timeout, dry_run=dry_run)
        state.snapshots = {host: self.snapshots[host] for host in inventory.hosts if host in self.snapshots}
        state.failed_spares, state.run_id = self.failed_spares, self.run_id
        state.command = _COMMANDS.get(goal, goal)
        return state

    @property
    def idle(self) -> bool:
        """No host will be changed: nothing differs, or this is a dry run."""
        stages = self.unstaged or self.caches_due
        return self.dry_run or not (self.rollout.batches or self.rollout.record_changes or stages)

    @property
    def is_for_capacity(self) -> bool:
        """`capacity` asks for consent and reports by itself."""
        return self.goal in ("trial", "restore")

    @property
    def needs_consent(self) -> bool:
        if self.goal == "absent" and (self.dry_run or not self.options.confirm):
            return False
        interrupts = bool(self.rollout.interrupts or self.rollout.cut_off)
        return self.needs_outage or (interrupts and not (self.options.yes or self.is_for_capacity))

    @property
    def needs_outage(self) -> bool:
        """A script's --yes expects a rolling change, and does not cover the last engine of several."""
        is_rolling = self.goal in ("present", "restart", "rollback")
        return is_rolling and bool(self.rollout.last_engines) and not self.options.allow_outage

    @property
    def locked_by(self) -> LockHolder | None:
        """Another run that is changing the hosts, and that this one may not displace."""
        holder = live_holder(self.hosts.values())
        return holder if holder and holder.token != self.holder.token and not self.options.take_over else None

    @property
    def errors(self) -> list[Failure]:
        return [self.failures[host] for host in sorted(self.failures)]

    @property
    def should_undo(self) -> bool:
        """Not once the batch has served, and only saving it failed: some of its hosts may have saved it."""
        wanted = self.goal == "present" and not self.options.no_rollback and self.batch_number is not None
        owned = all(failure.owns_hosts for failure in self.errors)
        launches = self.batch is not None and not self.batch.only_stops
        return (
            wanted and owned and launches and bool(self.failures) and self.last_step not in ("guard", "save")
        )

    @property
    def readable(self) -> dict[str, rollback.HostSnapshot]:
        return {host: read for host, read in self.snapshots.items() if not isinstance(read, Unavailable)}

    @property
    def unreadable(self) -> dict[str, str]:
        return {host: read.reason for host, read in self.snapshots.items() if isinstance(read, Unavailable)}

    @property
    def max_iterations(self) -> int:
        """The most calls of `next_steps` that return steps: lock, each batch, read the revisions, finish."""
        return 1 if self.goal == "absent" else len(self.rollout.batches) + 3

    def next_steps(self) -> list[sequence.Step]:
        """The steps up to the next decision. Call it `max_iterations` times, and run them in between."""
        unlock = sequence.step("unlock", "Unlock the hosts", self.hosts if self.goal != "trial" else ())
        number = 0 if self.batch_number is None else self.batch_number + 1
        if self.progress == "done" or self.dry_run:
            return []
        if self.goal == "absent":
            self.progress, self.batch = "done", next(iter(self.rollout.batches), None)
            return list(sequence.down_steps(self.rollout))
        if self.progress == "new":
            self.progress = "running"
            return list(sequence.lock_steps(self.rollout, tuple(self.hosts)))
        if not self.failures and number < len(self.rollout.batches):
            self.select_batch(number)
            self.guard = GuardProgress()
            mark = sequence.mark_step(self.rollout) if self.goal == "drain" else []
            return list(sequence.batch_steps(self.rollout.batches[number], mark))
        if self.progress == "running" and self.should_undo:
            self.progress = "reading revisions"
            return sequence.step("read_revisions", "Read the saved revisions", self.hosts)
        undo = self.plan_undo() if self.progress == "reading revisions" else None
        self.progress = "done"
        if undo is None:
            spares = self.spares if self.fills_spares and not self.failures else ()
            return [*unlock, *sequence.step("caches", "Copy the compile caches to the spares", spares)]
        steps = (step for batch in undo.batches for step in sequence.batch_steps(batch))
        return [*sequence.begin_rollback_step(undo, self.readable), *steps, *unlock]

    def select_batch(self, number: int) -> None:
        self.batch = (self.undo or self.rollout).batches[number]
        self.batch_number = self.batch_number if self.undo else number

    def plan_undo(self) -> Rollout | None:
        """Computes the rollback of the current batch, and makes its one batch the current one."""
        try:
            self.undo = rollback.roll_back_batch(self.readable, self._current, self.timeout, self.maintenance)
        except rollback.RefusedError as error:
            self.undo_refusal = str(error)
        if self.undo:
            self.undo_causes, self.failures = tuple(self.errors), {}
            self.batch, self.guard = next(iter(self.undo.batches), None), GuardProgress()
        return self.undo

    def monitor_of(self, phase: str, now: float) -> LaunchMonitor:
        if self.monitor is None or self.monitor.done:
            (watched,) = (one for one in self._current.phases if one.name == phase)
            self.monitor = LaunchMonitor(watched, now)
        return self.monitor

    def end_wait(self, error: str) -> None:
        """A wait that ended with no result, by an exception or a task's timeout, is a failure too."""
        monitor, self.monitor = self.monitor, None
        if not (self.failures or (monitor and monitor.ready)):
            headline = f"The wait for {self._current.title} ended early: {error.rstrip('.')}."
            self.failures["wait"] = Failure(headline, headline)

    @property
    def _current(self) -> Batch:
        if self.batch is None:
            raise ValueError("this step belongs to a batch, and none has begun")
        return self.batch

    def skips(self, step: str, host: str) -> bool:
        left_out = host in self.failed_spares and step != "unlock"
        if step == "drain" and host in self.guard.drained:
            return True
        # One host that `down` cannot clear does not keep it from the others.
        goes_on = self.goal == "absent" and step in _WITHOUT_LOCK and not self.guard.timed_out
        return left_out or (bool(self.failures) and step not in _ALSO_AFTER_A_FAILURE and not goes_on)

    def request(self, step: str, host: str, phase: str | None = None) -> requests.ServiceRequest:
        """The arguments of the module `services`."""
        unlocked = step in _WITHOUT_LOCK or self.goal == "absent"
        lock = {} if unlocked else {"lock": asdict(self.holder), "lease": LEASE_S}
        return self._request(step, host, phase or "") | lock

    def _request(self, step: str, host: str, phase: str) -> requests.ServiceRequest:
        rollout = self.undo or self.rollout
        match step:
            case "lock":
                stale = [holder.token for holder in holders(self.hosts.values()) if holder.has_exited]
                return requests.lock(rollout, host) | {
                    "take_over": self.options.take_over,
                    "stale_locks": stale,
                    "expect_record": self.hosts[host].state_files.get(cluster_record.NAME, ""),
                    "event": self._event(ended=False),
                }
            case "renew":
                return {}
            case "unlock":
                return {"unlock": True, "event": self._event(ended=True)}
            case "log":
                return {"event": self._event(ended=phase != "start")}
            case "mark":
                return requests.mark(rollout)
            case "stop":
                return requests.stop(self._current.diffs[host])
            case "begin_rollback":
                return requests.begin_rollback(rollout, host)
            case "restore_pins":
                return {"write": self.old_pins}
            case "stop_watchdog":
                return {"stop": [paths.unit(paths.WATCHDOG)]}
            case "remove":
                return requests.remove(rollout.diffs[host])
            case "begin":
                return requests.begin(rollout, self._current, host)
            case "write":
                return requests.write(rollout, self._current, host)
            case "start":
                return requests.start(self._current, host, phase)
            case "save":
                return requests.save(rollout, self._current, host)
        raise ValueError(f"{step} is not a step of the module `services`")

    def _event(self, ended: bool) -> dict[str, Any]:
        failure = next(iter(self.undo_causes or self.errors), None)
        result = (ROLLED_BACK if self.undo and not self.failures else FAILED) if failure else DONE
        revision, returns_to = self.rollout.revision, max(self.rollout.rollback_to.values(), default=None)
        event = ChangeEvent(
            id=self.run_id,
            command=events.command_line(self.command, self.options),
            who=self.holder.who,
            result=result if ended else STARTED,
            message=self.options.message or self.options.reason,
            changes=() if self.is_for_capacity else events.changes_of(self.rollout, self.hosts),
            revision=revision.serial if revision else returns_to,
            error=failure.summary if failure else None,
            pid=self.holder.pid,
        )
        return asdict(event)

    def guard_request(self, host: str) -> dict[str, Any]:
        """The arguments of the module `workers`, for the steps `guard` and `recheck`."""
        router, state = self._current.routing[host], self.hosts[host].state
        common = {"model": state.model if state else "", "secrets": paths.SECRETS}
        pools = [asdict(check) | common for check in self._current.guard.checks[host]]
        return {"address": router.address, "port": router.port, "mode": router.mode, "pools": pools}

    def record_guard(self, step: str, host: str, result: Mapping[str, Any], waited: float) -> Then:
        """Takes one answer of a router, and says what the step does next."""
        if "error" in result:
            return "wait" if self.record(step, host, result) else "go on"
        self.last_step = step
        then = self.guard.update(step, host, result["pools"], self.options.allow_outage)
        if then == "wait" and waited >= self.timeout:
            self.guard.timed_out = True
            self.failures[host] = no_other_engine(self._current.title, self.timeout)
        return then

    def router_request(self, step: str, host: str) -> dict[str, Any]:
        """The arguments of the module `workers`, for the steps `deregister` and `register`."""
        router = self._current.routing[host]
        request = {"address": router.address, "port": router.port, "mode": router.mode}
        if step == "register":
            return request | {"join": list(router.join)}
        # This step cannot renew the lock.
        seconds = min(self.options.drain_timeout, LEASE_S // 2) if self._current.drains else 0
        return request | {"leave": list(router.leave), "arrival_timeout": seconds}

    def holds_cache_for_decode(self, host: str) -> bool:
        """Whether the host's engine does prefill, whose finished requests decode has still to fetch."""
        state = self.hosts[host].state
        files = (self.hosts[router].files for router in self._current.routing)
        return state is not None and any(state.address in routers.prefill_addresses(f) for f in files)

    def needs_launch_log(self, step: str, host: str) -> bool:
        """When a batch is saved, all its ranks have logged their timings. The wait may have ended sooner."""
        is_applied = step == "save" and self.goal == "present" and not self.undo
        return is_applied and "vllm" in self._current.diffs[host].start

    def secrets_to_send(self, host: str) -> tuple[str, ...]:
        """The paths, for the step `write`. In a rollback the host restores them from its own copy."""
        return () if host in (self.undo or self.rollout).rollback_to else self._current.diffs[host].secrets

    def record(self, step: str, host: str, result: Mapping[str, Any]) -> Failure | None:
        """Takes the result of one step on one host. Returns the failure, if it stops the rollout."""
        if step in ("unlock", "log"):
            return None  # a failure is ignored: the lease expires, and the history is on other hosts too
        if self.goal == "absent" and step not in _WITHOUT_LOCK:
            return None  # a router that is broken must not keep an engine from being removed
        self.last_step = step
        if "refused" in result:
            self.failures[host] = host_refused(host, result["refused"])
        elif "error" not in result:
            return None
        elif self._may_fail(step, host):
            self.failed_spares[host] = step_failed(host, result["error"]).headline
            return None
        else:
            self.failures[host] = step_failed(host, result["error"])
        return self.failures[host]

    def _may_fail(self, step: str, host: str) -> bool:
        """A broken host is often drained or moved to the spares, and must not hold up the others."""
        has_work = any(host in batch.diffs for batch in self.rollout.batches)
        if host in self.maintenance.drained and not has_work and step in ("lock", "mark"):
            return True
        return host in self.spares and step not in (*_WITHOUT_LOCK, "register", "deregister")

    def record_interrupted(self, step: str, host: str, reason: str) -> Failure | None:
        """Takes a step that ended with no result, by an exception or a task's timeout."""
        if step == "read_revisions":
            self.snapshots[host] = Unavailable(reason)
            return None
        return self.record(step, host, {"error": reason})
