"""`logs -f`. Ansible gives each host a process. They write to one named pipe, whose reader merges by time."""

import fcntl
import json
import os
import select
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from k3prov.common.text import printable
from k3prov.facts.journal import read_journal
from k3prov.facts.observe import Observation
from k3prov.facts.recording import ReadError, Unavailable
from k3prov.inventory.secrets import redact
from k3prov.inventory.settings import Options
from k3prov.ops.diagnose.collect import ModuleRunner, units
from k3prov.ops.diagnose.logs import KNOWN_SERVICES, selected_services

PIPE = "K3PROV_FOLLOW_PIPE"  # names the pipe that the CLI reads

Entry = tuple[int, str, str]  # microseconds since the epoch, the service, the text

_WAIT_S = 10
_RETRY_S = 3
# A line is buffered this long, so that older lines from other hosts can still be sorted before it.
_BUFFER_S = 2


def lines_of(
    remote: ModuleRunner,
    observation: Observation | Unavailable,
    should_continue: Callable[[], bool],
    options: Options | None = None,
) -> Iterator[list[Entry]]:
    """The lines that the probe read, then new ones as they appear. An unreachable host is retried."""
    options = options or Options()
    logs = {} if isinstance(observation, Unavailable) else observation.logs
    shown = {name: log[-1].time_us for name, log in logs.items() if not isinstance(log, Unavailable) and log}
    for name, log in logs.items():
        if isinstance(log, Unavailable):
            yield [_notice(log.reason)]
            break
        yield [(line.time_us, name, line.text) for line in log]
    all_units, cursor, lost = units(selected_services(options, (*KNOWN_SERVICES, *logs))), None, False
    while should_continue():
        # An age says where to start. Later it would drop the lines of a host that was away.
        since = None if cursor and (options.since or "").startswith("-") else options.since
        selection = {"units": all_units, "since": since, "probes": options.probes}
        try:
            result = remote.run("journal", **selection, cursor=cursor, wait=0 if lost else _WAIT_S)
        except ReadError as error:
            yield (
                []
                if lost
                else [_notice(f"cannot be reached, and is tried again: {error.unavailable.reason}")]
            )
            lost = True
            time.sleep(_RETRY_S)
            continue
        lines = read_journal(result["entries"])
        new = [line for line in lines if cursor or line.time_us > shown.get(line.service, 0)]
        notices = [_notice("answers again")] if lost else []
        yield [*notices, *((line.time_us, line.service, redact(line.text, remote.secrets)) for line in new)]
        cursor, lost = result["cursor"], False


def _notice(text: str) -> Entry:
    return time.time_ns() // 1000, "k3prov", text


def _open(pipe: Path) -> int:
    """For reading and writing, so that neither end waits for the other."""
    with suppress(FileExistsError):
        os.mkfifo(pipe, 0o600)
    return os.open(pipe, os.O_RDWR)


def send(pipe: Path, host: str, batches: Iterable[list[Entry]]) -> None:
    with open(_open(pipe), "wb") as file:
        for batch in filter(None, batches):
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(json.dumps([host, batch]).encode() + b"\n")
            file.flush()
            fcntl.flock(file, fcntl.LOCK_UN)


@contextmanager
def merging(pipe: Path, show: Callable[[str], None]) -> Iterator[None]:
    descriptor, done = _open(pipe), threading.Event()
    thread = threading.Thread(target=_merge, args=(descriptor, show, done), daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(_BUFFER_S)
        os.close(descriptor)


def _merge(descriptor: int, show: Callable[[str], None], done: threading.Event) -> None:
    buffer: list[tuple[int, float, str]] = []  # the line's time, when it arrived, and its text
    rest = b""
    while True:
        ending = done.is_set()
        if select.select([descriptor], [], [], 0.1)[0]:
            *complete, rest = (rest + os.read(descriptor, 2**20)).split(b"\n")
            for host, batch in map(json.loads, complete):
                buffer += [(us, time.monotonic(), _format(us, host, name, text)) for us, name, text in batch]
            buffer.sort(key=lambda line: line[0])
        now = time.monotonic()
        due = [index for index, line in enumerate(buffer, start=1) if ending or now - line[1] > _BUFFER_S]
        if due:
            show("\n".join(line[2] for line in buffer[: due[-1]]))
            del buffer[: due[-1]]
        if ending:
            return


def _format(time_us: int, host: str, service: str, text: str) -> str:
    stamp = f"{datetime.fromtimestamp(time_us / 1e6, UTC):%FT%TZ}"
    return printable(f"{stamp}  {host}  {service:<8}  {text}").rstrip()
