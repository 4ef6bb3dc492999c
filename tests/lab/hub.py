"""A small Hugging Face hub for the real client to talk to, which can be told to misbehave."""

import hashlib
import json
import random
import re
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from .tiny import safetensors

_CHUNK = 2**16


def checkpoint(shards=3, size=200_000, seed=0):
    """A made-up model's files, by name."""
    names = [f"model-{number + 1:05}-of-{shards:05}.safetensors" for number in range(shards)]
    files = {name: safetensors(random.Random(f"{seed}{name}").randbytes(size)) for name in names}
    index = json.dumps({"weight_map": {f"layer{number}": name for number, name in enumerate(names)}})
    return files | {
        "config.json": b"{}\n",
        "model.safetensors.index.json": index.encode(),
        "vocab.txt": b"a\n",
    }


def is_large(name):
    return name.endswith((".safetensors", ".bin"))


def etag(name, content):
    if is_large(name):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class Hub(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, address):
        super().__init__((address, 0), _Handler)
        self.url = f"http://{address}:{self.server_port}"
        self.commits, self.branches = {}, {}
        self.token = None  # that every request must show
        self.refusals = Counter()  # how many more requests get a 429, by "api", "HEAD" or "GET"
        self.flips = Counter()  # how many more times each file is sent with a wrong byte
        self.gate = threading.Event()  # while it is clear, large files stop half way
        self.gate.set()
        self.rate = None  # bytes a second, for each download
        self.breaks = 0  # how many more downloads are cut off at the gate
        self.takes_ranges = self.lists_blobs = True
        self.storage = None  # the hub that large files are redirected to, as to a CDN
        self.sent, self.requests, self.ranges, self.tokens = Counter(), [], [], set()

    def publish(self, model, files, branch="main"):
        tags = {name: etag(name, content) for name, content in files.items()}
        commit = hashlib.sha1(json.dumps([model, tags]).encode()).hexdigest()
        self.commits[model, commit] = {name: (files[name], tag) for name, tag in tags.items()}
        self.branches[model, branch] = commit
        return commit

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        # As a proxy, it is sent the whole URL.
        hub, path = self.server, urlsplit(self.path).path
        hub.requests.append(self.path)
        hub.tokens.add(self.headers.get("Authorization"))
        listing = re.fullmatch(r"/api/models/([^/]+/[^/]+)/(?:revision|tree)/(.+)", path)
        match = listing or re.fullmatch(r"/([^/]+/[^/]+)/resolve/([^/]+)/(.+)", path)
        kind = "api" if listing else self.command
        if not match:
            return self._answer(404)
        if hub.refusals[kind] > 0:
            hub.refusals[kind] -= 1
            return self._answer(429, {"Retry-After": 0})
        if hub.token and self.headers.get("Authorization") != f"Bearer {hub.token}":
            return self._answer(401, {"X-Error-Code": "GatedRepo"})
        model, revision = match[1], unquote(match[2])
        commit = hub.branches.get((model, revision), revision)
        if (model, commit) not in hub.commits:
            return self._answer(404, {"X-Error-Code": "RevisionNotFound"})
        files = hub.commits[model, commit]
        if listing and "/tree/" in path:
            return self._tree(path, list(files.items()))
        if listing:
            siblings = [
                _sibling(n, *file) if hub.lists_blobs else {"rfilename": n} for n, file in files.items()
            ]
            return self._answer(
                200, body=json.dumps({"id": model, "sha": commit, "siblings": siblings}).encode()
            )
        # Hugging Face sends a small file to another of its own paths, which needs the token too.
        if hub.storage and (is_large(path) or "?" not in self.path):
            return self._answer(
                307, {"Location": f"{hub.storage.url if is_large(path) else ''}{path}?cached"}
            )
        return self._file(commit, unquote(match[3]), *files[unquote(match[3])])

    def _tree(self, path, files):
        """Two entries a page."""
        start = int(self.path.partition("cursor=")[2] or 0)
        rows = [_sibling(name, *file) for name, file in files[start : start + 2]]
        for row in rows:
            row |= {"type": "file", "path": row.pop("rfilename"), "oid": row.pop("blobId")}
            if lfs := row.get("lfs"):
                lfs["oid"] = lfs.pop("sha256")
        link = {"Link": f'<{self.server.url}{path}?cursor={start + 2}>; rel="next"'} if rows else {}
        folder = [{"type": "directory", "path": "docs", "oid": "0" * 40, "size": 0}] * (not rows)
        self._answer(200, link, json.dumps(rows + folder).encode())

    def _answer(self, status, headers=None, body=b""):
        self._head(status, {"Content-Length": len(body)} | (headers or {}))
        self.wfile.write(body)

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _file(self, commit, name, content, tag):
        hub, start = self.server, int(re.sub(r"\D", "", self.headers.get("Range", "")) or 0)
        start *= hub.takes_ranges
        hub.ranges += [start] if start else []
        headers = {"X-Repo-Commit": commit, "ETag": f'"{tag}"', "Content-Length": len(content) - start}
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        self._head(206 if start else 200, headers)
        if self.command == "HEAD":
            return
        if hub.flips[name] > 0:
            hub.flips[name] -= 1
            content = flipped(content)
        with suppress(OSError):
            for offset in range(start, len(content), _CHUNK):
                if is_large(name) and offset > len(content) // 2:
                    hub.gate.wait(600)
                    if hub.breaks > 0:
                        hub.breaks, self.close_connection = hub.breaks - 1, True
                        return
                self.wfile.write(chunk := content[offset : offset + _CHUNK])
                hub.sent[name] += len(chunk)
                time.sleep(len(chunk) / hub.rate if hub.rate else 0)


def flipped(content):
    return content[:-1] + bytes([content[-1] ^ 1])


def _sibling(name, content, tag):
    entry = {"rfilename": name, "size": len(content), "blobId": "0" * 40 if is_large(name) else tag}
    return entry | (
        {"lfs": {"size": len(content), "sha256": tag, "pointerSize": 130}} if is_large(name) else {}
    )


@contextmanager
def serving(address="127.0.0.1"):
    with Hub(address) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.gate.set()
            hub.shutdown()
