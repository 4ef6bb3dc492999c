"""Whether a host has compile caches, and which it last fetched from its peers."""

import json
from contextlib import suppress
from dataclasses import dataclass

from k3prov.common import paths
from k3prov.facts import manifest
from k3prov.facts.recording import Recording


@dataclass(frozen=True)
class CompileCache:
    has_files: bool = False
    fetched: str | None = None  # the key of the last copy, even if it failed. None once its files are gone


def read_compile_cache(recording: Recording) -> CompileCache:
    has_files = bool(recording.try_output(manifest.COMPILE_CACHE, any_status=True))
    with suppress(ValueError, LookupError, TypeError):  # the next copy writes the record again
        record = json.loads(recording.value(paths.COMPILE_CACHE_RECORD) or "")
        if has_files or not record["filled"]:
            return CompileCache(has_files, str(record["key"]))
    return CompileCache(has_files)
