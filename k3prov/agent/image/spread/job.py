"""One host's job in a chain: job.py FOLDER

The image arrives under a temporary name, and the usual pull follows. That finds every layer in place, and
only adds the registry's digest, which nothing else can give an image in Docker. It also fetches whatever did
not arrive, so it is the way out of every failure here.
"""

from __future__ import annotations

import json
import os
import shutil
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...peer.listener import ListenError
from ...process import CommandError, output
from .. import fetch
from ..registry import RegistryClient
from ..runtime import write_login
from .archive import load_archive
from .blobs import Blob, BlobStore
from .download import BlobDownload
from .loopback import loopback_registry
from .reroute import Rerouter
from .server import ChainServer
from .sources import REGISTRY, Sources, reason_of
from .spec import incoming_name, parse_spread


class SpreadJob:
    def __init__(self, folder: Path, job: dict[str, Any]) -> None:
        self._folder, self._job, self._runtime = folder, job, job["argv"][0]
        self._spec = parse_spread(job["spread"], job["secret"])
        self._incoming = incoming_name(self._spec.access.port, folder.name)
        self._sources = Sources(self._spec)
        self._store = BlobStore(self._spec, self._download)
        self._server = ChainServer(self._spec, self._store, self._runtime)
        self._notes: list[str] = []
        self._published_at = 0.0

    def run(self) -> None:
        try:
            self._server.start()
        except ListenError as error:
            self._notes.append(f"did not pass the image on: {error}")
        threading.Thread(target=Rerouter(self._spec, self._sources, self._store).run, daemon=True).start()
        state = {"state": "done"} if self._spec.serve_only else self._fetch()
        shutil.rmtree(self._folder / "private")
        fetch.publish(self._folder, {**state, "notes": self._notes})
        self._server.finish()

    def _download(self, blob: Blob) -> None:
        BlobDownload(blob, self._spec, self._sources, self._registry).run()

    def _registry(self) -> RegistryClient:
        """A new one for each request, since a token lasts only minutes."""
        job = self._job
        return RegistryClient(job["registry"], self._spec.repository, job["login"], job["insecure"])

    def _fetch(self) -> dict[str, Any]:
        self._remove_incoming_name()  # the host may have restarted during an earlier job
        before = fetch.images_before(self._job)
        if problem := self._load() if self._spec.saved_id else self._pull_from_loopback():
            self._notes.append(f"pulled the image from the registry: {problem}")
        elif self._sources.problems:
            source = REGISTRY if REGISTRY in self._sources.used else "another host"
            self._notes.append(f"took layers from {source}: {self._peer_problems()}")
        error = fetch.run_with_retries(self._folder, self._job)
        self._remove_incoming_name()
        return fetch.conclude(self._job, before, error)

    def _peer_problems(self) -> str:
        return "; ".join(f"{name}: {problem}" for name, problem in list(self._sources.problems.items())[:3])

    def _remove_incoming_name(self) -> None:
        with suppress(CommandError):
            output(self._runtime, "rmi", self._incoming, timeout=600)

    def _pull_from_loopback(self) -> str | None:
        """Returns what went wrong."""
        plain_http = ["--tls-verify=false"] if self._runtime == "podman" else []
        argv = [self._runtime, "pull", *plain_http, self._incoming]
        try:
            with loopback_registry(self._spec, self._store) as login:
                address = self._incoming.partition("/")[0]
                env = self._job["env"] | write_login(self._folder / "private" / "loopback", address, login)
                job = {**self._job, "argv": argv, "env": env}
                # The runtime loses its connection if a damaged layer has to arrive anew.
                for _ in range(2):
                    progress = fetch.PullProgress(job["layers"])
                    if fetch.attempt(self._folder, job, progress):
                        return None
                    if errors := [blob.error for blob in self._store.blobs if blob.error]:
                        return str(errors[0])
                return progress.last_line or f"{self._runtime} gave no reason"
        except OSError as error:
            return f"cannot listen on port {self._spec.access.port} of loopback: {reason_of(error)}"

    def _load(self) -> str | None:
        """Returns what went wrong."""
        source = self._spec.chain[0]
        try:
            with self._sources.connect(source) as channel:
                image_id = load_archive(channel, self._runtime, self._report_load)
            output(self._runtime, "tag", image_id, self._incoming)
        except (OSError, CommandError) as error:
            return f"{source}: {reason_of(error)}"
        return None if image_id == self._spec.saved_id else f"{source}: it sent another image"

    def _report_load(self, received: int) -> None:
        if time.monotonic() > self._published_at + 0.5:
            fetch.publish(self._folder, {"state": "running", "bytes": received, "from": self._spec.chain[0]})
            self._published_at = time.monotonic()


def main(folder: Path) -> None:
    job = json.loads((folder / "private" / "job.json").read_text())
    os.environ.update(job["env"])  # for its proxies
    SpreadJob(folder, job).run()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
