"""What the head's and the followers' watchdogs share: check the local rank, stop it, and start it again."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass

from .config import Config
from .health import Health
from .status import FAILED, LOADING, RESTARTING, SERVING, STOPPED_STATES, Status
from .system import HostSystem, UnitsState, log


@dataclass(frozen=True)
class Probes:
    system: HostSystem
    health: Callable[[Status], Health | None]  # for a new run; None on a headless rank
    not_ready: Callable[[], str]  # why the fabric is not ready


class Watchdog:
    def __init__(self, config: Config, probes: Probes, status: Status | None, now: float) -> None:
        """Resume from the status that this host's last watchdog saved. An empty one was damaged."""
        self.config, self.probes, self.system = config, probes, probes.system
        rank = self.system.rank()
        self.status = status if status and status.launch else self._rebuilt_status(rank, damaged=bool(status))
        self.entered = now  # when the present state began
        self.health: Health | None = None
        self._seen_peers: set[str] = set()
        before = self.status
        rebooted = before.boot != self.system.boot
        same_run = not rebooted and rank.invocation == before.invocation and not rank.starting
        is_new_launch = before.launch != config.launch or (not rebooted and rank.starting)
        if same_run and not rank.exit:
            # The launch's name may change where no unit does, as when a host gets another name.
            before.served, before.sane = (
                config.launch if name == before.launch else name for name in (before.served, before.sane)
            )
        elif is_new_launch or _started_by_others(rank, before):
            self.status = Status(served=before.served, sane=before.sane, logs=before.logs, since=time.time())
        self.status.launch, self.status.members = config.launch, list(config.addresses.values())
        self.status.boot, self.status.since = self.system.boot, self.status.since or time.time()
        if rebooted and (rank.starting or not rank.invocation):
            self._after_boot(now)

    @property
    def has_served(self) -> bool:
        return self.status.served == self.config.launch

    def step(self, peers: dict[str, Status | None], now: float) -> None:
        """Act once on the local rank's state and the peers' statuses."""
        raise NotImplementedError

    def enter(self, state: str, now: float) -> None:
        if state != self.status.state:
            self.status.state, self.status.since, self.entered = state, time.time(), now
            self.status.ready, self.status.waiting = False, ""
            log(f"{state}: {self.status.reason}" if state in (*STOPPED_STATES, FAILED) else state)
        if state == SERVING:
            self.status.served = self.config.launch

    def check_rank(self, peers: dict[str, Status | None], now: float) -> None:
        """Record any fault of this host's rank, which should be running."""
        status, rank = self.status, self.system.rank()
        if not rank.starting:
            status.invocation = status.invocation or rank.invocation
        if rank.exit:
            status.fault = rank.exit
            return
        if _started_by_others(rank, status):
            status.fault = "its rank was restarted alone"
            return
        self._seen_peers.update(name for name, peer in peers.items() if peer)
        self.health = self.health or self.probes.health(status)
        status.fault = ""
        if self.health:
            status.fault = self.health.fault(now, peer_lost=any(not peers[name] for name in self._seen_peers))
            status.sane = self.config.launch if self.health.sane else status.sane
            if self.health.answered:
                self.enter(SERVING, now)
            elif self.has_served and now - self.entered > self.config.ready_timeout:
                status.fault = f"the engine did not load in {self.config.ready_timeout:.0f} s"

    def enter_stopped(self, state: str, now: float) -> None:
        """Save the log before the stop adds its own errors to it."""
        if self.status.state not in STOPPED_STATES:
            self.status.logs = self.system.save_logs(self.status.invocation) or self.status.logs
        self.health = None
        self.enter(state, now)

    def keep_stopped(self, now: float) -> None:
        """Keep the rank stopped, and record whether it could start."""
        status, rank = self.status, self.system.rank()
        status.invocation = rank.invocation
        if not rank.stopped:
            self.system.stop()
            status.ready, status.waiting = False, "its rank is stopping"
        elif status.state == RESTARTING and not status.ready:
            # A link that stays down may not be fatal, and the launch's own error says more than silence.
            not_ready = self.probes.not_ready() if now - self.entered < self.config.ready_timeout else ""
            status.ready, status.waiting = not not_ready, not_ready
        else:
            status.waiting = ""

    def start(self, now: float) -> None:
        self.system.start()
        self.status.fault = self.status.invocation = ""
        self.enter(LOADING, now)

    def fail(self, reason: str, now: float) -> None:
        """Act on a failure of a launch that has served."""
        raise NotImplementedError

    def _rebuilt_status(self, rank: UnitsState, damaged: bool) -> Status:
        """For a host whose saved status is missing or damaged, from what else the host knows."""
        changing = self.system.is_changing()
        if changing and not damaged:
            return Status(boot=self.system.boot)  # the host's first launch
        # A command finishes a change only once it has served, and only at boot is the rank queued.
        return Status(
            launch=self.config.launch,
            served="" if changing else self.config.launch,
            boot="" if rank.starting else self.system.boot,
            invocation=rank.invocation,
        )

    def _after_boot(self, now: float) -> None:
        """systemd has queued the rank behind this unit. Alone, it might connect to a head of another run."""
        self.system.stop()
        status = self.status
        status.fault, status.ready = "the host rebooted", False
        if not self.has_served:
            status.reason = f"{self.config.host}: the host rebooted before the launch had served"
            self.enter(FAILED, now)
        elif status.state not in STOPPED_STATES:
            self.fail(f"{self.config.host}: {status.fault}", now)


def _started_by_others(rank: UnitsState, status: Status) -> bool:
    """Whether somebody else has started the rank."""
    return not rank.starting and rank.invocation not in ("", status.invocation)
