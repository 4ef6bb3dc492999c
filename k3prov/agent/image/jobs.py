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
from ..process import environment, start_unit, unit_state
from .runtime import login_key

if TYPE_CHECKING:
    from . import fetch  # noqa: F401  (makes Ansible ship it)

# In memory, so that a login never reaches a disk.
FOLDER = Path("/run/k3stage-image")
_PROXIES = ("http_proxy", "https_proxy", "no_proxy")


def _unit(name: str) -> str:
    return f"k3stage-image-{name}.service"


def is_running(name: str) -> bool:
    return unit_state(_unit(name)) in ("activating", "active", "deactivating")


def start(options: dict[str, Any]) -> dict[str, Any]:
    """Start a job, unless one of this name is still running, and return its state."""
    folder = FOLDER / options["name"]
    private = folder / "private"
    FOLDER.mkdir(mode=0o700, exist_ok=True)
    with open(FOLDER / "lock", "w", encoding="utf-8") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if is_running(options["name"]):
            return poll(options)
        shutil.rmtree(folder, ignore_errors=True)
        private.mkdir(parents=True)
        try:
            _write_job(private, options)
            argv = [sys.executable, "-I", str(private / "fetch.py"), str(folder)]
            cleanup = f"ExecStopPost=/bin/rm -rf {private}"
            start_unit(_unit(options["name"]), f"image {options['argv'][1]}", argv, [cleanup])
        except BaseException:
            shutil.rmtree(folder)
            raise
    return poll(options)


def _write_job(private: Path, options: dict[str, Any]) -> None:
    registry, login = options["registry"], options["login"]
    env = {name: value for name, value in os.environ.items() if name.lower() in _PROXIES}
    env |= {"PATH": environment()["PATH"], "HOME": "/root"}
    if registry and login:
        (private / "config.json").write_text(json.dumps({"auths": {login_key(registry): {"auth": login}}}))
        env |= {"DOCKER_CONFIG": str(private), "REGISTRY_AUTH_FILE": str(private / "config.json")}
    job = {"argv": options["argv"], "layers": options["layers"], "env": env, "names": options.get("names")}
    (private / "job.json").write_text(json.dumps(job))
    (private / "fetch.py").write_text(program("image.fetch"), encoding="utf-8")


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
