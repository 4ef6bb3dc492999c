"""The watchdog's access to its host: the units, the journal and the secrets."""

from __future__ import annotations

import json
import os
import socket
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..files import read_env_file, write_atomic
from ..process import CommandError, run
from ..restart_log import log_restart
from .config import Config

DEPLOYMENT_FILE = Path("/etc/k3prov/deployment.json")
REVISIONS_FILE = Path("/var/lib/k3prov/launches.json")
MAX_LOGS = 10
MAX_LINES = 20000
_SHORTEST_SECRET = 6
_PROPERTIES = "--property=Id,ActiveState,Job,InvocationID,ExecMainCode,ExecMainStatus"


def log(message: str) -> None:
    print(message, flush=True)


def output(*argv: str, timeout: float = 30) -> str:
    """The error is the first line printed, on either stream, since nvidia-smi explains itself on stdout."""
    result = run(*argv, timeout=timeout)
    if result.returncode:
        reason = (result.stderr or result.stdout).strip().partition("\n")[0]
        raise CommandError(f"{argv[0]}: {reason[:200] or f'status {result.returncode}'}")
    return result.stdout


def notify(message: str) -> None:
    """Notify systemd, as sd_notify does."""
    path = os.environ.get("NOTIFY_SOCKET")
    if path:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(message.encode(), "\0" + path[1:] if path.startswith("@") else path)


@dataclass(frozen=True)
class UnitsState:
    """The combined state of the rank's unit and its helpers."""

    exit: str = ""  # how the first of them that is not up has ended
    stopped: bool = False  # none is up, starting or stopping
    starting: bool = False  # the rank's unit waits for its turn, so `invocation` is of an earlier run
    invocation: str = ""


def read_rank(text: str) -> UnitsState:
    """Parse the output of `systemctl show`."""
    units = [dict(line.split("=", 1) for line in block.splitlines()) for block in text.strip().split("\n\n")]
    idle = [unit["ActiveState"] in ("inactive", "failed") for unit in units]
    queued = [bool(unit.get("Job")) for unit in units]
    ended = [unit for unit, is_idle, has_job in zip(units, idle, queued) if is_idle and not has_job]
    starting = idle[0] and queued[0]
    exit_text = _exit_reason(ended[0]) if ended else ""
    return UnitsState(exit_text, len(ended) == len(units), starting, units[0].get("InvocationID", ""))


def _exit_reason(unit: dict[str, str]) -> str:
    """Any end is a failure: vLLM exits with status 0 when its engine core has died."""
    name, status = unit["Id"].removesuffix(".service"), unit.get("ExecMainStatus")
    reasons = {"1": f"exited with status {status}", "2": f"was killed by signal {status}"}
    reasons["3"] = reasons["2"]
    return f"{name} {reasons.get(unit.get('ExecMainCode', ''), 'is not running')}"


def _read_field(path: Path, name: str) -> Any:
    """None if the JSON file is missing or damaged."""
    try:
        return json.loads(path.read_bytes())[name]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return None


class HostSystem:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()

    def rank(self) -> UnitsState:
        return read_rank(output("systemctl", "show", _PROPERTIES, *self._config.units))

    def start(self) -> None:
        output("systemctl", "start", "--no-block", *self._config.units)

    def stop(self) -> None:
        """This also cancels a start that is still queued."""
        output("systemctl", "stop", "--no-block", *self._config.units)

    def is_changing(self) -> bool:
        """Whether a command has begun a change on this host, and has not seen it serve."""
        return bool(_read_field(REVISIONS_FILE, "unsettled"))

    def log_restart(self, restart_id: str, result: str, reason: str) -> None:
        log_restart(restart_id, "vllm", _read_field(DEPLOYMENT_FILE, "engine"), result, reason)

    def secrets(self) -> dict[str, str]:
        return read_env_file(self._config.secrets)

    def redact(self, text: str) -> str:
        for value in sorted(self.secrets().values(), key=len, reverse=True):
            if len(value) >= _SHORTEST_SECRET:
                text = text.replace(value, "<hidden>")
        return text

    def save_logs(self, invocation: str) -> str:
        """Save the logs of the failed run and its helpers, and return the path. This never raises."""
        folder = Path(self._config.logs)
        path = folder / time.strftime("%Y%m%dT%H%M%SZ.log", time.gmtime())
        matches = [f"_SYSTEMD_INVOCATION_ID={invocation}", "+", f"INVOCATION_ID={invocation}"]
        journal = ["journalctl", "--quiet", "--no-pager", "--all", "--utc", "--output=short-iso-precise"]
        try:
            text = output(*journal, f"--lines={MAX_LINES}", *matches) if invocation else ""
            for helper in self._config.units[1:]:
                text += output(*journal, f"--lines={MAX_LINES // 100}", f"--unit={helper}")
            if not text:
                return ""  # The journal did not outlive a reboot.
            write_atomic(path, self.redact(text), 0o600, sole_writer=True)
            for old in sorted(folder.glob("*.log"))[:-MAX_LOGS]:
                old.unlink()
        except (CommandError, OSError) as error:
            log(f"The log of the failure could not be saved: {error}")
            return ""
        return str(path)
