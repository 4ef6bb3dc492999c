"""Debian's docker-registry, with TLS and a login, and images made for it."""

import base64
import gzip
import hashlib
import io
import json
import random
import re
import socket
import ssl
import subprocess
import tarfile
import time
from collections import Counter
from contextlib import contextmanager, suppress
from urllib.request import Request, urlopen

from tests.lab import programs

USER, PASSWORD = "puller", "pa55 $w0rd:%\"'x"
LOGIN = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
# bcrypt of PASSWORD, at the lowest cost. The registry takes no other kind.
_HASH = "$2b$04$mWj5VuMIWtIdwSG00A11zubHAfLSTwo2qNvjdjpIZoNThQr1QIbHi"
_OCI = "application/vnd.oci.image"


def digest_of(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def noise_layer(seed, size):
    data, layer = random.Random(seed).randbytes(size), io.BytesIO()
    member = tarfile.TarInfo(f"noise-{seed}")
    member.size = size
    with tarfile.open(fileobj=layer, mode="w") as tar:
        tar.addfile(member, io.BytesIO(data))
    return layer.getvalue()


def layers_of(archive):
    with tarfile.open(archive) as tar:
        names = json.load(tar.extractfile("manifest.json"))[0]["Layers"]
        return [tar.extractfile(name).read() for name in names]


class Registry:
    def __init__(self, name, certificate, log):
        self.name, self.certificate, self._log = name, certificate, log
        self._log_read = 0
        self._tls = ssl.create_default_context(cafile=certificate)
        self._layers = {}

    def call(self, method, path, data=None, kind="application/octet-stream"):
        url = path if path.startswith("https:") else f"https://{self.name}/v2/{path}"
        headers = {"Authorization": f"Basic {LOGIN}", "Content-Type": kind}
        with urlopen(Request(url, data, headers, method=method), context=self._tls, timeout=120) as response:
            return response.headers

    def layers_sent(self):
        """By its access log since the last call, how many times over it sent each layer."""
        text = self._log.read_text()
        new, self._log_read = text[self._log_read :], len(text)
        sizes, sent = {blob["digest"]: blob["size"] for blob in self._layers.values()}, Counter()
        for digest, size in re.findall(r'"GET /v2/\S+/blobs/(\S+) \S+" 20[06] ([0-9]+)', new):
            sent[digest] += int(size)
        return sorted(size / sizes[digest] for digest, size in sent.items() if digest in sizes)

    def push(self, path, tag, layers, architectures=("amd64", "arm64")):
        """Returns each architecture's digest. A single one is pushed with no index."""
        entries = {}
        for architecture in architectures:
            platform = {"architecture": architecture, "os": "linux"}
            config = platform | {
                "config": {"Env": ["PATH=/usr/local/bin:/usr/bin:/usr/sbin"]},
                "rootfs": {"type": "layers", "diff_ids": list(map(digest_of, layers))},
            }
            manifest = {
                "config": self._blob(path, json.dumps(config).encode(), "config.v1+json"),
                "layers": [self._layer(path, layer) for layer in layers],
            }
            version = tag if len(architectures) == 1 else None
            entries[architecture] = self._put(path, version, "manifest", manifest) | {"platform": platform}
        if len(entries) > 1:
            self._put(path, tag, "index", {"manifests": list(entries.values())})
        return {architecture: entry["digest"] for architecture, entry in entries.items()}

    def _layer(self, path, layer):
        if (path, layer) not in self._layers:
            self._layers[path, layer] = self._blob(
                path, gzip.compress(layer, 0, mtime=0), "layer.v1.tar+gzip"
            )
        return self._layers[path, layer]

    def _blob(self, path, data, kind):
        upload = self.call("POST", f"{path}/blobs/uploads/", b"")["Location"]
        self.call("PUT", f"{upload}&digest={digest_of(data)}", data)
        return {"mediaType": f"{_OCI}.{kind}", "digest": digest_of(data), "size": len(data)}

    def _put(self, path, tag, kind, document):
        kind = f"{_OCI}.{kind}.v1+json"
        data = json.dumps({"schemaVersion": 2, "mediaType": kind} | document).encode()
        self.call("PUT", f"{path}/manifests/{tag or digest_of(data)}", data, kind)
        return {"mediaType": kind, "digest": digest_of(data), "size": len(data)}


@contextmanager
def serving(address, folder):
    programs.install("docker-registry")
    with socket.socket() as unused:
        unused.bind((address, 0))
        name = f"{address}:{unused.getsockname()[1]}"
    certificate, key = folder / "registry.crt", folder / "registry.key"
    subject = ["-subj", "/CN=registry", "-addext", f"subjectAltName=IP:{address}"]
    kind = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2"]
    argv = ["openssl", "req", "-x509", *kind, *subject, "-keyout", key, "-out", certificate]
    subprocess.run(argv, check=True, capture_output=True)
    (folder / "htpasswd").write_text(f"{USER}:{_HASH}\n")
    settings = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder / "registry")}},
        "http": {"addr": name, "tls": {"certificate": str(certificate), "key": str(key)}},
        "auth": {"htpasswd": {"realm": "lab", "path": str(folder / "htpasswd")}},
    }
    (folder / "registry.yml").write_text(json.dumps(settings))
    with (folder / "registry.log").open("w") as log:
        process = subprocess.Popen(
            ["docker-registry", "serve", folder / "registry.yml"], stdout=log, stderr=log
        )
    try:
        registry = Registry(name, certificate, folder / "registry.log")
        for _ in range(200):
            with suppress(OSError):
                registry.call("GET", "")
                break
            time.sleep(0.1)
        yield registry
    finally:
        process.terminate()
        process.wait()
        subprocess.run(["rm", "-rf", folder / "registry"], check=True)
