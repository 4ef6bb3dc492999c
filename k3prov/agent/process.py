"""Running commands, and transient systemd units."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable
from subprocess import PIPE, CompletedProcess, Popen, TimeoutExpired

_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/snap/bin"
# The properties of a staging unit. An engine that is serving comes first.
LOW_PRIORITY = (
    *("Nice=10", "IOSchedulingClass=best-effort", "IOSchedulingPriority=7"),
    *("CPUWeight=20", "IOWeight=20"),
)


class CommandError(Exception):
    """A command is missing, timed out or failed."""


def environment() -> dict[str, str]:
    """The environment for commands: untranslated output, and the folders that a login's PATH may lack."""
    return {**os.environ, "LC_ALL": "C", "PATH": f"{os.environ.get('PATH', '')}:{_SYSTEM_PATH}".lstrip(":")}


def which(name: str) -> str | None:
    return shutil.which(name, path=environment()["PATH"])


def run(*argv: str, timeout: float | None = 120, stdin: str = "") -> CompletedProcess[str]:
    """Run a command and capture its output, whatever its exit status."""
    try:
        process = Popen(argv, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=environment())
    except OSError as error:
        raise CommandError(f"{argv[0]}: {error.strerror}") from None
    try:
        streams = process.communicate(stdin.encode(), timeout)
    except TimeoutExpired:
        process.kill()  # Not waited for: nvidia-smi on a faulty GPU outlives SIGKILL.
        raise CommandError(f"{argv[0]} did not finish in {timeout:.0f} s") from None
    return CompletedProcess(argv, process.returncode, *(data.decode(errors="replace") for data in streams))


def output(*argv: str, timeout: float = 120, stdin: str = "") -> str:
    """The output of a command that must succeed. The error is the last line of its stderr."""
    result = run(*argv, timeout=timeout, stdin=stdin)
    if result.returncode:
        errors = [line for line in result.stderr.splitlines() if line.strip() and "--help'" not in line]
        raise CommandError(errors[-1] if errors else f"{argv[0]} exited {result.returncode}")
    return result.stdout


def start_unit(unit: str, description: str, argv: Iterable[str], properties: Iterable[str]) -> None:
    """Run a command as a transient unit, which outlives the SSH connection and is removed when it ends."""
    options = [f"--unit={unit}", f"--description=k3prov: {description}", "--collect", "--quiet"]
    output("systemd-run", *options, *(f"--property={each}" for each in properties), *argv)


def unit_state(unit: str) -> str:
    """The unit's ActiveState. One that does not exist is inactive."""
    return run("systemctl", "is-active", unit).stdout.strip()


def stop_unit(unit: str) -> None:
    run("systemctl", "stop", unit, timeout=None)
