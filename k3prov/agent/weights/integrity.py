"""Checks a model's files: by their digests, and by what their headers and indexes say."""

from __future__ import annotations

import hashlib
import json
import os
import re
from pathlib import Path
from typing import Callable

from ..text import listed
from .base import StageError
from .listing import File

_MAX_HEADER_BYTES = 10**8  # safetensors' own limit
CHUNK_BYTES = 2**18  # small enough to stay in the CPU's cache between the read and the hash


def find_defect(folder: Path, files: list[File]) -> str | None:
    """Why a checkpoint is incomplete, as far as that shows without the hub's listing."""
    names = {file.name for file in files}
    shards = [file for file in files if file.is_shard]
    if not shards:
        return f"{folder} has no weights"
    if not names & {"config.json", "params.json"}:
        return f"{folder} has no config.json"
    expected = {name for shard in shards for name in _series(shard.name, names)}
    for index in (name for name in names if name.endswith(".index.json") and "/" not in name):
        try:
            expected |= set(json.loads((folder / index).read_bytes())["weight_map"].values())
        except (ValueError, LookupError, TypeError, AttributeError):
            return f"{folder / index} is damaged"
    if missing := sorted(map(str, expected - names)):
        return f"{folder} lacks {listed(missing, 3)}"
    truncated = [shard.name for shard in shards if not is_complete(folder / shard.name, shard.size)]
    verb = "is" if len(truncated) == 1 else "are"
    return f"{listed(truncated, 3)} in {folder} {verb} cut short or damaged" if truncated else None


def _series(name: str, names: set[str]) -> list[str]:
    """The files implied by model-00007-of-00096.safetensors. Some series count from 0, with an index."""
    match = re.fullmatch(r"(.*-)([0-9]+)(-of-([0-9]{1,6})\.\w+)", name)
    if match is None or f"{match[1]}{0:0{len(match[2])}}{match[3]}" in names:
        return []
    return [f"{match[1]}{number:0{len(match[2])}}{match[3]}" for number in range(1, int(match[4]) + 1)]


def is_complete(path: Path, size: int) -> bool:
    """Whether a safetensors file is as long as its header says."""
    if path.suffix != ".safetensors":
        return size > 0
    with open(path, "rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if length > min(size, _MAX_HEADER_BYTES):
            return False
        try:
            header = json.loads(file.read(length))
            ends = [tensor["data_offsets"][1] for name, tensor in header.items() if name != "__metadata__"]
            return bool(8 + length + max(ends, default=0) == size)
        except (ValueError, LookupError, TypeError, AttributeError):
            return False


def cores() -> int:
    """hashlib releases the GIL, so threads can use every core."""
    return len(os.sched_getaffinity(0))


def new_hasher(size: int, like: str | None) -> hashlib._Hash:
    """Git's SHA-1 if `like` is such a digest, and else SHA-256."""
    if like and len(like) == 40:
        return hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)
    return hashlib.sha256()


def digest_of(path: Path, like: str | None, on_read: Callable[[int], None]) -> tuple[str, os.stat_result]:
    """Hash a file in constant memory, with the algorithm of the digest `like`. Also returns its stat."""
    chunk = memoryview(bytearray(CHUNK_BYTES))
    with open(path, "rb", buffering=0) as file:
        before = os.fstat(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_SEQUENTIAL)
        hasher = new_hasher(before.st_size, like)
        while length := file.readinto(chunk):
            hasher.update(chunk[:length])
            on_read(length)
        after = os.fstat(file.fileno())
    if (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns):
        raise StageError(f"{path} changed while it was read. Wait for what writes it, and stage again.")
    return hasher.hexdigest(), after
