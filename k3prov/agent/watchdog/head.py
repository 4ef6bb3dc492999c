"""The head's watchdog, which alone decides that the engine restarts."""

from __future__ import annotations

import uuid

from .. import restart_log
from .base import Watchdog
from .status import FAILED, GAVE_UP, LOADING, RESTARTING, SERVING, STOPPED_STATES, Status

STEADY_S = 600
MAX_PAUSE_S = 600
_LOGGED = {RESTARTING: restart_log.RESTARTING, GAVE_UP: restart_log.GAVE_UP, SERVING: restart_log.RECOVERED}


class HeadWatchdog(Watchdog):
    def step(self, peers: dict[str, Status | None], now: float) -> None:
        # A host that runs another launch no longer belongs to this engine.
        peers = {name: p if p and p.launch == self.config.launch else None for name, p in peers.items()}
        # A head that has lost its status learns this from its followers.
        if not self.status.served and any(p and p.served == self.config.launch for p in peers.values()):
            self.status.served = self.config.launch
        if self.status.state not in STOPPED_STATES:
            self._check(peers, now)
        if self.status.state in STOPPED_STATES:
            self.keep_stopped(now)
        if self.status.state == GAVE_UP:
            self._retry_after_reboot(peers, now)
        elif self.status.state == RESTARTING:
            self._start_when_ready(peers, now)

    def enter(self, state: str, now: float) -> None:
        """Only the head logs a restart, so an engine has one entry for it, whatever its size."""
        if state != self.status.state and state in _LOGGED and self.status.round:
            self.system.log_restart(self.status.round, _LOGGED[state], self.status.reason)
        super().enter(state, now)

    def fail(self, reason: str, now: float) -> None:
        status = self.status
        status.reason, status.round, status.boots = reason, uuid.uuid4().hex, {self.config.host: status.boot}
        self.enter_stopped(GAVE_UP if status.streak >= self.config.restarts else RESTARTING, now)

    def _check(self, peers: dict[str, Status | None], now: float) -> None:
        """Look for faults. A silent watchdog is not one: the test prompt shows whether its rank works."""
        status = self.status
        self.check_rank(peers, now)
        faults = [f"{name}: {peer.fault}" for name, peer in peers.items() if peer and self._has_failed(peer)]
        faults += [f"{self.config.host}: {status.fault}"] if status.fault else []
        silent = [name for name, peer in peers.items() if peer is None]
        warning = f"no status from {', '.join(silent)} on port {self.config.port}" if silent else ""
        if faults and self.has_served:
            self.fail("; ".join(filter(None, [*faults[:3], warning])), now)
            return
        if faults and status.state != FAILED:
            status.reason = "; ".join(faults[:3])
            self.enter(FAILED, now)
        elif not faults and status.state == FAILED:
            self.enter(LOADING, now)
        status.waiting = warning or (self.health.warning if self.health else "")
        if status.state == SERVING and now - self.entered >= STEADY_S:
            status.streak = 0

    def _has_failed(self, peer: Status) -> bool:
        """A follower that has not seen the head's start yet still shows the last failure."""
        about_to_start = peer.state == RESTARTING and bool(peer.round) and peer.round == self.status.round
        return bool(peer.fault) and not about_to_start

    def _start_when_ready(self, peers: dict[str, Status | None], now: float) -> None:
        """Start only when every rank is down, so that no new one meets an old one. Waiting is not a retry."""
        status = self.status
        waits = [f"{self.config.host}: {status.waiting}"] if not status.ready else []
        for name, peer in peers.items():
            if peer is None:
                waits.append(f"{name}: no status from this launch's watchdog on port {self.config.port}")
            elif peer.round != status.round or not peer.ready:
                waits.append(f"{name}: {peer.waiting or 'its rank is stopping'}")
        pause = min(self.config.backoff * 2 ** min(status.streak, 20), MAX_PAUSE_S)
        if now - self.entered < pause:
            waits.append(f"a pause of {pause:.0f} s")
        status.waiting = "; ".join(waits[:3])
        if not waits:
            self.start(now)
            status.restarts += 1
            status.streak += 1

    def _retry_after_reboot(self, peers: dict[str, Status | None], now: float) -> None:
        """Reset the retries after a reboot, which is the usual cure for a faulty GPU."""
        status = self.status
        boots = {self.config.host: status.boot, **{name: peer.boot for name, peer in peers.items() if peer}}
        rebooted = (status.boots.setdefault(name, boot) != boot for name, boot in boots.items())
        if self.config.restarts and any(rebooted):
            status.streak = 0
        if status.streak < self.config.restarts:
            self.enter(RESTARTING, now)
