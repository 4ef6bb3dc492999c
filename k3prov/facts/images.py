"""The container images on a host: their IDs, names and architectures."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from k3prov.facts import manifest
from k3prov.facts.recording import Recording

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_ID = re.compile(r"(?:sha256:)?([0-9a-f]{64})")


def architecture_of(machine: str) -> str:
    """What `uname -m` says, as registries spell it."""
    return _ARCHITECTURES.get(machine, machine)


def read_images(recording: Recording) -> dict[str, dict[str, str]]:
    """By engine, then by the image's name. An engine that did not answer has none."""
    rows = [line.split() for line in (recording.try_output(manifest.DOCKER_IMAGES) or "").splitlines()]
    docker = {normalized_name(name): row[0] for row in rows for name in row[1:]}
    output = recording.try_output(manifest.PODMAN_IMAGES, any_status=True) or ""
    by_id = dict(re.findall(r'/([0-9a-f]{64})/[^/:]*:"architecture": ?"(\w+)"', output))
    podman = {
        normalized_name(name): by_id[image["id"]]
        for image in json.loads(recording.value(manifest.PODMAN_IMAGE_LIST) or "[]")
        for name in image.get("names") or ()
        if image["id"] in by_id
    }
    return {"docker": docker, "podman": podman}


def normalized_name(image: str) -> str:
    """One spelling for the names that mean the same image."""
    name = image.removeprefix("docker.io/").removeprefix("library/")
    if "@" in name:
        return re.sub(r":[^/:@]*@", "@", name)
    return name if ":" in name.rpartition("/")[2] else f"{name}:latest"


def repository_of(image: str) -> str:
    """The name without its tag and digest."""
    return re.sub(r":[^/:]*$", "", image.partition("@")[0])


@dataclass(frozen=True)
class Image:
    id: str  # sha256:HEX
    names: tuple[str, ...]  # NAME:TAG and NAME@DIGEST, each normalized
    architecture: str | None = None


@dataclass(frozen=True)
class ImageStore:
    engines: dict[str, tuple[Image, ...]]


def read_image_store(recording: Recording) -> ImageStore:
    built_for = read_images(recording)
    docker = _docker_rows(recording)
    podman = _rows(recording, manifest.PODMAN_IDS) or _podman_list(recording)
    return ImageStore(
        {"docker": _images(docker, built_for["docker"]), "podman": _images(podman, built_for["podman"])}
    )


def _rows(recording: Recording, command: str) -> list[list[str]]:
    return [line.split() for line in (recording.try_output(command) or "").splitlines() if line.strip()]


def _docker_rows(recording: Recording) -> list[list[str]]:
    """With the containerd store, `image ls` gives an image one digest name, and `inspect` gives all."""
    rows = _rows(recording, manifest.DOCKER_IDS)
    ids = {name: image_id for image_id, *names in rows for name in names}
    inspected = (names for _, *names in _rows(recording, manifest.DOCKER_IMAGES))
    return rows + [[ids[name], *names] for names in inspected for name in names if name in ids]


def _podman_list(recording: Recording) -> list[list[str]]:
    rows = []
    for image in json.loads(recording.value(manifest.PODMAN_IMAGE_LIST) or "[]"):
        names, digest = image.get("names") or [], image.get("digest")
        rows.append([image["id"], *names, *(f"{repository_of(name)}@{digest}" for name in names if digest)])
    return rows


def _images(rows: Iterable[list[str]], built_for: Mapping[str, str]) -> tuple[Image, ...]:
    named: dict[str, dict[str, None]] = {}
    for first, *names in rows:
        if match := _ID.fullmatch(first):
            real = (normalized_name(n) for n in names if "<none>" not in n and not n.endswith("@"))
            named.setdefault(f"sha256:{match[1]}", {}).update(dict.fromkeys(real))
    return tuple(
        Image(image_id, tuple(names), next(filter(None, map(built_for.get, names)), None))
        for image_id, names in named.items()
    )
