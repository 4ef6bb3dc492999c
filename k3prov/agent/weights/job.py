"""A host's staging job: verify what is there, get the rest, and serve it until no peer needs it."""

from __future__ import annotations

import contextlib
import os
import resource
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .. import page_cache
from .base import EVICT, Json, error_message, read_json
from .hub import discard_leftovers
from .hub_errors import HubError
from .inbox import Inbox
from .integrity import cores
from .listing import File
from .local_model import LocalModel
from .peer_server import PeerServer
from .peers import Peers
from .progress import JobProgress
from .spec import JobSpec, parse_spec
from .store import Store
from .transfer import Transfer

_LINGER_S, _NOTIFY_THREADS = 2, 16
_EVICT_EVERY_S = 5


def run(spec: JobSpec) -> None:
    wake, progress = threading.Event(), JobProgress(spec)
    server, peers = PeerServer(spec.access, wake.set), Peers(spec.access, spec.grace, wake.set)
    failure, evicts = None, spec.evict and page_cache.is_needed()
    if evicts:
        threading.Thread(target=_keep_off_gpus, args=(spec,), daemon=True).start()
    contents: dict[str, str] = {}
    try:
        server.start()
        contents = _stage(spec, progress, server, peers, wake)
    except Exception as error:
        failure = error
    # A host that has failed still serves what it has.
    server.publish(checking=False, wants=[], hub_failed=isinstance(failure, HubError) and failure.all_hosts)
    if evicts:
        page_cache.evict(spec.folders)
    server.publish(result=progress.end(error_message(failure) if failure else None, contents))
    print(error_message(failure) if failure else "Done.", flush=True)
    progress.add_results(_wait_for_peers(spec, server, peers, wake))


def _wait_for_peers(
    spec: JobSpec, server: PeerServer, peers: Peers, wake: threading.Event
) -> dict[str, Json]:
    """Returns the last progress of the hosts whose jobs now end. The first to have all sends them round."""
    own = {spec.access.host: server.status.result or {}}
    results = dict(own)
    others = [name for name in spec.access.addresses if name != spec.access.host]
    for name in others:
        while not (server.results or (status := peers.status(name)).result or status.is_gone):
            wake.wait(_LINGER_S)
            wake.clear()
        if server.results:
            return server.results
        results |= {name: status.result} if status.result else {}
    if results.keys() != spec.access.addresses.keys():
        return own  # a host that this one cannot reach may still need the others
    with ThreadPoolExecutor(_NOTIFY_THREADS) as pool:
        pool.map(lambda name: peers.notify(name, {"results": results}), others)
    return results


def _keep_off_gpus(spec: JobSpec) -> None:
    """An engine may be serving here. Until the cache reaches its GPUs, it speeds up hashing and copying."""
    while True:
        time.sleep(_EVICT_EVERY_S)
        if page_cache.cached_on_gpus() > page_cache.TOLERATED_BYTES:
            page_cache.evict(spec.folders)


def _stage(
    spec: JobSpec, progress: JobProgress, server: PeerServer, peers: Peers, wake: threading.Event
) -> dict[str, str]:
    """Returns the hash of each entry's shards."""
    store = Store(spec.paths)
    models = [LocalModel(task, spec.paths, spec.access.host, store, progress) for task in spec.tasks]
    to_stage = [local for local in models if not local.task.serve_only]
    for local in to_stage:
        with contextlib.suppress(OSError):
            discard_leftovers(local.writer.incoming)
        # Now, and not after an hour of hashing.
        local.writer.require_space(local.missing)
        local.writer.begin()

    def check(local: LocalModel, file: File) -> None:
        local.check(file)
        if checksum := local.verified.get(file):
            server.offer(local.task.key_of(file), local.folder / file.name, file.size, checksum.digest)

    to_hash = sum(local.bytes_to_hash(file) for local in to_stage for file in local.task.files)
    progress.begin("verifying", to_hash)
    pairs = [(local, file) for local in models for file in local.task.files]
    with ThreadPoolExecutor(cores()) as pool:
        list(pool.map(lambda pair: check(*pair), pairs))
    for local in to_stage:
        local.check_repairable()
    wants = [local.task.key_of(file) for local in to_stage for file in local.wanted]
    server.publish(checking=False, wants=wants)
    for local in to_stage:
        Transfer(Inbox(local, server, progress, spec.streams, wake), spec, peers, wake).run()
        local.record()
    return store.contents


if __name__ == "__main__":
    os.umask(0o022)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # two sockets for each peer
    job = parse_spec(read_json(Path(sys.argv[1])))
    if sys.argv[2:] != [EVICT]:
        run(job)
    elif page_cache.is_needed():
        page_cache.evict(job.folders)
    # Copies that a failure left behind must not hold the unit up. systemd ends them.
    os._exit(0)
