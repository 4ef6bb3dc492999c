"""Docker or Podman on this host: its commands, and what its settings say of the store and of registries."""

from __future__ import annotations

import ipaddress
import json
import os
import socket
import subprocess
from contextlib import suppress
from typing import Any

PATH = f"{os.environ.get('PATH', '')}:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/snap/bin".lstrip(":")
_TIMEOUT_S = 120
_LOGINS = {
    "docker": ("/root/.docker/config.json",),
    "podman": (
        "/run/containers/0/auth.json",
        "/root/.config/containers/auth.json",
        "/root/.docker/config.json",
    ),
}


class CommandError(Exception):
    """A command failed, with the last that it said."""


def call(*argv: str, timeout: float = _TIMEOUT_S, stdin: str = "") -> str:
    env = {**os.environ, "PATH": PATH, "LC_ALL": "C"}
    try:
        done = subprocess.run(
            argv, input=stdin, capture_output=True, text=True, errors="replace", env=env, timeout=timeout
        )
    except OSError as error:
        raise CommandError(f"{argv[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise CommandError(f"{argv[0]} {argv[1]} did not end in {timeout:.0f} s") from None
    if done.returncode:
        said = [line for line in done.stderr.splitlines() if line.strip() and "--help'" not in line]
        raise CommandError(said[-1] if said else f"{argv[0]} exited {done.returncode}")
    return done.stdout


def run_container(request: dict[str, Any], purpose: str, timeout: float) -> str:
    """The end of a short-lived container's output. It is removed, whatever happens."""
    runtime, name = request["runtime"], f"k3stage-{purpose}-{os.getpid()}"
    # A folder that the unit would make first is not there yet, and this makes none.
    volumes = [v for v in request["volumes"] if not v.startswith("/") or os.path.exists(v.partition(":")[0])]
    argv = [runtime, "run", "--rm", "--interactive", "--pull=never", f"--name={name}"]
    argv += [*(f"--volume={volume}" for volume in volumes), *request["arguments"]]
    try:
        return call(*argv, timeout=timeout, stdin=request.get("input", ""))[-(2**20) :]
    except CommandError:
        # Killing the engine's client does not stop its container.
        with suppress(CommandError):
            call(runtime, "rm", "--force", name)
        raise


def _info(runtime: str) -> Any:
    return json.loads(call(runtime, "info", "--format", "{{json .}}"))


def store_folder(runtime: str) -> str:
    info = _info(runtime)
    if runtime == "podman":
        return str(info["store"]["graphRoot"])
    # With the containerd store, the layers do not lie under Docker's own folder.
    in_containerd = "io.containerd.snapshotter" in json.dumps(info.get("DriverStatus"))
    if in_containerd and os.path.isdir("/var/lib/containerd"):
        return "/var/lib/containerd"
    return str(info["DockerRootDir"])


def is_insecure(runtime: str, registry: str) -> bool:
    info = _info(runtime)
    if runtime == "podman":
        return bool((info.get("registries") or {}).get(registry, {}).get("Insecure"))
    config = info.get("RegistryConfig") or {}
    if registry in (config.get("IndexConfigs") or {}):
        return not config["IndexConfigs"][registry]["Secure"]
    with suppress(OSError):
        address = ipaddress.ip_address(socket.gethostbyname(registry.partition(":")[0]))
        return any(address in ipaddress.ip_network(net) for net in config.get("InsecureRegistryCIDRs") or ())
    return False


def login_key(registry: str) -> str:
    """Both engines know Docker Hub's login by this old name."""
    return "https://index.docker.io/v1/" if registry == "docker.io" else registry


def stored_login(runtime: str, registry: str) -> str | None:
    """One that `docker login` or `podman login` left for root."""
    for path in _LOGINS[runtime]:
        with suppress(OSError, ValueError, LookupError, TypeError), open(path, encoding="utf-8") as file:
            logins = json.load(file)["auths"]
            return str((logins.get(registry) or logins[login_key(registry)])["auth"])
    return None
