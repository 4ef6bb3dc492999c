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
_SPACE_PER_BYTE = 3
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

    def failure(self, stderr: str) -> str:
        fixes = (fix for pattern, fix in _FIXES.items() if re.search(pattern, stderr, re.IGNORECASE))
        fix = self.advice or (next(fixes, "") if self.verb == "pull" or "space" in stderr else "")
        return f"cannot {self.verb} {self.subject}: {stderr.rstrip('.')}. {fix}".rstrip()


def run_jobs(jobs: Sequence[ImageJob], errors: HostErrors) -> Calls[None]:
    """Checks free space on every host, then runs the jobs and reads each host's images again."""
    for host_jobs in grouped((job.host.name, job) for job in jobs).values():
        try:
            yield from _check_space(host_jobs, errors)
        except ReadError as error:
            errors.add(host_jobs[0].host, error.unavailable.reason)
    errors.stop_if_fatal()
    yield from _start_and_poll([job for job in jobs if job.host.name not in errors.failed], errors)


def _check_space(jobs: Sequence[ImageJob], errors: HostErrors) -> Calls[None]:
    host = jobs[0].host
    archives = [job.subject for job in jobs if job.verb == "load"]
    request = jobs[0].request("measure", names=[job.name for job in jobs], archives=archives)
    reply = yield HostCall(host.name, request, f"checking free space on {host.name}")
    if missing := [path for path in archives if path not in reply["archives"]]:
        errors.add(host, f"k3prov_image_archive names {missing[0]}, which is not a file on the host.")
        return
    # A job that runs already has used part of its space.
    new = [job for job in jobs if job.name not in reply["running"] and not job.present]
    need = sum(_space_for(job, reply["archives"].get(job.subject)) for job in new)
    if need > (free := reply["free"]) and "disk.space" not in host.settings.waive:
        space = f"has {size_text(free)} free, and needs about {size_text(need)}"
        fix = "Free some space there, or waive disk.space if the host has most of the layers."
        errors.add(host, f"the image store {reply['folder']} {space}. {fix}")


def _space_for(job: ImageJob, archive: Mapping[str, Any] | None) -> int:
    if archive is None:
        return _SPACE_PER_BYTE * sum(job.layers.values())
    # A load keeps a copy of the plain archive until its layers are in place.
    return int(archive["bytes"] * (4 if archive["compressed"] else 2))


def _start_and_poll(jobs: Sequence[ImageJob], errors: HostErrors) -> Calls[None]:
    running = dict(enumerate(jobs))
    states: dict[int, Mapping[str, Any]] = {}
    failed_polls: Counter[int] = Counter()
    while running:
        for index, job in list(running.items()):
            request = job.request("poll", wait=2 if len(running) < 3 else 0.5)
            if index not in states:
                request = job.request("start", argv=job.argv, layers=job.layers, names=job.images)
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
    if not total:
        return f"{job.verb}ing {job.subject.partition('@')[0]}"
    if done >= total:
        return f"unpacking {size_text(total)}"
    speed = f", {size_text(rate)}/s, {duration((total - done) / rate)} left" if rate else ""
    return f"{size_text(done)} of {size_text(total)}{speed}"
