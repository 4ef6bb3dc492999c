"""Keeps the hosts' earlier names in an engine's files, so that renaming a host changes nothing."""

from contextlib import suppress
from dataclasses import replace

from k3prov.agent.watchdog.config import parse_config
from k3prov.common import paths
from k3prov.facts.renames import WATCHDOG_CONFIG
from k3prov.plan.cluster import Cluster
from k3prov.render.files import host_state


def with_stored_names(cluster: Cluster, host: str, files: dict[str, str]) -> dict[str, str]:
    """An engine's watchdogs know each other by name, so they get the new ones with their next launch."""
    deployed, peers = cluster.deployed(host), cluster.peers(host)
    state, stored = deployed.state, deployed.stored_state
    if not (
        state and stored and host in cluster.engines and stored.engine_hosts != state.engine_hosts == peers
    ):
        return files
    names = dict(zip(peers, stored.engine_hosts, strict=True))
    kept = {
        paths.DEPLOYMENT_FILE: replace(host_state(cluster, host), engine_hosts=stored.engine_hosts).dumps()
    }
    if WATCHDOG_CONFIG in files:
        config = parse_config(files[WATCHDOG_CONFIG])
        with suppress(LookupError, ValueError, TypeError):
            if parse_config(deployed.files[WATCHDOG_CONFIG]).launch != config.launch:
                return files
        members = [[names[peer], address] for peer, address in config.members]
        kept[WATCHDOG_CONFIG] = replace(config, host=names[host], members=members).dumps()
    return files | kept
