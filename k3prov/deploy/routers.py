"""A router's list of engines, which can change while it runs.

Under P/D vllm-router takes no engine back, so there none is taken out, and a new list means a restart.
"""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from k3prov import paths

_WORKERS = re.compile(r'(?<=--worker-urls)(?: "?http://[^\s"]+"?)+')


def workers(files: Mapping[str, str]) -> tuple[str, ...]:
    """The engines that the router among these files starts with. Empty under P/D."""
    found = _WORKERS.search(files.get(paths.unit_file("router"), ""))
    return tuple(word.strip('"') for word in found[0].split()) if found else ()


def without_workers(unit: str) -> str:
    return _WORKERS.sub("", unit)


def address_of(worker: str) -> str | None:
    return urlsplit(worker).hostname
