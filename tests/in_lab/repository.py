"""Signed apt repositories on the lab's network: Debian's real packages, and stand-ins in NVIDIA's layout."""

import hashlib
import inspect
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from email.utils import formatdate
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from tests import lab
from tests.in_lab import vendor
from tests.lab import programs, trees
from tests.lab.cache import cached
from tests.lab.shell import call

# What a bare host is purged of, and what else prepare may ask of Debian.
PURGED = ("docker.io", "containerd", "runc", "iproute2")
WANTED: tuple[str, ...] = (
    *PURGED,
    "python3-apt",
    "rdma-core",
    "ibverbs-providers",
    "perftest",
    "nftables",
    "rsync",
)
WANTED += ("ufw", "firewalld")


def debian_packages(name, wanted):
    """A folder of the packages that a lab host lacks for `wanted`, got with this machine's apt."""

    def build(folder):
        for name in ("lists/partial", "debs/partial"):
            (folder / name).mkdir(parents=True)
        places = {"State::lists": folder / "lists", "Cache::archives": folder / "debs", "Cache": folder}
        places["State::status"] = tree / "var/lib/dpkg/status"
        apt = ["apt-get", "-oDebug::NoLocking=1", *(f"-oDir::{name}={path}" for name, path in places.items())]
        subprocess.run([*apt, "update"], capture_output=True, timeout=600, check=False)
        call(*apt, "install", "--yes", "--download-only", "--reinstall", "--no-install-recommends", *wanted)
        shutil.rmtree(folder / "lists")

    tree = trees.host()
    return cached(name, build, wanted, tree.name) / "debs"


def _pack(package, folder):
    root = folder / "root"
    control = (
        f"Package: {package.name}\nVersion: {package.version}\nArchitecture: all\n"
        f"Maintainer: k3prov tests\nDescription: a stand-in\n{package.relations}"
    )
    for path, text in (package.files | {"DEBIAN/control": control}).items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
        (root / path).chmod(0o755 if text.startswith("#!") else 0o644)
    call("chmod", "--recursive", "go+rX", root)
    call("dpkg-deb", "--root-owner-group", "--build", root, folder / f"{package.name}_{package.version}.deb")
    shutil.rmtree(root)


def _digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _index(folder, gpg):
    index, release = folder / "Packages", folder / "Release"
    stanzas = [
        f"{call('dpkg-deb', '--field', deb)}Filename: ./{deb.name}\n"
        f"Size: {deb.stat().st_size}\nSHA256: {_digest(deb)}\n"
        for deb in sorted(folder.glob("*.deb"))
    ]
    index.write_text("\n".join(stanzas))
    release.write_text(
        f"Date: {formatdate(usegmt=True)}\nSHA256:\n {_digest(index)} {index.stat().st_size} Packages\n"
    )
    call(*gpg, "--clearsign", "--output", folder / "InRelease", release)


def _site():
    def build(folder):
        programs.install("gpg", "gpg-agent")
        (folder / "debian").mkdir()
        for deb in debian.glob("*.deb"):
            # apt writes a version's colon as %3a, which would be decoded on the way to the file.
            shutil.copy(deb, folder / "debian" / deb.name.replace("%", "_"))
        for place, packages in offered.items():
            (folder / place).mkdir(parents=True, exist_ok=True)
            for package in packages:
                _pack(package, folder / place)
        home = folder / "gpg"
        home.mkdir(mode=0o700)
        gpg = ("gpg", "--homedir", home, "--batch", "--passphrase=", "--pinentry-mode=loopback")
        try:
            call(*gpg, "--quick-generate-key", "k3prov tests", "ed25519", "sign", "never")
            for place in offered:
                _index(folder / place, gpg)
            for key in ("debian/key.asc", *vendor.KEYS):
                call(*gpg, "--armor", "--output", folder / key, "--export")
        finally:
            call("gpgconf", "--homedir", home, "--kill", "all")
        shutil.rmtree(home)

    debian, offered = debian_packages("prepare-debian", WANTED), vendor.offered()
    return cached("prepare-site", build, debian.name, offered, inspect.getsource(sys.modules[__name__]))


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def served(cluster):
    """Make the site every host's only source of packages, and yield its URL."""
    site = _site()
    with ThreadingHTTPServer((lab.MACHINE_ADDRESS, 0), partial(_Quiet, directory=site)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://{lab.MACHINE_ADDRESS}:{server.server_port}"
        try:
            for host in cluster.hosts:
                source = f"deb [signed-by=/etc/apt/lab.asc] {url}/debian /"
                command = f"cat > /etc/apt/lab.asc && echo '{source}' > /etc/apt/sources.list"
                assert host.run(command, stdin=(site / "debian/key.asc").read_text()).returncode == 0
            yield url
        finally:
            server.shutdown()
