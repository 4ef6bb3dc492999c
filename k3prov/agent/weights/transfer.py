"""Gets the files that a model lacks on this host: from the host before it in the chain, or from the hub.

Every host takes the files in the same order, so each receives those that the one before it is receiving.
"""

from __future__ import annotations

import threading
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Callable

from ..peer.channel import Channel
from ..text import size_text
from .base import StageError
from .chain import NO_HUB_LEVEL, Measurement, Position, SlowHostDetector, choose_source, nearest_source
from .download import Downloader
from .hub_errors import HubError
from .inbox import TRIES, Inbox
from .listing import File
from .peers import Peers, reason, receive_file
from .spec import JobSpec

_TICK_S, _RETRY_S = 0.25, 0.5
_MIN_WINDOW_S, _MAX_WINDOW_S = 2, 30  # over which a rate is measured. It grows with the time that has passed
_CHECK_SPACE_S = 30


@dataclass
class _Stream:
    files: list[File]
    source: str | None  # None is the hub
    levels: tuple[int, int] = (0, 0)  # this host's and the source's, when it began
    channel: Channel | None = None
    is_rerouted: bool = False


class Transfer:
    def __init__(self, inbox: Inbox, spec: JobSpec, peers: Peers, wake: threading.Event) -> None:
        self._inbox, self._server = inbox, inbox.server
        self._local, self._task = inbox.local, inbox.local.task
        self._spec, self._peers, self._wake = spec, peers, wake
        self._downloader = Downloader(inbox, spec)
        self._streams: dict[Future[None], _Stream] = {}
        self._failures: Counter[tuple[File, str]] = Counter()
        self._errors: dict[File, str] = {}
        self._space_check: Future[None] | None = None
        self._detector = SlowHostDetector()
        self._began = self._space_checked = time.monotonic()
        self._window = self._began, 0  # when it began, and the bytes that had arrived by then
        self._was_idle = threading.Event()  # within the window

    def run(self) -> None:
        total = sum(file.size for file in self._local.wanted)
        self._inbox.progress.begin("waiting", total, self._local.writer.incoming)
        pool = ThreadPoolExecutor(self._spec.streams + 2)  # and the hub's client, and the check of the space
        try:
            while True:
                self._wake.clear()
                for ended in [future for future in self._streams if future.done()]:
                    del self._streams[ended]
                    ended.result()
                if not (self._inbox.is_storing() or self._streams or self._local.wanted):
                    return
                self._reroute()
                self._measure()
                self._assign(pool)
                self._check_space(pool)
                self._wake.wait(_TICK_S)
        finally:
            self._downloader.abort()
            for stream in self._streams.values():
                _interrupt(stream)
            self._server.publish(rate=0, downloading=False)
            pool.shutdown(wait=False)

    @property
    def _position(self) -> Position:
        return Position(self._task.peers, self._spec.access.host, self._server.status.level)

    def _assign(self, pool: ThreadPoolExecutor) -> None:
        def start(stream: _Stream, work: Callable[[_Stream], None]) -> None:
            future = pool.submit(work, stream)
            self._streams[future] = stream
            future.add_done_callback(lambda _: self._wake.set())

        busy = {file for stream in self._streams.values() for file in stream.files}
        position, for_client, awaited = self._position, [], None
        status = cache(self._peers.status)  # one that changed meanwhile would start later files first
        for file in (file for file in self._inbox.missing() if file not in busy):
            if len(self._streams) >= self._spec.streams + self._downloader.runs_client:
                break
            excluded = self._excluded(file)
            load = Counter(stream.source for stream in self._streams.values())
            action, peer = choose_source(position, self._task.key_of(file), status, excluded, load)
            if action == "copy" and peer:
                start(_Stream([file], peer, (position.level, status(peer).level)), self._copy)
            elif action == "wait":
                awaited = awaited or peer
            elif action != "download" or self._task.no_listing:
                raise self._no_source_error(file, action, peer)
            elif not self._may_download():
                break
            elif self._downloader.needs_client(file):
                for_client.append(file)
            else:
                start(_Stream([file], None), lambda stream: self._downloader.download(stream.files[0]))
        if for_client and not self._downloader.runs_client:
            self._downloader.runs_client = True
            start(_Stream(for_client, None), lambda stream: self._downloader.run_client(stream.files))
        self._show_activity(awaited)

    def _show_activity(self, awaited: str | None) -> None:
        sources = {stream.source for stream in self._streams.values()}
        if (None in sources) != self._server.status.downloading:
            self._server.publish(downloading=None in sources)
        if sources and not self._server.status.is_relay:
            self._server.publish(is_relay=True)
        if None in sources:
            activity = self._downloader.activity
        elif sources:
            activity = f"copying from {', '.join(sorted(map(str, sources)))}"
        else:
            activity = f"waiting for {awaited}" if awaited else "writing to the disk"
        self._inbox.progress.set_activity(activity)

    def _copy(self, stream: _Stream) -> None:
        (file,), peer = stream.files, str(stream.source)
        partial = self._inbox.open(file, self._was_idle.set)
        offset = partial.length
        try:
            with self._peers.connect(peer) as stream.channel:
                if stream.is_rerouted:
                    return
                key = self._task.key_of(file)
                digest = receive_file(stream.channel, key, partial, self._inbox.count, self._was_idle.set)
        except OSError as error:
            if not stream.is_rerouted:
                self._errors[file] = f" The copy from {peer} failed: {reason(error)}."
                if partial.length == offset:
                    self._failures[file, peer] += 1
                    time.sleep(_RETRY_S)
            return
        if digest is None:  # the damage began further up the chain, and is reported there
            self._inbox.discard(file)
        elif not self._inbox.finish(file, file.digest or digest, peer) and offset == 0:
            # All of it came from this peer, which holds its own copy to be good. It gets one more try.
            self._failures[file, peer] += TRIES - 1
            self._errors[file] = f" The copy from {peer} was damaged."
            self._inbox.progress.report_bad_copy(peer)

    def _excluded(self, file: File) -> list[str]:
        return [peer.name for peer in self._task.peers if self._failures[file, peer.name] >= TRIES]

    def _reroute(self) -> None:
        """Ends the copies whose source is no longer the right one. They continue from another."""
        for stream in self._streams.values():
            if stream.source and not stream.is_rerouted and not self._is_right_source(stream, stream.source):
                _interrupt(stream)
                self._window = time.monotonic(), self._inbox.received

    def _is_right_source(self, stream: _Stream, name: str) -> bool:
        source, position, (file,) = self._peers.status(name), self._position, stream.files
        key = self._task.key_of(file)
        if stream.levels != (position.level, source.level) or not (key in source.have or key in source.wants):
            return False
        # A host that joins late would otherwise share its source's link with the one behind it.
        nearest = nearest_source(position, key, self._peers.status, self._excluded(file))
        return nearest in (None, name) or self._peers.status(str(nearest)).connecting

    def _measure(self) -> None:
        now, (since, before) = time.monotonic(), self._window
        if not self._inbox.received and not self._streams:
            self._began, self._window = now, (now, 0)
        elif now - since >= min(max((now - self._began) / 10, _MIN_WINDOW_S), _MAX_WINDOW_S):
            self._window = now, self._inbox.received
            self._server.publish(rate=(self._inbox.received - before) / (now - since))
            if self._streams and not self._server.status.downloading:
                self._move_slow_host(self._server.status.rate)
            self._was_idle.clear()

    def _move_slow_host(self, rate: float) -> None:
        copies = [(str(stream.source), stream.files[0]) for stream in self._streams.values()]
        name = Counter(source for source, _ in copies).most_common(1)[0][0]
        is_backlog = all(self._task.key_of(file) in self._peers.status(peer).have for peer, file in copies)
        source = self._peers.status(name)
        known = [self._server.status, *self._peers.watched]
        measured = Measurement(rate, source, is_backlog, self._was_idle.is_set())
        move = self._detector.move(self._position, measured, known)
        if move is None:
            return
        print(f"{size_text(rate)}/s from {name}. {move.reason}.", flush=True)
        if move.is_source:
            request = {"move_behind": move.level}
            threading.Thread(target=self._peers.notify, args=(name, request), daemon=True).start()
        else:
            self._server.publish(level=move.level, rate_when_first=0 if source.is_relay else rate)

    def _may_download(self) -> bool:
        """A host with no route to the hub lets the others try first."""
        try:
            self._downloader.require_route()
        except HubError:
            if self._server.status.level >= NO_HUB_LEVEL:
                raise
            self._server.publish(level=NO_HUB_LEVEL)
            return False
        return True

    def _check_space(self, pool: ThreadPoolExecutor) -> None:
        """Stops before the disk is full, if something else has taken the space, such as the image."""
        if self._space_check and self._space_check.done():
            self._space_check.result()
            self._space_check = None
        if self._space_check is None and time.monotonic() - self._space_checked > _CHECK_SPACE_S:
            self._space_checked = time.monotonic()
            # In a thread, since a host whose disk hangs must still step out of the chain.
            self._space_check = pool.submit(self._local.writer.require_space, self._inbox.missing())

    def _no_source_error(self, file: File, action: str, peer: str | None) -> StageError:
        if action == "unreachable" and peer:
            return StageError(
                f"cannot copy from {peer}: {self._peers.status(peer).error}. Let the hosts reach each other "
                f"on TCP port {self._spec.access.port} (k3prov_stage_port), and stage again."
            )
        if action == "hub_failed":
            return StageError(f"waited for the download on {peer}, which failed.")
        return StageError(
            f"{self._local.describe([file])}. No other host has a good copy, and {self._task.no_listing}."
            f"{self._errors.get(file, '')} Repair the file, or if you changed it on purpose pass --upgrade."
        )


def _interrupt(stream: _Stream) -> None:
    stream.is_rerouted = True
    if stream.channel:
        stream.channel.interrupt()
