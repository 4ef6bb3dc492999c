"""A router's list of engines, as a host's files have it. Engines can leave and rejoin while it runs.

vllm-router without HAProxy takes no engine back under P/D, so there none is taken out.
"""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from k3prov.common import paths
from k3prov.plan.balancer import BALANCER, config_file
from k3prov.plan.ports import url
from k3prov.plan.router import PD_FLAG

_WORKERS = re.compile(r'(?<=--worker-urls)(?: "?http://[^\s"]+"?)+')
_POOLED = re.compile(r'--(?:prefill|decode) "?(http://[^\s"]+)')
_SERVERS = re.compile(r"^ *server (\S+):([0-9]+) \S+ id ", re.MULTILINE)


def workers(files: Mapping[str, str]) -> tuple[str, ...]:
    """The URLs of the engines that the router among these files starts with, if they can rejoin it."""
    if config := files.get(config_file("router")) or files.get(config_file(BALANCER)):
        return tuple(url(address, int(port)) for address, port in _SERVERS.findall(config))
    match = _WORKERS.search(files.get(paths.unit_file("router"), ""))
    return tuple(word.strip('"') for word in match[0].split()) if match else ()


def mode(files: Mapping[str, str]) -> str:
    """Which programs have the list, as the module `workers` names them."""
    if config_file(BALANCER) in files:
        return "disaggregated" if PD_FLAG in files.get(paths.unit_file("router"), "") else "both"
    return "haproxy" if config_file("router") in files else "vllm-router"


def prefill_addresses(files: Mapping[str, str]) -> list[str | None]:
    matches = _POOLED.finditer(files.get(paths.unit_file("router"), ""))
    return [address_of(match[1]) for match in matches if match[0].startswith("--prefill")]


def addresses(files: Mapping[str, str]) -> list[str]:
    """Those of all the engines that the router among these files starts with, under P/D too."""
    urls = workers(files) or _POOLED.findall(files.get(paths.unit_file("router"), ""))
    return [address for address in map(address_of, urls) if address]


def without_workers(unit: str) -> str:
    return _WORKERS.sub("", unit)


def address_of(worker: str) -> str | None:
    return urlsplit(worker).hostname
