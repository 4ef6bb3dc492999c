"""Docker or Podman on this host: its commands, its image store and its registry settings."""

from __future__ import annotations

import ipaddress
import json
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..process import CommandError, output, run

_LOGINS = {
    "docker": ("/root/.docker/config.json",),
    "podman": (
        "/run/containers/0/auth.json",
        "/root/.config/containers/auth.json",
        "/root/.docker/config.json",
    ),
}


def run_container(options: dict[str, Any]) -> dict[str, Any]:
    """Run a container, always remove it, and return the end of its output."""
    with _container(options, "--interactive") as argv:
        return {"output": output(*argv, timeout=options["timeout"], stdin=options["input"])[-(2**20) :]}


def try_container(options: dict[str, Any]) -> dict[str, Any]:
    """Run a container that may fail, and return its exit status and the end of both streams."""
    try:
        with _container(options) as argv:
            result = run(*argv, timeout=options["timeout"])
    except CommandError as error:
        return {"status": None, "output": "", "errors": str(error)}
    return {
        "status": result.returncode,
        "output": result.stdout[-(2**16) :],
        "errors": result.stderr[-(2**16) :],
    }


@contextmanager
def _container(options: dict[str, Any], *flags: str) -> Iterator[list[str]]:
    runtime, name = options["runtime"], f"k3stage-{options['name']}-{os.getpid()}"
    # Skip folders that the engine's unit has yet to create: mounting one would create it.
    volumes = [v for v in options["volumes"] if not v.startswith("/") or os.path.exists(v.partition(":")[0])]
    argv = [runtime, "run", "--rm", *flags, "--pull=never", f"--name={name}"]
    try:
        yield [*argv, *(f"--volume={volume}" for volume in volumes), *options["arguments"]]
    except CommandError:
        # Killing the engine's client does not stop its container.
        with suppress(CommandError):
            output(runtime, "rm", "--force", name)
        raise


def _info(runtime: str) -> Any:
    return json.loads(output(runtime, "info", "--format", "{{json .}}"))


def image_store(runtime: str) -> tuple[str, str]:
    """The store's kind, which is podman, classic or containerd, and its folder."""
    info = _info(runtime)
    if runtime == "podman":
        return "podman", str(info["store"]["graphRoot"])
    # With the containerd store, the layers are not under Docker's own folder.
    in_containerd = "io.containerd.snapshotter" in json.dumps(info.get("DriverStatus"))
    if in_containerd and os.path.isdir("/var/lib/containerd"):
        return "containerd", "/var/lib/containerd"
    return "containerd" if in_containerd else "classic", str(info["DockerRootDir"])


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


def write_login(folder: Path, registry: str, login: str) -> dict[str, str]:
    """Writes an auth file, and returns the variables that point both engines to it."""
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps({"auths": {login_key(registry): {"auth": login}}}))
    return {"DOCKER_CONFIG": str(folder), "REGISTRY_AUTH_FILE": str(folder / "config.json")}


def stored_login(runtime: str, registry: str) -> str | None:
    """Root's credentials from `docker login` or `podman login`."""
    for path in _LOGINS[runtime]:
        with suppress(OSError, ValueError, LookupError, TypeError), open(path, encoding="utf-8") as file:
            logins = json.load(file)["auths"]
            return str((logins.get(registry) or logins[login_key(registry)])["auth"])
    return None
