"""`save` on a host that has the image, piped into `load` on one that lacks it."""

from __future__ import annotations

import os
import re
import select
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from subprocess import DEVNULL, PIPE, Popen
from typing import IO, Any, Callable

from ...peer.channel import Channel
from ...process import CommandError, environment
from ..fetch import STALLED_S
from .spec import HEARTBEAT_S

_BUFFER_BYTES = 2**20


@contextmanager
def _running(argv: list[str], **streams: Any) -> Iterator[Popen[bytes]]:
    with Popen(argv, env=environment(), **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def _last_line(log: IO[bytes]) -> str:
    log.seek(0)
    return log.read().decode(errors="replace").strip().rpartition("\n")[2][:500]


def send_archive(channel: Channel, runtime: str, image_id: str) -> None:
    argv = [runtime, "save", image_id]
    with tempfile.TemporaryFile() as log, _running(argv, stdin=DEVNULL, stdout=PIPE, stderr=log) as process:
        assert process.stdout
        sent_at = time.monotonic()
        while time.monotonic() < sent_at + STALLED_S:
            # Docker writes the whole archive to its own folder before it prints a byte.
            if not select.select([process.stdout], [], [], HEARTBEAT_S)[0]:
                channel.send({"bytes": 0})
            elif data := os.read(process.stdout.fileno(), _BUFFER_BYTES):
                channel.send({"bytes": len(data)})
                channel.socket.sendall(data)
                sent_at = time.monotonic()
            else:
                failed = process.wait() != 0
                channel.send({"error": f"{runtime} save: {_last_line(log)}"} if failed else {"ended": True})
                return


def load_archive(channel: Channel, runtime: str, report: Callable[[int], None]) -> str:
    """Returns the image's ID. The runtime verifies each layer. Raises OSError or CommandError."""
    channel.send({"operation": "archive"})
    argv = [runtime, "load", "--quiet"]
    with tempfile.TemporaryFile() as log, _running(argv, stdin=PIPE, stdout=log, stderr=log) as process:
        assert process.stdin
        with suppress(BrokenPipeError), process.stdin:
            _receive(channel, process.stdin, report)
        process.wait()
        if loaded := re.fullmatch(r"Loaded image ID: (sha256:[0-9a-f]{64})", line := _last_line(log)):
            return loaded[1]
        raise CommandError(f"{runtime} load: {line}")


def _receive(channel: Channel, pipe: IO[bytes], report: Callable[[int], None]) -> None:
    buffer, received = memoryview(bytearray(_BUFFER_BYTES)), 0
    while "ended" not in (message := channel.receive()):
        if "error" in message:
            raise ConnectionError(message["error"])
        end = received + message["bytes"]
        while received < end:
            received += pipe.write(buffer[: channel.read_into(buffer[: end - received])])
        report(received)
