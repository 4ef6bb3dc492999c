"""Starts, polls and stops the job, which is a transient unit. Its secret ends with it."""

from __future__ import annotations

import json
import shutil
import sys
import time
from dataclasses import asdict
from pathlib import Path

from ..bundle import program
from ..files import write_atomic
from ..process import LOW_PRIORITY, start_unit, stop_unit, unit_state
from .job import ENDED, FETCHING, STARTING, CacheJob, CacheJobStatus

UNIT = "k3stage-caches"  # `prune` waits for every k3stage-* unit
_PRIVATE, _STATUS = Path("/run", UNIT), Path("/run", f"{UNIT}.json")
_START_S = 20


def start(job: CacheJob) -> CacheJobStatus:
    """Replaces any earlier job. Returns once this one has begun, so that a source is listening."""
    stop()
    _PRIVATE.mkdir(mode=0o700)
    try:
        write_atomic(_PRIVATE / "job.py", program("compile_cache.job"))
        write_atomic(_PRIVATE / "job.json", json.dumps(asdict(job)), 0o600)
        CacheJobStatus().save(_STATUS)
        argv = [sys.executable, "-I", f"{_PRIVATE}/job.py", f"{_PRIVATE}/job.json", str(_STATUS)]
        lifetime = (f"RuntimeDirectory={UNIT}", "RuntimeDirectoryMode=0700", f"RuntimeMaxSec={job.seconds}")
        start_unit(UNIT, "copying the compile caches", argv, (*lifetime, *LOW_PRIORITY))
    except BaseException:
        shutil.rmtree(_PRIVATE, ignore_errors=True)
        raise
    return _wait(_START_S, STARTING)


def poll(wait: float) -> CacheJobStatus:
    return _wait(wait, STARTING, FETCHING)


def stop() -> None:
    stop_unit(UNIT)
    shutil.rmtree(_PRIVATE, ignore_errors=True)
    _STATUS.unlink(missing_ok=True)


def _wait(seconds: float, *while_in: str) -> CacheJobStatus:
    end = time.monotonic() + seconds
    while _read_status().state in while_in and _PRIVATE.exists() and time.monotonic() < end:
        time.sleep(0.05)
    # In this order, a job that has just ended is not taken for one that was killed.
    is_running, status = unit_state(UNIT) in ("active", "activating"), _read_status()
    if not is_running and status.state != ENDED:
        status.state = ENDED
        status.errors.append(f"the job was stopped, or ran out of time (journalctl -u {UNIT})")
    return status


def _read_status() -> CacheJobStatus:
    try:
        return CacheJobStatus(**json.loads(_STATUS.read_text()))
    except FileNotFoundError:
        return CacheJobStatus()
