"""The lab's container images, written as archives that `docker load` and `podman load` both read."""

import hashlib
import io
import json
import platform
import tarfile
from collections.abc import Mapping
from pathlib import Path

from k3prov.plan import balancer

from . import environments, trees
from .cache import cached
from .names import IMAGES, SOURCE, VLLM_CONTAINER_ARGS, VLLM_ENV

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
ROUTER_ENV = "/opt/router"
HAPROXY_LIBRARIES = f"/usr/lib/{platform.machine()}-linux-gnu"
# Lab hosts reach no registry. With this name, an inventory that does not set the image works there too.
OTHER_TAGS = {"balancer": [balancer.IMAGE]}

STANDIN_SCRIPT = """#!/usr/bin/python3 -I
import runpy, sys
sys.path.insert(0, "/opt")
runpy.run_module("standin", run_name="__main__")
"""
VLLM_PYTHON_SCRIPT = f"""#!/bin/sh
[ -d {VLLM_ENV}/lib ] || {{ echo 'This image needs {" ".join(VLLM_CONTAINER_ARGS)}' >&2; exit 127; }}
exec {VLLM_ENV}/bin/python "$@"
"""
VLLM_SCRIPT = """#!/bin/sh
exec /usr/local/bin/python3 -m vllm.entrypoints.cli.main "$@"
"""
ROUTER_SCRIPT = f"""#!{ROUTER_ENV}/bin/python
from vllm_router.launch_router import main
main()
"""


def archive(name: str) -> Path:
    """Return the archive of the image with this short name, building what it needs."""
    if name == "standin":
        sources = sorted((SOURCE / "standin").glob("*.py"))
        files = {f"/opt/standin/{source.name}": source.read_text() for source in sources}
        files["/usr/lib/python3/dist-packages/vllm.py"] = (SOURCE / "files" / "vllm_shim.py").read_text()
        packages = {"/usr/local/lib/python3.11/dist-packages": environments.hub_client()}
        return _image(name, ["vllm", "serve"], {**files, "/usr/local/bin/vllm": STANDIN_SCRIPT}, packages)
    if name == "vllm":
        files = {"/usr/local/bin/vllm": VLLM_SCRIPT, "/usr/local/bin/python3": VLLM_PYTHON_SCRIPT}
        return _image(name, ["vllm", "serve"], files, {})
    if name == "gateway":
        return _image(name, ["nginx"], {}, {"/usr/local/bin": trees.nginx()})
    if name == "balancer":
        folders = {"/usr/local/bin": trees.haproxy() / "bin", HAPROXY_LIBRARIES: trees.haproxy() / "lib"}
        return _image(name, ["haproxy"], {}, folders)
    files = {"/usr/local/bin/vllm-router": ROUTER_SCRIPT}
    return _image(name, ["vllm-router"], files, {ROUTER_ENV: environments.router()})


def _image(name: str, entrypoint: list[str], files: Mapping[str, str], folders: Mapping[str, Path]) -> Path:
    base, tags = trees.image_base(), [IMAGES[name], *OTHER_TAGS.get(name, ())]

    def build(folder: Path) -> None:
        top = folder / "top.tar"
        with tarfile.open(top, "w") as layer:
            for path, source in folders.items():
                layer.add(source, path.lstrip("/"))
            for path, text in files.items():
                _add_text(layer, path.lstrip("/"), text)
        layers = {f"{_sha256(path)}.tar": path for path in (base, top)}
        config = {
            "architecture": ARCHITECTURES[platform.machine()],
            "os": "linux",
            "created": "1970-01-01T00:00:00Z",
            "config": {"Entrypoint": entrypoint, "Env": ["PATH=/usr/local/bin:/usr/bin:/usr/sbin"]},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{Path(layer).stem}" for layer in layers]},
        }
        manifest = [{"Config": "config.json", "RepoTags": tags, "Layers": list(layers)}]
        with tarfile.open(folder / "image.tar", "w") as image:
            _add_text(image, "manifest.json", json.dumps(manifest))
            _add_text(image, "config.json", json.dumps(config))
            for layer_name, source in layers.items():
                image.add(source, layer_name)
        top.unlink()

    return cached(f"image-{name}", build, *tags, base, entrypoint, files, folders) / "image.tar"


def _add_text(tar: tarfile.TarFile, path: str, text: str) -> None:
    member = tarfile.TarInfo(path)
    member.size = len(text.encode())
    member.mode = 0o755 if text.startswith("#!") else 0o644
    tar.addfile(member, io.BytesIO(text.encode()))


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
