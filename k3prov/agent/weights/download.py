"""Downloads a model's files: over HTTP, which resumes and relays them, or else with the hub's own client."""

from __future__ import annotations

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from . import hub, hub_http
from .base import StageError
from .hub_errors import HubError
from .inbox import TRIES, Inbox
from .integrity import digest_of
from .listing import File
from .spec import JobSpec

_MAX_HTTP_BYTES = 50 * 10**9  # the hub serves a larger file only through Xet


class Downloader:
    def __init__(self, inbox: Inbox, spec: JobSpec) -> None:
        self._inbox, self._task, self._spec = inbox, inbox.local.task, spec
        self.runs_client = self._has_route = False
        self._only_client = hub_http.needs_client(spec.hub.env)
        self._failures: Counter[File] = Counter()
        self._waiting: tuple[str, int] | None = None  # why, and the bytes that had arrived by then
        self._aborted = threading.Event()

    @property
    def activity(self) -> str:
        if self._waiting and self._waiting[1] == self._inbox.received:
            return f"waiting for the hub ({self._waiting[0]})"
        return "downloading"

    def needs_client(self, file: File) -> bool:
        return self._only_client or file.size > _MAX_HTTP_BYTES

    def abort(self) -> None:
        self._aborted.set()

    def require_route(self) -> None:
        if not self._has_route:
            hub.require_route(self._spec.hub)
            self._has_route = True

    def download(self, file: File) -> None:
        partial = self._inbox.open(file)
        chunks = hub_http.content(
            self._spec.hub, self._task.model, self._task.commit, file, partial.length, self._wait
        )
        try:
            for chunk in chunks:
                if self._aborted.is_set():
                    return
                partial.append(chunk)
                self._inbox.count(len(chunk))
        except hub_http.UntrustedHubError:
            self._only_client = True
            return
        if not self._inbox.finish(file, str(file.digest), None):
            self._count_failure([file])

    def run_client(self, files: list[File]) -> None:
        folder, by_name = self._inbox.local.writer.incoming / "hub", {file.name: file for file in files}
        request = {"model": self._task.model, "revision": self._task.commit, "streams": self._spec.streams}

        def verify(file: File) -> None:
            digest, _ = digest_of(folder / file.name, file.digest, lambda _: None)
            self._inbox.count(file.size)
            if digest == file.digest:
                self._inbox.store(file, folder / file.name, digest, None)
            else:
                (folder / file.name).unlink()

        for file in files:
            self._inbox.discard(file)
        failure: StageError | None = None
        with ThreadPoolExecutor(self._spec.streams) as checkers:
            checks = []
            try:
                for name in hub.download(
                    self._spec.hub, request | {"files": list(by_name)}, folder, self._wait
                ):
                    checks.append(checkers.submit(verify, by_name[name]))
                    if self._aborted.is_set() or any(check.done() and check.exception() for check in checks):
                        break
            except hub.InterruptedClientError as error:
                failure = error
        for check in checks:
            check.result()
        if set(files) <= set(self._inbox.missing()):
            self._count_failure(files, failure)
        self.runs_client = False

    def _wait(self, reason: str) -> None:
        self._waiting = reason, self._inbox.received

    def _count_failure(self, files: list[File], cause: StageError | None = None) -> None:
        self._failures.update(files)
        if self._failures[files[0]] >= TRIES:
            reason = f"{files[0].name} came from the hub {TRIES} times, and never matched its listing"
            raise cause or HubError(reason, "Check the mirror or proxy", all_hosts=True)
