"""Which files of the compile caches another host can use, and which of them belong together.

An entry is a file or a folder that is copied whole or not at all. Names are relative to the caches' folder.
"""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

INCOMING = ".incoming"
COPY_RECORD = "compile-caches.json"  # among the state files of a host that has fetched any
_NAME = "[^/]+"
_FLASHINFER = r"flashinfer/\.cache/flashinfer"
_FOLDERS = (
    "cuda",  # the driver's, which has an index
    f"triton/{_NAME}",
    f"vllm/deep_gemm/{_NAME}/{_NAME}",  # DeepGEMM aborts on a folder that lacks a file
    f"vllm/torch_compile_cache/(?:torch_aot_compile/)?{_NAME}/rank_{_NAME}",
    f"{_FLASHINFER}/{_NAME}/{_NAME}/cached_ops/{_NAME}",  # ninja's log describes the files beside it
)
# Some others in vLLM's folder describe their own host: gpu_p2p_access_cache_for_*.json and startup_plan.
_FILES = (
    "vllm/(?:torch_compile_cache|flashinfer_autotune_cache|modelinfos)/.+",
    f"{_FLASHINFER}/(?:cubins|{_NAME}/{_NAME}/generated)/.+",
)
_ENTRY = re.compile(f"({'|'.join(_FOLDERS)})/.+|({'|'.join(_FILES)})")
# Nothing reads cache_key_factors.json, and vLLM 0.27 writes the API key into it.
_LEFT_OUT = re.compile(r"\.{0,2}|tmp|tmp\..*|locks?|.*\.(lock|tmp|log)|cache_key_factors\.json")

Files = dict[str, os.stat_result]  # by name


def entry_of(name: str) -> str | None:
    """The entry that a file belongs to. None if it is not copied, as for any name that leaves the folder."""
    match = _ENTRY.fullmatch(name)
    if not match or not name.isprintable() or any(map(_LEFT_OUT.fullmatch, name.split("/"))):
        return None
    return match[1] or match[2]


def list_entries(root: Path, under: str = "") -> dict[str, Files]:
    """The finished entries in the folder, or in a part of it."""
    entries: dict[str, Files] = {}
    for name, status in _regular_files(root, under):
        if entry := entry_of(name):
            entries.setdefault(entry, {})[name] = status
    return {entry: files for entry, files in entries.items() if not _is_building(entry, files)}


def _regular_files(root: Path, name: str) -> Iterator[tuple[str, os.stat_result]]:
    """Follows no link. FlashInfer makes its own again."""
    with suppress(FileNotFoundError, NotADirectoryError):  # an engine may be at work here
        status = (root / name).lstat()
        if stat.S_ISREG(status.st_mode):
            yield name, status
        elif stat.S_ISDIR(status.st_mode):
            for child in sorted(os.listdir(root / name)):
                yield from _regular_files(root, os.path.join(name, child))


def _is_building(entry: str, files: Files) -> bool:
    return f"{entry}/build.ninja" in files and not any(name.endswith(".so") for name in files)
