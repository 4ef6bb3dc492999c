"""The watchdog's loop."""

from __future__ import annotations

import sys
import time
from contextlib import suppress
from pathlib import Path

from ..files import write_atomic
from ..process import CommandError
from . import fabric
from .base import Probes, Watchdog
from .config import FILE, Config, parse_config
from .engine import EngineClient
from .follower import FollowerWatchdog
from .head import HeadWatchdog
from .health import Health
from .peers import StatusServer, read_peers
from .status import LOADING, RESTARTING, SERVING, STATES, Status, parse_status
from .system import HostSystem, log, notify

_FAST_POLL_S = 1
_SLOW_POLL_S = 2


def main(folder: Path) -> None:
    config = _read_config(folder / FILE)
    watchdog, server = _resume(config), None
    last_message = ""
    while True:
        # Saved before it is served, so that no peer acts on what a crash would make this one forget.
        text, state = watchdog.status.dumps(), watchdog.status.state
        problems = []
        try:
            save_status(Path(config.note), text)
        except OSError as error:
            problems.append(f"{config.note} cannot be written: {error.strerror}")
        try:
            if len(config.members) > 1:
                server = server or StatusServer(config.addresses[config.host], config.port)
                server.text = text
        except OSError as error:
            problems.append(f"Port {config.port} cannot be opened: {error.strerror}")
        notify(f"READY=1\nWATCHDOG=1\nSTATUS={watchdog.status.state} {watchdog.status.waiting}")
        try:
            watchdog.step(read_peers(config), time.monotonic())
        except CommandError as error:
            problems.append(str(error))
        message = "; ".join(problems) or watchdog.status.waiting
        if message and message != last_message:
            log(message)
        last_message = message
        if watchdog.status.state == state:
            time.sleep(_FAST_POLL_S if watchdog.status.state in (LOADING, RESTARTING) else _SLOW_POLL_S)


def _read_config(path: Path) -> Config:
    try:
        return parse_config(path.read_text("utf-8"))
    except (ValueError, LookupError, TypeError):
        sys.exit(f"{path} is damaged. `k3prov apply` writes it again, and restarts only the watchdog.")


def load_status(path: Path) -> Status | None:
    """None if there is no file, and an empty status if it is damaged."""
    try:
        status = parse_status(path.read_bytes())
    except FileNotFoundError:
        return None
    except OSError:
        status = None
    if status and status.boot and status.state in STATES:
        return status
    log(f"{path} is damaged, and is written again. The count of restarts begins at 0.")
    return Status()


def save_status(path: Path, text: str) -> None:
    """It compares with the file, so one that is damaged or deleted is restored within a poll."""
    with suppress(OSError):
        if path.read_bytes() == text.encode():
            return
    write_atomic(path, text, sole_writer=True)


def _resume(config: Config) -> Watchdog:
    system = HostSystem(config)

    def health(status: Status) -> Health | None:
        if config.server is None:
            return None
        engine = EngineClient(config, config.server, system.secrets().get("VLLM_API_KEY"))
        sane = status.sane == config.launch
        return Health(config, engine, system.redact, answered=status.state == SERVING, sane=sane)

    saved = load_status(Path(config.note))
    role = HeadWatchdog if config.host == config.head else FollowerWatchdog
    return role(config, Probes(system, health, lambda: fabric.not_ready(config)), saved, time.monotonic())
