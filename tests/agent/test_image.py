"""The programs that run on a host: the query of a registry, and the reading of a pull."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from k3prov.agent.image import fetch
from k3prov.agent.image.registry import RegistryClient
from tests.ops.stage.image.fleet import sha

CONFIG = json.dumps({"architecture": "arm64"})
MANIFEST = json.dumps(
    {"config": {"digest": sha(CONFIG), "size": len(CONFIG)}, "layers": [{"digest": sha("l"), "size": 7}]}
)
ENTRIES = [("unknown", "unknown", sha("attestation")), ("linux", "arm64", sha(MANIFEST))]
INDEX = json.dumps(
    {"manifests": [{"digest": d, "platform": {"os": o, "architecture": a}} for o, a, d in ENTRIES]}
)


@pytest.fixture
def hub():
    """As Docker Hub does, it hands out tokens, and sends for blobs elsewhere."""
    seen = {}
    bodies = {"list": INDEX, "single": MANIFEST, sha(MANIFEST): MANIFEST, sha("forged"): MANIFEST}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path, given = self.path.partition("?")[0], self.headers["Authorization"]
            seen[path] = given
            if path == "/token":
                self.answer(200, json.dumps({"token": "granted"}))
            elif path == "/storage":
                self.answer(200, CONFIG)
            elif given != "Bearer granted":
                self.answer(401, "", ("WWW-Authenticate", f'Bearer realm="http://{name}/token",service="s"'))
            elif "/blobs/" in path:
                self.answer(307, "", ("Location", "/storage"))
            else:
                self.answer(200, bodies[path.rpartition("/")[2]])

        def answer(self, status, body, *headers):
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body.encode())

        def handle(self):
            if self.rfile.peek(1).startswith(b"G"):
                super().handle()
            else:
                self.wfile.write(b"HTTP/1.0 400 Bad Request\r\n\r\n")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        name = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield name, seen
        server.shutdown()


@pytest.mark.parametrize("tag", ["list", "single"])
def test_a_tag_gives_the_digest_for_the_architecture(hub, tag):
    name, seen = hub
    repository = RegistryClient(name, "v", "bG9naW4=", insecure=True)
    assert repository.describe(tag, "arm64") == {
        "digest": sha(MANIFEST),
        "id": sha(CONFIG),
        "layers": {sha("l"): 7},
        "documents": {sha(MANIFEST): len(MANIFEST), sha(CONFIG): len(CONFIG)},
    }
    assert repository.describe(tag, "amd64") == {"architectures": ["arm64"]}
    assert seen["/token"] == "Basic bG9naW4=" and seen.get("/storage") is None
    with pytest.raises(ValueError, match="something else"):
        repository.describe(sha("forged"), "arm64")


def test_a_login_is_not_sent_in_the_clear_unless_the_engine_would(hub):
    name, seen = hub
    with pytest.raises(OSError, match="SSL"):
        RegistryClient(name, "v", "bG9naW4=", insecure=False).describe("list", "arm64")
    assert seen == {}


@pytest.mark.parametrize(
    ("bars", "done"),
    [
        (
            "\x1b[2K\raaaaaaaaaaaa: Downloading [==>  ]  1.5MB/4MB\r\x1b[1Bbbbbbbbbbbbb: Already exists \r",
            1_501_000,
        ),
        ("aaaaaaaaaaaa: Extracting [>  ]  32.77kB/4MB\r", 4_000_000),
        (
            "Copying blob aaaaaaaaaaaa [=>--] 1.0MiB / 3.8MiB\r\nCopying blob bbbbbbbbbbbb done  \r\n",
            2**20 + 1000,
        ),
    ],
)
def test_both_engines_bars_are_read(bars, done):
    meter = fetch.PullProgress({f"sha256:{'a' * 64}": 4_000_000, f"sha256:{'b' * 64}": 1000})
    for character in bars:
        meter.feed(character)
    assert (meter.totals()["bytes"], meter.totals()["total"], meter.last_line) == (done, 4_001_000, "")


@pytest.mark.parametrize(
    ("first", "ends", "tries"),
    [
        ("print('toomanyrequests: slow down')", "done", 2),
        ("print('aaaaaaaaaaaa: Downloading 1MB/4MB\\nunexpected EOF')", "done", 2),
        ("print('aaaaaaaaaaaa: Downloading 1MB/4MB', flush=True); time.sleep(60)", "done", 2),
        ("print('aaaaaaaaaaaa: Downloading 1MB/4MB\\nno space left on device')", "failed", 1),
        ("print('manifest for reg:503/v:429 not found')", "failed", 1),
    ],
)
def test_a_pull_is_tried_again_only_where_that_can_help(tmp_path, monkeypatch, first, ends, tries):
    monkeypatch.setattr(fetch, "PAUSES_S", (0,))
    monkeypatch.setattr(fetch, "STALLED_S", 1.5 if "sleep" in first else 60)
    monkeypatch.chdir(tmp_path)
    script = (
        f"import time\nlog = open('tries', 'ab', 0)\nlog.write(b'.')\nif log.tell() == 1:\n {first}; exit(1)"
    )
    (tmp_path / "pull").write_text(script)
    (tmp_path / "private").mkdir()
    order = {"argv": [sys.executable, "pull"], "layers": {}, "env": {}}
    (tmp_path / "private" / "job.json").write_text(json.dumps(order))
    fetch.main(tmp_path)
    assert json.loads((tmp_path / "state.json").read_text())["state"] == ends
    assert len((tmp_path / "tries").read_text()) == tries
