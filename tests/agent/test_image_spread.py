"""A chain of hosts in this process, each at a loopback address, with a scripted registry and runtime."""

import json
import random
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from k3prov.agent.http_client import request
from k3prov.agent.image.registry import RegistryClient
from k3prov.agent.image.spread import blobs, download, reroute, server, sources
from k3prov.agent.image.spread.blobs import BlobError, BlobRestartedError, BlobStore
from k3prov.agent.image.spread.job import SpreadJob
from k3prov.agent.image.spread.loopback import loopback_registry
from k3prov.agent.image.spread.spec import parse_spread
from tests.in_lab.registry import digest_of
from tests.scenarios import closed_port

LAYER = random.Random(1).randbytes(3 * 2**20)
DIGEST, HALF = digest_of(LAYER), len(LAYER) // 2
MANIFEST = json.dumps({"mediaType": "application/vnd.docker.distribution.manifest.v2+json"}).encode()
BODIES = {DIGEST: LAYER, digest_of(MANIFEST): MANIFEST}
PART = 2**16
IMAGE_ID = digest_of(b"archive")


class ScriptedRegistry(BaseHTTPRequestHandler):
    def handle(self):
        with suppress(OSError):
            if self.rfile.peek(1).startswith(b"G"):
                super().handle()
            else:
                self.wfile.write(b"HTTP/1.0 400 Bad Request\r\n\r\n")

    def log_message(self, *_):
        pass

    def do_GET(self):
        chain, body = self.server.chain, BODIES[self.path.rpartition("/")[2]]
        fault = chain.faults.pop(0) if chain.faults else None
        offset = int(self.headers.get("Range", "bytes=0-")[6:-1])
        chain.requests.append(offset)
        offset = 0 if fault == "no range" else offset
        self.send_response(fault if isinstance(fault, int) else 206 if offset else 200)
        self.send_header("Content-Length", str(len(body) - offset))
        self.end_headers()
        body = bytes(len(body)) if fault == "damage" else body
        for start in range(offset, HALF if fault == "cut" else len(body), PART):
            if start == HALF:
                chain.second_half.wait(10)
            time.sleep(0.02 if fault == "slow" else 0)
            self.wfile.write(body[start : start + PART])


class ChainHost:
    """The parts of a job, without the runtime."""

    def __init__(self, chain, spec):
        self.spec, self.sources, self._registry = spec, sources.Sources(spec), chain.registry
        self.store = BlobStore(spec, self._download)
        self.server = server.ChainServer(spec, self.store, "docker")

    def _download(self, blob):
        download.BlobDownload(blob, self.spec, self.sources, self._client).run()

    def _client(self):
        return RegistryClient(self._registry, "v", None, insecure=True)

    def read(self):
        while True:
            with suppress(BlobRestartedError):
                return self.store.get(DIGEST).read()

    def send_slowly(self):
        def spans(offset):
            for start, count in type(blob).spans(blob, offset):
                for part in range(start, start + count, PART):
                    time.sleep(0.1)
                    yield part, min(PART, start + count - part)

        blob = self.store.get(DIGEST)
        blob.spans = spans

    def route_around_slow_hosts(self):
        rerouter = reroute.Rerouter(self.spec, self.sources, self.store)
        threading.Thread(target=rerouter.run, daemon=True).start()


class LoopbackChain:
    def __init__(self, folder, registry):
        self.folder, self.registry, self.port = folder, registry, closed_port()
        self.faults, self.requests, self.started = [], [], []
        self.second_half = threading.Event()
        self.second_half.set()

    def order(self, name, count, **more):
        addresses = {f"n{n}": [[f"127.0.0.{n + 1}"]] for n in range(1, count + 1)}
        (self.folder / name).mkdir(exist_ok=True)
        return {
            "access": {"host": name, "port": self.port, "addresses": addresses},
            "chain": list(addresses),
            "repository": "v",
            "manifest": digest_of(MANIFEST),
            "sizes": {digest: len(body) for digest, body in BODIES.items()},
            "folder": str(self.folder / name),
        } | more

    def hosts(self, count, absent=(), **first):
        orders = (self.order(f"n{n}", count, **(first if n == 1 else {})) for n in range(1, count + 1))
        hosts = [ChainHost(self, parse_spread(order, "secret")) for order in orders]
        self.started = [host for host in hosts if host.spec.access.host not in absent]
        for host in self.started:
            host.server.start()
        return hosts

    def finish(self):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda host: host.server.finish(), self.started))


@pytest.fixture
def chain(tmp_path, monkeypatch):
    monkeypatch.setattr(download, "PAUSES_S", (0, 0))
    monkeypatch.setattr(sources, "STARTUP_S", 0)
    monkeypatch.setattr(server, "START_GRACE_S", 0.3)
    monkeypatch.setattr(blobs, "HEARTBEAT_S", 0.05)
    monkeypatch.setattr(reroute, "WINDOW_S", 0.25)
    with ThreadingHTTPServer(("127.0.0.1", 0), ScriptedRegistry) as registry:
        registry.chain = made = LoopbackChain(tmp_path, f"127.0.0.1:{registry.server_port}")
        threading.Thread(target=registry.serve_forever, args=(0.01,), daemon=True).start()
        yield made
        made.finish()
        registry.shutdown()


def until_half(blob):
    for start, count in blob.spans(0):
        if start + count >= HALF:
            return


def test_the_last_host_has_the_first_half_before_the_registry_has_sent_the_second(chain):
    chain.second_half.clear()
    hosts = chain.hosts(4)
    until_half(hosts[3].store.get(DIGEST))
    assert [host.store.received for host in hosts] == [HALF] * 4
    chain.second_half.set()
    assert all(host.read() == LAYER for host in hosts) and chain.requests == [0]
    assert [host.sources.used for host in hosts] == [{sources.REGISTRY}, {"n1"}, {"n2"}, {"n3"}]
    assert not any(path.is_file() for path in chain.folder.rglob("*"))


@pytest.mark.parametrize(("absent", "source"), [(["n2"], "n1"), (["n1", "n2"], sources.REGISTRY)])
def test_a_host_that_never_started_is_skipped(chain, absent, source):
    *_, n3, n4 = chain.hosts(4, absent)
    assert n4.read() == LAYER and chain.requests == [0] and n3.sources.used == {source}
    assert n3.sources.problems == dict.fromkeys(absent, f"port {chain.port}: connection refused")


def test_a_frozen_host_is_left_and_the_blob_continues_from_the_same_byte(chain, monkeypatch):
    monkeypatch.setattr(sources, "SILENCE_S", 0.5)
    n1, n2 = chain.hosts(2)
    n1.read()

    def freeze(_):
        yield 0, HALF
        time.sleep(5)

    n1.store.get(DIGEST).spans = freeze
    assert n2.read() == LAYER and chain.requests == [0, HALF] and n2.sources.problems == {"n1": "timed out"}


def test_damage_is_traced_to_its_sender_and_costs_the_registry_nothing(chain):
    _, n2, n3, n4 = chain.hosts(4)
    n2.read()
    n2.store.get(DIGEST).file.write(b"flipped")
    assert n4.read() == n3.read() == LAYER and chain.requests == [0]
    assert (n3.sources.problems, n4.sources.problems) == ({"n2": "it sent a damaged layer"}, {})


def test_a_host_that_cannot_store_a_layer_is_skipped(chain):
    _, n2, n3 = chain.hosts(3)
    (chain.folder / "n2").rmdir()
    assert n3.read() == LAYER and n3.sources.problems["n2"].startswith("cannot store a layer")
    with pytest.raises(BlobError, match="cannot store a layer: No such file"):
        n2.read()


@pytest.mark.parametrize(
    ("faults", "requests"),
    [([429, 503], [0, 0, 0]), (["cut"], [0, HALF]), (["cut", "no range"], [0, HALF]), ([401], [0, 0])],
)
def test_the_registrys_passing_faults_and_one_hosts_refusal_are_overcome(chain, faults, requests):
    chain.faults = list(faults)
    assert chain.hosts(3)[2].read() == LAYER and chain.requests == requests


@pytest.mark.parametrize(("fault", "reason"), [(404, "HTTP 404"), ("damage", "sent a damaged layer")])
def test_only_two_hosts_try_a_registry_that_keeps_failing(chain, fault, reason):
    chain.faults = [fault] * 9
    with pytest.raises(BlobError, match=reason):
        chain.hosts(5)[4].read()
    assert chain.requests.count(0) == 2


@pytest.mark.parametrize("slow", [["n2"], ["n2", "n3"]])
def test_slow_hosts_are_routed_around(chain, slow):
    hosts = chain.hosts(len(slow) + 2)
    for host in hosts[1:-1]:
        host.send_slowly()
    hosts[-1].route_around_slow_hosts()
    assert hosts[-1].read() == LAYER and chain.requests == [0] and "n1" in hosts[-1].sources.used


def test_a_slow_registry_moves_nobody(chain):
    chain.faults = ["slow"]
    *_, n3 = chain.hosts(3)
    n3.route_around_slow_hosts()
    assert n3.read() == LAYER and chain.requests == [0] and n3.sources.used == {"n2"}


def test_a_slow_first_host_is_left_for_the_registry(chain, monkeypatch):
    monkeypatch.setattr(reroute, "_WINDOWS_BEFORE_REGISTRY", 1)
    monkeypatch.setattr(reroute, "_WINDOWS_LEFT_FOR_REGISTRY", 5)
    n1, n2 = chain.hosts(2)
    n1.send_slowly()
    n2.route_around_slow_hosts()
    assert n2.read() == LAYER and len(chain.requests) == 2 and chain.requests[1] > 0


def test_a_host_with_containerds_store_serves_its_own_layer_files_and_fetches_nothing(chain):
    kept = chain.folder / "n1/io.containerd.content.v1.content/blobs/sha256"
    kept.mkdir(parents=True)
    (kept / DIGEST[7:]).write_bytes(LAYER)
    n1, n2 = chain.hosts(2, serve_only=True)
    assert n2.read() == LAYER and chain.requests == []
    assert n2.store.get(digest_of(MANIFEST)).read() == MANIFEST and not n1.sources.used
    with pytest.raises(BlobError, match="not part of the image"):
        n1.store.get(digest_of(b"another image's"))


def test_a_host_serves_until_the_last_one_has_finished_and_then_closes_its_port(chain):
    n1, _, n3 = chain.hosts(3, ["n2"])
    first = threading.Thread(target=n1.server.finish)
    first.start()
    first.join(1)
    assert first.is_alive() and n3.read() == LAYER
    n3.server.finish()
    first.join(5)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", chain.port))


def test_the_loopback_registry_wants_its_login_and_serves_only_the_image(chain):
    (host,) = chain.hosts(1)
    with loopback_registry(host.spec, host.store) as login:

        def get(path, **headers):
            url = f"http://127.0.0.1:{chain.port}/v2/k3prov/incoming/{path}"
            return request(url, 5, headers={"Authorization": f"Basic {login}"} | headers)

        assert get(f"blobs/{DIGEST}", Authorization="Basic b3RoZXI=").status == 401 and chain.requests == []
        manifest = get("manifests/job")
        assert manifest.body == MANIFEST and manifest.headers["Content-Type"] in MANIFEST.decode()
        assert get(f"blobs/{DIGEST}").body == LAYER
        assert get(f"blobs/{DIGEST}", Range=f"bytes={HALF}-")[:2] == (206, LAYER[HALF:])
        assert get(f"blobs/{IMAGE_ID}").status == get(f"manifests/{IMAGE_ID}").status == 404


RUNTIME = """\
import hashlib, sys
print(*sys.argv[1:], file=open(sys.argv[0] + ".log", "a"))
if sys.argv[1] == "save":
    {save}
elif sys.argv[1] == "load":
    print("Loaded image ID: sha256:" + hashlib.sha256(sys.stdin.buffer.read()).hexdigest())
elif "/incoming:" in sys.argv[2] and sys.argv[1] == "pull":
    sys.exit("rejected by policy")
"""


def run_job(chain, name, count, save="pass", **more):
    """Returns the job's last state, and the runtime's commands."""
    folder, spread = chain.folder / name, chain.order(name, count, **more)
    (folder / "private").mkdir()
    (folder / "docker").write_text(f"#!{sys.executable} -S\n{RUNTIME.format(save=save)}")
    (folder / "docker").chmod(0o755)
    job = {"argv": [str(folder / "docker"), "pull", "real"], "layers": {}, "env": {}}
    SpreadJob(folder, job | {"spread": spread, "secret": "secret"}).run()
    assert not (folder / "private").exists()
    return json.loads((folder / "state.json").read_text()), (folder / "docker.log").read_text().splitlines()


@pytest.mark.parametrize(
    ("save", "problem"),
    [
        ("print(end='archive')", None),
        ("print(end='damaged')", "n1: it sent another image"),
        ("sys.exit('no space left on device')", "save: no space left on device"),
    ],
)
def test_a_saved_image_is_loaded_and_the_usual_pull_follows_either_way(chain, monkeypatch, save, problem):
    monkeypatch.setattr(sources, "STARTUP_S", 5)
    monkeypatch.setattr(server, "START_GRACE_S", 1)
    with ThreadPoolExecutor(1) as pool:
        holder = pool.submit(run_job, chain, "n1", 2, save, saved_id=IMAGE_ID, serve_only=True)
        state, commands = run_job(chain, "n2", 2, saved_id=IMAGE_ID)
        assert holder.result()[1] == [f"save {IMAGE_ID}"]
    assert state["state"] == "done" and len(state["notes"]) == bool(problem)
    assert all(note.endswith(problem) for note in state["notes"])
    assert commands[-2:] == ["pull real", f"rmi 127.0.0.1:{chain.port}/k3prov/incoming:n2"]


def test_a_runtime_that_refuses_loopback_and_a_port_in_use_end_in_the_usual_pull(chain):
    with socket.create_server(("127.0.0.2", chain.port)):
        state, commands = run_job(chain, "n1", 1)
    assert state["state"] == "done" and "pull real" in commands
    assert state["notes"] == [
        f"did not pass the image on: cannot listen on port {chain.port} of 127.0.0.2: Address already in use",
        "pulled the image from the registry: rejected by policy",
    ]
