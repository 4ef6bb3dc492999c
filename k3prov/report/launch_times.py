"""Where the time went, for the engines that `apply` launched."""

from collections.abc import Mapping
from dataclasses import astuple

from k3prov.common.text import duration, table
from k3prov.facts.launch_times import LaunchLog, LaunchTimes, launch_times
from k3prov.plan.model import Plan


def times_by_engine(plan: Plan, logs: Mapping[str, LaunchLog | None]) -> dict[str, LaunchTimes]:
    """`logs` are by host. An engine whose times are unknown is left out."""
    times = {engine.name: launch_times([logs.get(host) for host in engine.hosts]) for engine in plan.engines}
    return {name: each for name, each in times.items() if each}


def launch_times_text(times: Mapping[str, LaunchTimes]) -> str | None:
    rows = [
        (name, *(None if seconds is None else duration(seconds) for seconds in astuple(each)))
        for name, each in times.items()
    ]
    return table([("ENGINE", "LAUNCH", "LOADING", "COMPILING", "GRAPHS", "WARM-UP"), *rows]) if rows else None
