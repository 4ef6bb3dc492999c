"""Runs each job of the proxy watchdog in a thread of its own, so that one that waits holds up no other."""

from __future__ import annotations

import json
import sys
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from .. import haproxy
from ..files import write_atomic
from ..process import CommandError
from ..restart_log import RESTARTED, log_restart
from ..watchdog.system import log, notify
from . import proxies
from .config import ProxyConfig
from .rotation import Rotation
from .usage import Usage

_PAUSE_S = 0.5


def main(config: ProxyConfig) -> None:
    health = {
        name: proxies.ProxyHealth(partial(_restart, config, name) if config.restarts else None)
        for name in config.proxies
    }
    jobs: list[Callable[[], None]] = [
        partial(_ask, health[name], url) for name, url in config.proxies.items()
    ]
    if config.proxies.keys() - {"gateway"}:
        jobs.append(partial(_rotate, Rotation(config, time.monotonic, log)))
    if config.usage:
        usage = Usage(Path(config.usage))
        jobs += [usage.follow, usage.save]
    if config.down_file:
        jobs.append(partial(_tell_keepalived, Path(config.down_file), list(health.values())))
    threads = [threading.Thread(target=_repeat, args=(job,), daemon=True) for job in jobs]
    for thread in threads:
        thread.start()
    # After an error that no job expects, systemd starts this again.
    while all(thread.is_alive() for thread in threads):
        notify("READY=1\nWATCHDOG=1")
        time.sleep(1)
    sys.exit(1)


def _repeat(job: Callable[[], None]) -> None:
    last_error = ""
    while True:
        try:
            job()
        except (OSError, CommandError) as error:
            if str(error) != last_error:
                log(last_error := str(error))
        time.sleep(_PAUSE_S)


def _ask(health: proxies.ProxyHealth, url: str) -> None:
    health.record(proxies.ask(url))
    time.sleep(_PAUSE_S)


def _restart(config: ProxyConfig, name: str) -> None:
    log(f"the {name} is frozen, and is restarted")
    proxies.restart(config.runtime, name)
    log_restart(uuid.uuid4().hex, name, None, RESTARTED, "it was frozen")


def _rotate(rotation: Rotation) -> None:
    with suppress(*haproxy.NOT_RUNNING):
        rotation.step()


def _tell_keepalived(path: Path, health: list[proxies.ProxyHealth]) -> None:
    """The address stays where it is while this watchdog starts."""
    if all(proxy.is_known for proxy in health):
        text = f"{int(any(proxy.is_down for proxy in health))}\n"
        if not path.exists() or path.read_text() != text:
            write_atomic(path, text, sync=False, sole_writer=True)


def _read_config(path: Path) -> ProxyConfig:
    try:
        return ProxyConfig(**json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        sys.exit(f"{path} is damaged. `k3prov apply` writes it again, and restarts only this watchdog.")


if __name__ == "__main__":
    main(_read_config(Path(sys.argv[1])))
