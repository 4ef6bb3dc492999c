"""Handles the controller's requests. Each returns quickly: the long work is in a background job."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from ..bundle import program
from ..files import write_atomic
from ..peer.networks import local_addresses, source_address
from ..process import LOW_PRIORITY, CommandError, start_unit, stop_unit, unit_state, which
from . import hub
from .base import (
    EVICT,
    UNIT,
    HostPaths,
    Json,
    StageError,
    error_message,
    read_json,
    weights_mutex,
    write_json,
)
from .hub_errors import HubError
from .integrity import cores, find_defect
from .listing import UNLISTED, files_of
from .location import commit_in, files_in, linked_folders, locate
from .mounts import storage_of
from .progress import initial_progress
from .spec import HubSettings, JobSpec, parse_spec
from .store import Checksum, Entry, Store, entry_key

if TYPE_CHECKING:
    from . import job as _job  # noqa: F401  (makes Ansible ship it)

_RESULTS_S = 1
_ATTRIBUTE_CACHE_S = 65  # how long NFS may show a folder as it was before files arrived


class JobUnit:
    """The job as a transient systemd unit: it outlives the connection, and its files end with it."""

    def start(self, spec: JobSpec, argv: list[str]) -> None:
        properties = [
            *(f"RuntimeDirectory={UNIT}", "RuntimeDirectoryMode=0700", f"RuntimeMaxSec={spec.seconds}"),
            *(*LOW_PRIORITY, "TimeoutStopSec=30"),
        ]
        if runtime := which(spec.hub.run[0]):
            remove = f"{runtime} rm --force {hub.CONTAINER} >/dev/null 2>&1"
            properties.append(f'ExecStopPost=-/bin/sh -c "{remove}"')
        if spec.evict:
            # Peers read the files after the job's own work, and a job may be stopped at any point.
            properties.append(f"ExecStopPost=-{shlex.join([*argv, EVICT])}")
        try:
            start_unit(UNIT, "staging the weights", argv, properties)
        except CommandError as error:
            raise StageError(f"systemd would not start {UNIT}: {error}") from None

    def is_running(self) -> bool:
        return unit_state(UNIT) in ("active", "activating")

    def stop(self) -> None:
        stop_unit(UNIT)


class WeightsAgent:
    """The operations of the module k3prov.cluster.host_weights."""

    # Each is the method of that name, with the arguments that it requires.
    OPERATIONS: ClassVar[dict[str, list[str]]] = {
        "pins": [],
        "inspect": ["models"],
        "list_files": ["client", "model", "revision"],
        "start": ["job"],
        "poll": [],
        "stop": [],
        "export": ["key"],
        "adopt": ["exported", "leader"],
    }

    def __init__(self, paths: HostPaths, unit: JobUnit) -> None:
        self._paths, self._unit = paths, unit
        self._pins = Path(paths.state, "weights-pins.json")

    def answer(self, request: Json) -> Json:
        arguments = {name: value for name, value in request.items() if name not in ("operation", "pins")}
        try:
            if "pins" in request:
                write_atomic(self._pins, request["pins"])
            answer: Json = getattr(self, request["operation"])(**arguments)
        except HubError as error:
            return {"error": str(error), "reason": error.reason, "all_hosts": error.all_hosts}
        except (StageError, OSError, CommandError) as error:
            return {"error": error_message(error)}
        return answer

    def pins(self, route_to: str | None = None) -> Json:
        """The pins, and this host's source address towards another."""
        address = source_address(route_to) if route_to else None
        return {"pins": self._pins.read_text() if self._pins.exists() else "", "address": address}

    def inspect(self, models: list[Json]) -> Json:
        store = Store(self._paths)
        states = [self._inspect(store, **model) for model in models]
        host = {"addresses": local_addresses(), "cores": cores(), "rsync": which("rsync") is not None}
        return {"models": states, "job": self.poll(), **host}

    def _inspect(self, store: Store, model: str, revision: str, path: str | None, commit: str | None) -> Json:
        location = locate(self._paths, model, path)
        recorded = commit_in(location, revision)
        key = entry_key(model, commit or "", path)
        entry, intact = store.entries.get(key), store.is_intact(key)
        folder = Path(entry.folder) if entry else location.folder(commit or recorded or UNLISTED)
        files = files_in(folder)
        return {
            "storage": storage_of(location.root)[1],
            "is_cache": location.is_cache,
            "recorded_commit": recorded,
            "files": files,
            "defect": None if intact else find_defect(folder, files),
            "content": entry.content if entry and intact else None,
            "writable": location.is_writable,
            "listing": store.detail(key).get("listing"),
        }

    def list_files(self, client: Json, model: str, revision: str) -> Json:
        settings = replace(HubSettings(**client), env=hub.environment(self._paths, client["env"]))
        commit, files = hub.listing(settings, model, revision)
        return {"commit": commit, "files": files}

    def start(self, job: Json) -> Json:
        with weights_mutex(self._paths):
            self._start(job)
        return {}

    def _start(self, job: Json) -> None:
        spec, private = parse_spec(job | {"paths": asdict(self._paths)}), self._paths.private
        spec = replace(spec, hub=replace(spec.hub, env=hub.environment(self._paths, spec.hub.env)))
        self._unit.stop()
        shutil.rmtree(private, ignore_errors=True)
        store = Store(self._paths)
        for task in (task for task in spec.tasks if not task.serve_only):
            # Invalid until the job succeeds, so that the next stage waits for the job.
            store.invalidate(task.key)
            if task.no_listing is None:
                store.save_listing(task.key, task.files)
        private.mkdir(mode=0o700, parents=True)
        try:
            write_atomic(private / "job.py", program("weights.job"))
            write_json(private / "job.json", asdict(spec), 0o600)
            write_json(self._paths.progress, initial_progress(spec))
            self._unit.start(spec, [sys.executable, "-I", f"{private}/job.py", f"{private}/job.json"])
        except BaseException:
            shutil.rmtree(private, ignore_errors=True)
            raise

    def poll(self, wait: float = 0) -> Json:
        end = time.monotonic() + wait
        while _has_news_soon(read_json(self._paths.progress)) and time.monotonic() < end:
            time.sleep(0.05)
        # In this order, a job that has just succeeded is not taken for one that was killed.
        running = self._unit.is_running()
        return {"running": running, "progress": read_json(self._paths.progress)}

    def stop(self) -> Json:
        self._unit.stop()
        shutil.rmtree(self._paths.private, ignore_errors=True)
        return {"contents": Store(self._paths).contents}

    def export(self, key: str) -> Json:
        """What this host verified, for the others that share the folder."""
        store = Store(self._paths)
        if not store.is_intact(key):
            raise StageError("the shared weights changed while they were staged. Stage again.")
        return {"entry": asdict(store.entries[key]), **store.detail(key)}

    def adopt(self, exported: Json, leader: str, path: str | None = None, just_written: bool = False) -> Json:
        """Accept the leader's checksums for shared files that have the same size and mtime here."""
        verified, store = Entry(**exported["entry"]), Store(self._paths)
        root = locate(self._paths, verified.model, path).root
        folder = root / os.path.relpath(verified.folder, verified.root)
        checksums = {name: Checksum._make(row) for name, row in exported["readings"].items()}
        end = time.monotonic() + (_ATTRIBUTE_CACHE_S if just_written else 0)
        while differing := [name for name in checksums if not _is_unchanged(folder / name, checksums[name])]:
            if time.monotonic() >= end:
                raise StageError(
                    f"{folder / differing[0]} is not what {leader} sees there. Mount one filesystem on both, "
                    "or set k3prov_model_shared to false."
                )
            time.sleep(1)
        entry = replace(verified, path=path, root=str(root), folder=str(folder), mount=storage_of(root)[0])
        by_path = {folder / name: checksum for name, checksum in checksums.items()}
        entry = replace(entry, shared=True, linked=linked_folders(root, list(by_path)))
        store.save_checksums(by_path)
        if "listing" in exported:
            store.save_listing(entry.key, files_of(exported["listing"]))
        store.record(entry, checksums)
        return {}


def _has_news_soon(progress: Json) -> bool:
    """The hosts of a chain finish together, so a job that has just finished may yet bring all results."""
    has_just_ended = "results" not in progress and time.time() - progress.get("ended_at", 0) < _RESULTS_S
    return progress.get("state") == "working" or has_just_ended


def _is_unchanged(path: Path, checksum: Checksum) -> bool:
    """Opening the file proves that root may read it, and makes NFS revalidate its attributes."""
    try:
        with open(path, "rb", buffering=0) as file:
            return checksum.is_current(os.fstat(file.fileno()))
    except FileNotFoundError:
        return False
