"""Fetches from one host the lines that a diagnosis needs."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from k3prov.common import paths
from k3prov.facts import manifest
from k3prov.facts.observe import Observation
from k3prov.facts.recording import ReadError, Recording, Unavailable
from k3prov.inventory.secrets import redact
from k3prov.ops.diagnose.signatures import keywords

KERNEL, SAVED = " kernel", " saved"  # keys of `Journals.lines` for the kernel's log and the watchdog's copy


class ModuleRunner(Protocol):
    secrets: Mapping[str, str]

    def run(self, module: str, **arguments: Any) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Journals:
    """One host's relevant log lines, by service. Each starts with its timestamp."""

    lines: dict[str, tuple[str, ...]]
    clock_skew_s: float = 0  # how far its clock is known to be ahead of the controller's
    read_at: float | None = None  # by the controller's clock


def units(services: Iterable[str]) -> dict[str, str]:
    return {name: paths.unit(name) for name in services}


def read_journals(
    remote: ModuleRunner, observation: Observation, saved_log: str | None
) -> Journals | Unavailable:
    """`saved_log` is the file in which the watchdog has saved the log of the last failure."""
    # journalctl shows an unprivileged user an empty journal, which would pass for a healthy one.
    if isinstance(denied := observation.logs.get("vllm"), Unavailable):
        return denied
    unread = (paths.WATCHDOG, paths.PROXY_WATCHDOG, paths.KEEPALIVED)
    services = ["vllm", *(name for name in observation.deployed.units if name not in unread)]
    sent = time.time()
    try:
        result = remote.run("journal", units=units(services), keywords=list(keywords()), saved_log=saved_log)
    except ReadError as error:
        return error.unavailable
    skew = result["now"] - min(max(result["now"], sent), time.time())
    logs = result["services"] | {KERNEL: result["kernel"], SAVED: result["saved_log"]}
    redacted = {name: tuple(redact(line, remote.secrets) for line in log) for name, log in logs.items()}
    return Journals(redacted, skew, sent)


def recorded_journals(recording: Recording) -> Journals:
    """A recording holds the kernel's Xids, and no service's log."""
    results = [recording.commands.get(command) for command in (manifest.KERNEL_JOURNAL, manifest.KERNEL_RING)]
    lines = tuple(line for result in results if result for line in result["stdout"].splitlines())
    return Journals({KERNEL: lines})
