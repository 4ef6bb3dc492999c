"""Image pulls and loads. Each runs on its host under systemd, and a later run finds it by its name."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from k3prov.artifacts.images import HostImages
from k3prov.common.text import duration, grouped, size_text
from k3prov.facts.recording import ReadError
from k3prov.ops.stage import Calls, HostCall
from k3prov.ops.stage.image.calls import HostErrors, refresh_images

# The container engine keeps the download beside the layers, which unpack to about twice their size.
SPACE_PER_BYTE = 3
_MAX_FAILED_POLLS = 3
_FIXES = {
    r"no space left": "Free some space in the image store.",
    r"unauthorized|denied|authentication|no basic auth": (
        "Check the name, and k3prov_registry_username and k3prov_registry_password."
    ),
    r"manifest unknown|not found": "Check the name. If a pinned image is gone for good, use --upgrade.",
    r"x509|certificate|HTTP response to HTTPS": (
        "Give the engine the registry's CA under certs.d, or list the registry as insecure."
    ),
    r"toomanyrequests|too many requests": "Log in to the registry, or set k3prov_registry to a mirror.",
    r"dial tcp|lookup|timeout|unreachable|refused": (
        "Where the hosts cannot reach the registry, set k3prov_registry or k3prov_image_archive."
    ),
}


@dataclass(frozen=True)
class ImageJob:
    host: HostImages
    verb: str  # pull or load
    subject: str  # the image, or the archive's path
    registry: str | None = None
    layers: dict[str, int] = field(default_factory=dict)  # where they are known
    present: bool = False  # the host has the layers under another name
    advice: str = ""  # shown if it fails
    spread: dict[str, Any] = field(default_factory=dict, repr=False)  # the module's options for a chain

    @property
    def name(self) -> str:
        return hashlib.sha256(json.dumps(self.argv).encode()).hexdigest()[:16]

    @property
    def argv(self) -> list[str]:
        return [self.host.runtime, self.verb, *(["--input"] if self.verb == "load" else []), self.subject]

    @property
    def images(self) -> list[str]:
        """The names of what the job is for. An archive's other images are the user's."""
        if self.verb == "pull":
            return [self.subject]
        return sorted({name for image in self.host.needs for name in (image, str(self.host.source(image)))})

    def request(self, operation: str, **more: Any) -> dict[str, Any]:
        return {"operation": operation, "runtime": self.host.runtime, "name": self.name} | more

    @property
    def start_request(self) -> dict[str, Any]:
        return self.request("start", argv=self.argv, layers=self.layers, names=self.images, **self.spread)

    def failure(self, stderr: str) -> str:
        fixes = (fix for pattern, fix in _FIXES.items() if re.search(pattern, stderr, re.IGNORECASE))
        fix = self.advice or (next(fixes, "") if self.verb == "pull" or "space" in stderr else "")
        return f"cannot {self.verb} {self.subject}: {stderr.rstrip('.')}. {fix}".rstrip()


@dataclass(frozen=True)
class StoreState:
    """A host's image store, before any job starts."""

    kind: str  # podman, or Docker's classic or containerd
    folder: str
    spare: int  # the bytes that are free beyond what its jobs need
    running: list[str]  # the names of those of its jobs that an earlier run started
    serving: bool  # an earlier run's job has the port for images
    addresses: list[list[Any]]
    address: str | None  # towards the one that was asked about


def parse_store_state(reply: Mapping[str, Any], need: int = 0) -> StoreState:
    fields = ("kind", "folder", "running", "serving", "addresses", "address")
    return StoreState(spare=reply["free"] - need, **{name: reply[name] for name in fields})


def run_jobs(jobs: Sequence[ImageJob], errors: HostErrors) -> Calls[None]:
    yield from check_space(jobs, errors)
    yield from start_and_poll(jobs, errors)


def check_space(jobs: Sequence[ImageJob], errors: HostErrors) -> Calls[dict[str, StoreState]]:
    stores = {}
    for name, host_jobs in grouped((job.host.name, job) for job in jobs).items():
        try:
            stores[name] = yield from _check_host_space(host_jobs, errors)
        except ReadError as error:
            errors.add(host_jobs[0].host, error.unavailable.reason)
    errors.stop_if_fatal()
    return stores


def _check_host_space(jobs: Sequence[ImageJob], errors: HostErrors) -> Calls[StoreState]:
    host = jobs[0].host
    archives = [job.subject for job in jobs if job.verb == "load"]
    request = jobs[0].request("measure", names=[job.name for job in jobs], archives=archives)
    reply = yield HostCall(host.name, request, f"checking free space on {host.name}")
    if missing := [path for path in archives if path not in reply["archives"]]:
        raise ReadError(f"k3prov_image_archive names {missing[0]}, which is not a file on the host.")
    # A job that runs already has used part of its space.
    new = [job for job in jobs if job.name not in reply["running"] and not job.present]
    need = sum(_space_for(job, reply["archives"].get(job.subject)) for job in new)
    if need > (free := reply["free"]) and "disk.space" not in host.settings.waive:
        space = f"has {size_text(free)} free, and needs about {size_text(need)}"
        fix = "Free some space there, or waive disk.space if the host has most of the layers."
        errors.add(host, f"the image store {reply['folder']} {space}. {fix}")
    return parse_store_state(reply, need)


def _space_for(job: ImageJob, archive: Mapping[str, Any] | None) -> int:
    if archive is None:
        return SPACE_PER_BYTE * sum(job.layers.values())
    # A load keeps a copy of the plain archive until its layers are in place.
    return int(archive["bytes"] * (4 if archive["compressed"] else 2))


def start_and_poll(jobs: Sequence[ImageJob], errors: HostErrors) -> Calls[None]:
    """Starts the jobs in their order, waits for them, and reads each host's images again."""
    running = dict(enumerate(job for job in jobs if job.host.name not in errors.failed))
    states: dict[int, Mapping[str, Any]] = {}
    failed_polls: Counter[int] = Counter()
    while running:
        for index, job in list(running.items()):
            request = job.request("poll", wait=2 if len(running) < 3 else 0.5)
            if index not in states:
                request = job.start_request
            started = [(running[i], states[i]) for i in running if i in states]
            message = _progress(started) or " ".join(job.argv)
            try:
                state = states[index] = yield HostCall(job.host.name, request, message, job.registry)
                if state["state"] == "done":
                    yield from refresh_images(job.host)
            except ReadError as error:
                failed_polls[index] += 1
                if job.host.required and failed_polls[index] < _MAX_FAILED_POLLS:
                    continue
                errors.add(job.host, f"{error.unavailable.reason}. Run stage again to resume the {job.verb}.")
            else:
                failed_polls[index] = 0
                if state["state"] == "running":
                    continue
                for note in state.get("notes", ()):
                    errors.note(job.host, note)
                if state["state"] == "failed":
                    errors.add(job.host, job.failure(state["said"]))
            del running[index]
        errors.stop_if_fatal()


def _progress(running: Sequence[tuple[ImageJob, Mapping[str, Any]]]) -> str:
    """The host that is furthest behind comes first, since a terminal cuts the line."""
    ordered = sorted(running, key=lambda pair: pair[1].get("bytes", 0) - pair[1].get("total", 0))
    return "; ".join(f"{job.host.name} {_job_progress(job, state)}" for job, state in ordered)


def _job_progress(job: ImageJob, state: Mapping[str, Any]) -> str:
    done, total, rate = (state.get(key, 0) for key in ("bytes", "total", "rate"))
    if state.get("said"):
        return f"retrying after: {state['said']}"
    if state.get("from"):
        return f"{size_text(done)} from {state['from']}"
    if not total:
        return f"{job.verb}ing {job.subject.partition('@')[0]}"
    if done >= total:
        return f"unpacking {size_text(total)}"
    speed = f", {size_text(rate)}/s, {duration((total - done) / rate)} left" if rate else ""
    return f"{size_text(done)} of {size_text(total)}{speed}"
