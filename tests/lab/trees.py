"""The two Debian trees: one that hosts boot, and one that the images start from."""

from pathlib import Path

from .cache import cached
from .names import OPERATOR
from .shell import call

SUITE = "bookworm"
SLIM = tuple(f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in ("doc", "info", "locale", "man"))

HOST_PACKAGES = (
    "systemd,systemd-sysv,dbus,openssh-server,sudo,python3,iproute2,nftables,procps,curl,ca-certificates,"
    "docker.io,podman,crun,catatonit,rsync,openssl,keepalived"
)
HOST_SCRIPT = f"""
useradd --create-home --no-user-group --shell /bin/bash --password '*' {OPERATOR}
echo '{OPERATOR} ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/{OPERATOR}
chmod 440 /etc/sudoers.d/{OPERATOR}
rm -f /etc/ssh/ssh_host_* /etc/systemd/system/*.wants/podman* /etc/systemd/system/timers.target.wants/*
systemctl mask console-getty.service
: > /etc/resolv.conf
"""

IMAGE_PACKAGES = "python3,libnuma1,libgomp1,libstdc++6"


def host() -> Path:
    """Return the root folder that every host overlays."""

    def build(folder: Path) -> None:
        # Going through a tar keeps mmdebstrap's mounts out of the cache, should the build be killed.
        archive = folder / "root.tar"
        hook = f'--customize-hook=chroot "$1" sh -ec "{HOST_SCRIPT}"'
        _bootstrap(archive, "--variant=minbase", f"--include={HOST_PACKAGES}", hook)
        call("tar", "--extract", "--numeric-owner", "--file", archive, "--directory", folder)
        archive.unlink()

    return cached("host", build, SUITE, SLIM, HOST_PACKAGES, HOST_SCRIPT)


def image_base() -> Path:
    """Return the first layer of every image, as a tar."""

    def build(folder: Path) -> None:
        _bootstrap(folder / "layer.tar", "--variant=essential", f"--include={IMAGE_PACKAGES}")

    return cached("image-base", build, SUITE, SLIM, IMAGE_PACKAGES) / "layer.tar"


def nginx() -> Path:
    """Return a folder with Debian's nginx in it. The images' first layer has the libraries that it needs."""

    def build(folder: Path) -> None:
        archive = folder / "root.tar"
        _bootstrap(archive, "--variant=extract", "--include=nginx")
        call("tar", "--extract", "--file", archive, "--directory", folder, "--strip=3", "./usr/sbin/nginx")
        archive.unlink()

    return cached("nginx", build, SUITE)


def haproxy() -> Path:
    """Return a folder with Debian's HAProxy in `bin`, and in `lib` the libraries that only it needs."""

    def build(folder: Path) -> None:
        archive = folder / "root.tar"
        _bootstrap(archive, "--variant=extract", "--include=haproxy")
        for name, wanted in (
            ("bin", ["*/sbin/haproxy"]),
            ("lib", ["*/liblua5.3.so*", "*/libopentracing*.so*"]),
        ):
            (folder / name).mkdir()
            _extract_flat(archive, folder / name, *wanted)
        archive.unlink()

    return cached("haproxy", build, SUITE)


def udev() -> Path:
    """Return a folder with Debian's udevadm, and the udev rules of its rdma-core."""

    def build(folder: Path) -> None:
        archive = folder / "root.tar"
        _bootstrap(archive, "--variant=extract", "--include=udev,rdma-core")
        _extract_flat(archive, folder, "*/bin/udevadm", "*/rules.d/60-rdma-*")
        archive.unlink()

    return cached("udev", build, SUITE)


def _extract_flat(archive: Path, folder: Path, *wanted: str) -> None:
    options = ("--wildcards", "--transform=s,.*/,,")
    call("tar", "--extract", "--file", archive, "--directory", folder, *options, *wanted)


def _bootstrap(archive: Path, *options: str) -> None:
    # Its mounts are in a namespace of their own, so they end with it however it ends.
    call("unshare", "--mount", "mmdebstrap", "--mode=root", *SLIM, *options, SUITE, archive)
