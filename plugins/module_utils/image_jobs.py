"""Pulls and loads as transient systemd units, which outlive the connection that started them."""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import sys
import time
from pathlib import Path
from typing import Any

from .container_engine import PATH, call, login_key

# In memory, so that a login never reaches a disk.
FOLDER = Path("/run/k3stage-image")
_PROXIES = ("http_proxy", "https_proxy", "no_proxy")


def _unit(name: str) -> str:
    return f"k3stage-image-{name}.service"


def is_running(name: str) -> bool:
    state = call("systemctl", "show", "--property=ActiveState", "--value", _unit(name)).strip()
    return state not in ("inactive", "failed")


def start(request: dict[str, Any], registry: str | None, login: str | None) -> None:
    """Leaves alone a job of this name that still runs."""
    folder = FOLDER / request["name"]
    private = folder / "private"
    FOLDER.mkdir(mode=0o700, exist_ok=True)
    with open(FOLDER / "lock", "w", encoding="utf-8") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if is_running(request["name"]):
            return
        shutil.rmtree(folder, ignore_errors=True)
        private.mkdir(parents=True)
        try:
            _write_order(private, request, registry, login)
            call(
                *("systemd-run", "--quiet", "--collect", f"--unit={_unit(request['name'])}"),
                f"--description=k3prov: image {request['argv'][1]}",
                f"--property=ExecStopPost=/bin/rm -rf {private}",
                *(sys.executable, "-I", str(private / "fetch.py"), str(folder)),
            )
        except BaseException:
            shutil.rmtree(folder)
            raise


def _write_order(private: Path, request: dict[str, Any], registry: str | None, login: str | None) -> None:
    env = {name: value for name, value in os.environ.items() if name.lower() in _PROXIES}
    env |= {"PATH": PATH, "HOME": "/root"}
    if registry and login:
        (private / "config.json").write_text(json.dumps({"auths": {login_key(registry): {"auth": login}}}))
        env |= {"DOCKER_CONFIG": str(private), "REGISTRY_AUTH_FILE": str(private / "config.json")}
    order = {"argv": request["argv"], "layers": request["layers"], "env": env}
    (private / "order.json").write_text(json.dumps(order))
    (private / "fetch.py").write_text(request["program"], encoding="utf-8")


def follow(name: str, wait: float) -> dict[str, Any]:
    """The job's state after `wait` seconds, or sooner if it ends."""
    end = time.monotonic() + wait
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
