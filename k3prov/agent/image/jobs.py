"""Pulls and loads as transient systemd units, which outlive the connection that started them."""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..bundle import program
from ..process import LOW_PRIORITY, environment, start_unit, stop_unit, unit_state, which
from .runtime import is_insecure, stored_login, write_login
from .spread.spec import incoming_name

if TYPE_CHECKING:
    from . import fetch  # noqa: F401  (makes Ansible ship it)
    from .spread import job  # noqa: F401

# In memory, so that a login never reaches a disk.
FOLDER = Path("/run/k3stage-image")
_PROXIES = ("http_proxy", "https_proxy", "no_proxy")


def _unit(name: str) -> str:
    return f"k3stage-image-{name}.service"


def is_running(name: str) -> bool:
    return unit_state(_unit(name)) in ("activating", "active", "deactivating")


def is_working(name: str) -> bool:
    """A job that has its result may run on, to serve other hosts."""
    return is_running(name) and _state(name)["state"] == "running"


def is_serving() -> bool:
    """Whether a job of any run is open to other hosts."""
    return any(is_running(marker.parent.name) for marker in FOLDER.glob("*/spread"))


def start(options: dict[str, Any]) -> dict[str, Any]:
    """Start a job, unless one of this name is still working, and return its state."""
    folder = FOLDER / options["name"]
    private = folder / "private"
    FOLDER.mkdir(mode=0o700, exist_ok=True)
    with open(FOLDER / "lock", "w", encoding="utf-8") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if is_working(options["name"]):
            return poll(options)
        # What is left of an earlier run holds the name or the port.
        for marker in FOLDER.glob("*/spread") if options["spread"] else ():
            if not is_working(marker.parent.name):
                stop_unit(_unit(marker.parent.name))
                marker.unlink()
        stop_unit(_unit(options["name"]))
        shutil.rmtree(folder, ignore_errors=True)
        private.mkdir(parents=True)
        try:
            _write_job(private, options)
            argv = [sys.executable, "-I", str(private / "fetch.py"), str(folder)]
            properties = _properties(private, options)
            start_unit(_unit(options["name"]), f"image {options['argv'][1]}", argv, properties)
        except BaseException:
            shutil.rmtree(folder)
            raise
    return poll(options)


def _properties(private: Path, options: dict[str, Any]) -> list[str]:
    properties = [*LOW_PRIORITY, f"ExecStopPost=/bin/rm -rf {private}"]
    if spread := options["spread"]:
        properties.append(f"RuntimeMaxSec={options['timeout']}")
        incoming = incoming_name(spread["access"]["port"], options["name"])
        properties.append(
            f'ExecStopPost=-/bin/sh -c "{which(options["runtime"])} rmi {incoming} >/dev/null 2>&1"'
        )
    return properties


def _write_job(private: Path, options: dict[str, Any]) -> None:
    registry, login = options["registry"], options["login"]
    env = {name: value for name, value in os.environ.items() if name.lower() in _PROXIES}
    env |= {"PATH": environment()["PATH"], "HOME": "/root"}
    if registry and login:
        env |= write_login(private, registry, login)
    order = {"argv": options["argv"], "layers": options["layers"], "env": env, "names": options.get("names")}
    if options["spread"]:
        (private.parent / "spread").touch()
        order |= {key: options[key] for key in ("spread", "secret", "registry")}
    if options["spread"] and registry:
        order["login"] = login or stored_login(options["runtime"], registry)
        order["insecure"] = is_insecure(options["runtime"], registry)
    (private / "job.json").write_text(json.dumps(order))
    entry = "image.spread.job" if options["spread"] else "image.fetch"
    (private / "fetch.py").write_text(program(entry), encoding="utf-8")


def poll(options: dict[str, Any]) -> dict[str, Any]:
    """The job's state after `wait` seconds, or sooner if it ends."""
    name, end = options["name"], time.monotonic() + options["wait"]
    while _state(name)["state"] == "running" and time.monotonic() < end:
        time.sleep(0.1)
    # In this order, since a job writes its last state before it ends.
    running, state = is_running(name), _state(name)
    if running or state["state"] != "running":
        return state
    return {"state": "failed", "said": "it was stopped, or the host restarted"}


def _state(name: str) -> dict[str, Any]:
    try:
        return dict(json.loads((FOLDER / name / "state.json").read_text()))
    except FileNotFoundError:
        return {"state": "running"}
