"""Lists models on the hub, and runs client.py in a container where plain HTTP will not do."""

from __future__ import annotations

import contextlib
import json
import os
import re
import socket
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Callable
from urllib.parse import urlsplit

from ..bundle import program
from ..process import which
from .base import HostPaths, Json, StageError, disk_full_error
from .client import PREFIX
from .hub_errors import ADVICE, NO_IMAGE, HubError, endpoint_name, redact, request_error
from .listing import COMMIT, DIGEST, File, select
from .progress import bytes_under
from .spec import HubSettings

CONTAINER = "k3stage-hub"
# The variables that the client reads, except those that would send its files elsewhere.
CLIENT_VARIABLES = re.compile(
    r"HF_(?!HOME$|HUB_CACHE$|HUB_OFFLINE$).*|(?i:(https?|all|no)_proxy)|SSL_CERT_FILE|REQUESTS_CA_BUNDLE"
)
_LISTING_TIMEOUT_S = 330  # the hub counts requests in windows of five minutes
_START_S = 300  # for a container to start, and for a slow download to show on the disk


def environment(paths: HostPaths, settings: dict[str, str]) -> dict[str, str]:
    """The inventory's settings over the host's own, as in /etc/environment or from `hf auth login`."""
    env = {name: value for name, value in os.environ.items() if CLIENT_VARIABLES.fullmatch(name)}
    with contextlib.suppress(OSError):
        env.setdefault("HF_TOKEN", Path(paths.cache, "token").read_text().strip())
    return {name: value for name, value in (env | settings).items() if value}


def listing(hub: HubSettings, model: str, revision: str) -> tuple[str, list[File]]:
    require_route(hub)
    commit, files = _full_listing(hub, model, revision, min(hub.timeout, _LISTING_TIMEOUT_S))
    files = select(files)
    described = all(isinstance(file.size, int) and DIGEST.fullmatch(file.digest or "") for file in files)
    if not (described and COMMIT.fullmatch(commit)):
        # The hub masks the digests of a gated model.
        reason = f"{endpoint_name(hub)} lists {model} without sizes and digests"
        raise HubError(reason, ADVICE[403], all_hosts=True)
    if not any(file.is_shard for file in files):
        raise HubError(f"{model} has no weights at {revision}", ADVICE[404], all_hosts=True)
    return commit, files


def _full_listing(hub: HubSettings, model: str, revision: str, timeout: int) -> tuple[str, list[File]]:
    from . import hub_http  # slow to import, and most calls to a host do without it

    if not hub_http.needs_client(hub.env):
        with contextlib.suppress(hub_http.UntrustedHubError):
            return hub_http.listing(hub, model, revision, timeout)
    request = {"model": model, "revision": revision, "timeout": timeout}
    replies = [reply for reply in _client(hub, request, None) if "commit" in reply]
    return str(replies[0]["commit"]), [File(str(name), size, tag) for name, size, tag in replies[0]["files"]]


def download(hub: HubSettings, request: Json, folder: Path, waiting: Callable[[str], None]) -> Iterator[str]:
    """Yield each file's name as soon as it is complete."""
    folder.mkdir(parents=True, exist_ok=True)
    discard_leftovers(folder)
    for reply in _client(hub, {**request, "folder": str(folder), "timeout": hub.timeout}, folder):
        if "waiting" in reply:
            waiting(reply["waiting"])
        else:
            yield reply["file"]


def discard_leftovers(folder: Path) -> None:
    """Older clients resume a killed download. Newer ones name it at random, and never resume it."""
    for path in folder.rglob("*.incomplete"):
        if re.search(r"\.[0-9a-f]{8}\.incomplete$", path.name):
            path.unlink()


class InterruptedClientError(HubError):
    """The client exited without reporting an error, as when it is killed."""


def _client(hub: HubSettings, request: Json, folder: Path | None) -> Iterator[Json]:
    if not hub.image:
        raise NO_IMAGE
    runtime, name = which(hub.run[0]) or hub.run[0], CONTAINER if folder else f"{CONTAINER}-{os.getpid()}"
    volumes = [f"{path}:{path}:ro" for path in hub.ca_files]
    volumes += [f"{folder}:{folder}"] if folder else []
    argv = [runtime, *hub.run[1:], "--name", name, *(f"--volume={each}" for each in volumes), *hub.image]
    pipe = subprocess.PIPE
    last_line: deque[str] = deque(maxlen=1)
    argv += ["-c", program("weights.client")]
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT) as process:
        assert process.stdin and process.stdout
        timeout = request["timeout"]
        threading.Thread(target=_kill_if_stalled, args=(process, folder, timeout), daemon=True).start()
        try:
            with contextlib.suppress(BrokenPipeError):
                os.write(process.stdin.fileno(), json.dumps({**request, "env": hub.env}).encode() + b"\n")
            for line in (raw.decode(errors="replace").strip() for raw in process.stdout):
                if not line.startswith(PREFIX):
                    last_line.extend(filter(None, [line]))
                elif "error" in (reply := json.loads(line[len(PREFIX) :])):
                    raise _client_error(hub, request["model"], reply, folder)
                else:
                    yield reply
            process.wait()
        finally:
            if process.poll() != 0:
                process.stdin.close()
                subprocess.run([runtime, "rm", "--force", name], capture_output=True, check=False)
                process.kill()
    if process.returncode != 0:
        reason = ": ".join([f"Hugging Face's client ended with status {process.returncode}", *last_line])
        raise InterruptedClientError(redact(hub, reason)[:400].rstrip("."), "Stage again to resume")


def _kill_if_stalled(process: subprocess.Popen[bytes], folder: Path | None, timeout: float) -> None:
    size, since = 0, time.monotonic()
    while process.poll() is None:
        if folder and (now := bytes_under(folder)) != size:
            size, since = now, time.monotonic()
        if time.monotonic() - since > timeout + _START_S:
            process.kill()
        time.sleep(5)


def require_route(hub: HubSettings) -> None:
    """Fail early where the hub is unreachable, without a container's start and the client's retries."""
    if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in hub.env):
        return
    url = urlsplit(hub.endpoint)
    try:
        socket.create_connection((url.hostname, url.port or (80 if url.scheme == "http" else 443)), 5).close()
    except (OSError, ValueError) as error:
        reason = f"{endpoint_name(hub)} cannot be reached ({getattr(error, 'strerror', None) or error})"
        raise HubError(reason, "Set k3prov_hf_endpoint, or HTTPS_PROXY in k3prov_extra_env") from None


def _client_error(hub: HubSettings, model: str, reply: Json, folder: Path | None) -> StageError:
    status, message = reply["status"], reply["error"]
    if folder and ("No space left" in message or "quota exceeded" in message):
        return disk_full_error(folder.parents[2])
    if not status and "No module named" in message:
        return HubError("the image has no huggingface_hub", "Use a vLLM image", all_hosts=True)
    return request_error(hub, model, status, message)
