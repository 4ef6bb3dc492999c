"""Finds the hosts that the inventory has renamed. A host's files keep the names from its engine's launch."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from k3prov.agent.watchdog import config
from k3prov.common import paths
from k3prov.facts.deployed import Deployed
from k3prov.facts.state import DeploymentRecord

WATCHDOG_CONFIG = f"{paths.service_folder(paths.WATCHDOG)}/{config.FILE}"
_RANK = re.compile(r"^Description=k3prov: vllm, rank (\d+) of ", re.MULTILINE)

Launch = tuple[DeploymentRecord | None, Mapping[str, str]]  # a host's record, and its files


def current_names(launches: Mapping[str, Launch]) -> dict[str, tuple[str, ...]]:
    """By host, its engine's hosts as the inventory now names them. Only those that differ."""
    states = {host: state for host, (state, _) in launches.items() if state and state.engine_hosts}
    names: dict[tuple[tuple[str, ...], str | None], str] = {}
    for host, state in states.items():
        stored = _stored_name(state, launches[host][1])
        # A machine that was replaced may still claim the name that its successor has.
        if host == stored or (state.engine_hosts, stored) not in names:
            names[state.engine_hosts, stored] = host
    renamed = {
        host: tuple(names.get((state.engine_hosts, peer), peer) for peer in state.engine_hosts)
        for host, state in states.items()
    }
    return {host: hosts for host, hosts in renamed.items() if hosts != states[host].engine_hosts}


def with_current_names(hosts: Mapping[str, Deployed]) -> dict[str, Deployed]:
    """Their `state` has the inventory's names. Their files stay as they are."""
    names = current_names({host: (deployed.stored_state, deployed.files) for host, deployed in hosts.items()})
    return {
        host: replace(deployed, state=replace(deployed.state, engine_hosts=names[host]))
        if deployed.state and host in names
        else deployed
        for host, deployed in hosts.items()
    }


def _stored_name(state: DeploymentRecord, files: Mapping[str, str]) -> str | None:
    if len(state.engine_hosts) == 1:
        return state.engine_hosts[0]
    rank = _RANK.search(files.get(paths.unit_file("vllm"), ""))
    if rank and int(rank[1]) < len(state.engine_hosts):
        return state.engine_hosts[int(rank[1])]
    # A site's own template may describe the unit otherwise.
    with suppress(ValueError, LookupError, TypeError):
        return str(json.loads(files[WATCHDOG_CONFIG])["host"])
    return None
