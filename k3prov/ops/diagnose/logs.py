"""Which services' lines `logs` shows, and reading the last of them from one host."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Protocol

from k3prov.agent.access_log import is_passed_probe
from k3prov.agent.journal import SEARCH_S, epoch_of
from k3prov.common import paths
from k3prov.common.errors import InputError, unknown
from k3prov.facts.journal import LogLine, read_journal
from k3prov.facts.observe import Observation, RemoteHost, observe
from k3prov.facts.recording import ReadError, Unavailable
from k3prov.inventory.secrets import redact
from k3prov.inventory.settings import DEFAULT_LINES, MAX_LINES, Options
from k3prov.ops.diagnose.collect import ModuleRunner, units

KNOWN_SERVICES = tuple(dict.fromkeys((*paths.SERVICES, *paths.FRONT, *paths.HOST_UNITS)))
_OF_NO_ENGINE = (*paths.FRONT, paths.FIREWALL)

Log = tuple[LogLine, ...] | Unavailable


class JournalHost(RemoteHost, ModuleRunner, Protocol):
    pass


def line_limit(options: Options) -> int:
    return options.lines or (MAX_LINES if options.since else DEFAULT_LINES)


def named_services(options: Options) -> tuple[str, ...]:
    """A unit's name, such as k3prov-vllm.service, stands for its service."""
    return tuple(dict.fromkeys(paths.service_of(name.lower()) for name in options.service))


def selected_services(options: Options, candidates: tuple[str, ...]) -> list[str]:
    """On a selected host."""
    names = named_services(options) or dict.fromkeys(candidates)
    return [name for name in names if not (options.only_engine and name in _OF_NO_ENGINE)]


def selected_hosts(options: Options, observations: Mapping[str, Observation | Unavailable]) -> list[str]:
    """Raises InputError for an engine or a service that no host has."""
    read = {host: result.deployed for host, result in observations.items() if isinstance(result, Observation)}
    unread = [host for host in observations if host not in read]
    known = dict.fromkeys((*KNOWN_SERVICES, *(name for deployed in read.values() for name in deployed.units)))
    for name in named_services(options):
        if name not in known:
            raise unknown("--service (k3prov_service)", name, known)
        if options.only_engine and name in _OF_NO_ENGINE:
            raise InputError(f"--service {name} is part of no engine, so it cannot go with --engine.")
    if not options.only_engine:
        return list(observations)
    states = {host: state for host, deployed in read.items() if (state := deployed.state) and state.engine}
    ranks = {host: state for host, state in states.items() if state.engine == options.only_engine}
    if not ranks and not unread:
        flag, engines = "--engine (k3prov_only_engine)", dict.fromkeys(str(s.engine) for s in states.values())
        if engines:
            raise unknown(flag, options.only_engine, engines)
        raise InputError(f"{flag}: these hosts have no engine. To read an earlier one's log, leave it out.")
    # Where none of its hosts answered, any that did not may be one.
    members = {host for state in ranks.values() for host in state.engine_hosts} if ranks else set(unread)
    return [host for host in observations if host in ranks or (host in unread and host in members)]


def read_logs(remote: JournalHost, options: Options, recorded: bool) -> Observation | Unavailable:
    """The host filters its journal, so that the last N lines are N lines to show."""
    observation = observe(remote, log_lines=line_limit(options) if recorded else 0)
    if isinstance(observation, Unavailable):
        return observation
    state = observation.deployed.state
    if options.only_engine and options.only_engine != (state and state.engine):
        return replace(observation, logs={})
    names = selected_services(options, (*paths.SERVICES, *observation.deployed.units))
    if recorded:
        logs = {name: _filtered(log, options) for name, log in observation.logs.items() if name in names}
        return replace(observation, logs=logs)
    selection = {"lines": line_limit(options), "since": options.since, "probes": options.probes}
    try:
        results = remote.run("journal", units=units(names), **selection)["services"]
    except ReadError as error:
        return error.unavailable
    return replace(observation, logs={name: _log(results[name], remote.secrets) for name in names})


def _filtered(log: Log, options: Options) -> Log:
    if isinstance(log, Unavailable):
        return log
    start_us = epoch_of(options.since, time.time()) * 1e6
    recent = (line for line in log if line.time_us >= start_us)
    return tuple(line for line in recent if options.probes or not is_passed_probe(line.text))


def _log(result: Mapping[str, Any], secrets: Mapping[str, str]) -> Log:
    if "error" in result:
        return Unavailable(result["error"])
    lines = [replace(line, text=redact(line.text, secrets)) for line in read_journal(result["entries"])]
    if searched_to := result["searched_to"]:
        text = f"k3prov: older lines are left out. Skipping the probes back to here took {SEARCH_S} s."
        lines.insert(0, LogLine(int(searched_to * 1e6), "", 0, text, from_systemd=False))
    return tuple(lines)
