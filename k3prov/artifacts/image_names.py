"""Image names and image pins, parsed and printed."""

import re
from dataclasses import dataclass

from k3prov.agent.image.pulled import KEEP_REPOSITORY as KEEP_REPOSITORY
from k3prov.facts.images import repository_of
from k3prov.facts.pins import IMAGE_PIN

DOCKER_HUB = "docker.io"


@dataclass(frozen=True)
class ImageName:
    registry: str
    path: str
    tag: str
    digest: str | None

    def __str__(self) -> str:
        return self.at(self.digest) if self.digest else f"{self.registry}/{self.path}:{self.tag}"

    def at(self, digest: str) -> str:
        return f"{self.registry}/{self.path}@{digest}"


def has_registry(image: str) -> bool:
    first, slash, _ = image.partition("/")
    return bool(slash) and (first == "localhost" or bool(re.search(r"[.:]", first)))


def parse_name(image: str, mirror: str | None = None) -> ImageName:
    """`mirror` replaces Docker Hub."""
    tagged, _, digest = image.partition("@")
    repository = repository_of(image)
    registry, path = repository.split("/", 1) if has_registry(image) else (DOCKER_HUB, repository)
    if registry in (DOCKER_HUB, f"index.{DOCKER_HUB}"):
        path = path if "/" in path else f"library/{path}"
        registry, path = f"{mirror or DOCKER_HUB}/{path}".split("/", 1)
    return ImageName(registry, path, tagged[len(repository) + 1 :] or "latest", digest or None)


@dataclass(frozen=True)
class ImagePin:
    """The image that a tag resolves to, on hosts of one architecture."""

    id: str
    digest: str | None
    local: bool  # taken from the hosts, so it runs by its ID, and the digest only says what to pull

    def __str__(self) -> str:
        """The value that the image runs by comes first."""
        parts = [f"id {self.id}", *([f"digest {self.digest}"] if self.digest else [])]
        return " ".join(parts if self.local else parts[::-1])

    @property
    def value(self) -> str:
        return self.id if self.local or self.digest is None else self.digest

    @property
    def keep_tag(self) -> str:
        return f"{KEEP_REPOSITORY}:{self.id.removeprefix('sha256:')}"


def parse_pin(text: str) -> ImagePin | None:
    match = IMAGE_PIN.fullmatch(text)
    return ImagePin(match[2] or match[3], match[1] or match[4], local=bool(match[3])) if match else None


def short_digest(digest: str) -> str:
    return digest[: len("sha256:") + 12]
