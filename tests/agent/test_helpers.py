"""The helpers that all host code shares."""

import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from k3prov.agent.files import write_atomic
from k3prov.agent.http_client import request
from k3prov.agent.routers import VllmRouter
from k3prov.agent.text import size_text
from tests.scenarios import closed_port


def test_a_write_has_its_mode_and_replaces_what_a_killed_one_left(tmp_path):
    (tmp_path / ".secret.draft").write_text("readable by all")
    write_atomic(tmp_path / "secret", "é", 0o600, sole_writer=True)
    assert os.listdir(tmp_path) == ["secret"]
    assert (tmp_path / "secret").read_bytes() == "é".encode()
    assert (tmp_path / "secret").stat().st_mode & 0o777 == 0o600


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write_atomic(tmp_path / "file", b"old")
    with pytest.raises(UnicodeEncodeError):
        write_atomic(tmp_path / "file", "\ud800")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]


@pytest.fixture
def server():
    """Redirects /moved, keeps a list of workers as vllm-router does, and logs each request."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            log.append(f"{self.command} {self.path}")
            self.send_response(302 if self.path == "/moved" else 200)
            self.send_header("Location", "/target")
            self.end_headers()
            joined = any(line.startswith("POST /add_worker") for line in log)
            self.wfile.write(b'{"urls": ["http://a:1@0"]}' if joined else b'{"urls": []}')

        do_POST = do_GET

    log = []
    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running.server_port, log
        running.shutdown()


def test_only_an_external_request_follows_a_redirect_or_uses_a_proxy(server, monkeypatch):
    port, log = server
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    assert request(f"http://127.0.0.1:{port}/moved", 5).status == 302
    assert request(f"http://127.0.0.1:{port}/moved", 5, external=True).status == 200
    assert log == ["GET /moved", "GET /moved", "GET /target"]

    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{port}")
    closed = f"http://127.0.0.1:{closed_port()}/page"
    with pytest.raises(ConnectionRefusedError):
        request(closed, 5)
    assert (request(closed, 5, external=True).status, log[-1]) == (200, f"GET {closed}")


def test_a_worker_joins_with_a_post_that_has_no_body(server):
    port, log = server
    assert VllmRouter("127.0.0.1", port).change(leave=[], join=["http://a:1"])
    assert log[1] == "POST /add_worker?url=http%3A%2F%2Fa%3A1"


def test_sizes_are_decimal_or_binary():
    assert [size_text(n) for n in (999, 1500_000, 1561 * 10**9)] == ["999 B", "1.5 MB", "1.56 TB"]
    assert [size_text(n, binary=True) for n in (2**30, 2**41)] == ["1,024 MiB", "2,048 GiB"]
