"""The images on this host that staging has fetched or pinned, and their removal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from ..image.pulled import KEEP_REPOSITORY, LocalImage, PulledImages, describe_images, image_ids
from ..process import CommandError, output, run
from ..text import listed
from .containers import HostContainer, in_use_by
from .item import IMAGE, TAG, HeldItem, Removable


def _is_keep_name(name: str) -> bool:
    return name.startswith((f"{KEEP_REPOSITORY}:", f"{KEEP_REPOSITORY}@"))


class HeldImages:
    def __init__(self, runtime: str, pulled: PulledImages, containers: Sequence[HostContainer]) -> None:
        self._runtime, self._pulled = runtime, pulled
        self._containers = [container for container in containers if container.runtime == runtime]
        self._images = describe_images(runtime, sorted(image_ids(runtime)))

    def items(self) -> Iterator[Removable]:
        for image in self._images:
            keep_tags, recorded = list(filter(_is_keep_name, image.tags)), self._pulled.tags_of(image.id)
            if not keep_tags and recorded is None:
                continue
            names = [name for name in (*image.tags, *image.digests) if not _is_keep_name(name)]
            place, keep = f"{self._runtime}:{image.id}", self._why_keep(image, recorded)
            marks = [image.id, *names, *(name.partition("@")[2] for name in image.digests)]
            item = HeldItem(
                IMAGE, names[0] if names else f"sha256:{image.id}", place, image.size, keep, marks
            )
            yield item, partial(self._remove, image)
            if keep and keep_tags:
                # Docker has no way to remove an image's last name and keep the image.
                only = (
                    "the only name of an image that stays"
                    if self._runtime == "docker" and not names
                    else None
                )
                yield HeldItem(TAG, keep_tags[0], place, keep=only), partial(self._untag, image, keep_tags)

    def _untag(self, image: LocalImage, names: Sequence[str]) -> None:
        output(self._runtime, *(("rmi",) if self._runtime == "docker" else ("untag", image.id)), *names)

    def _why_keep(self, image: LocalImage, recorded: list[str] | None) -> str | None:
        if recorded is None:
            return "k3prov has no record of fetching it"
        if others := [tag for tag in image.tags if tag not in recorded and not _is_keep_name(tag)]:
            return f"someone else tagged it {listed(others, 2)}"
        for other in self._images:
            is_built_on = other.layers != image.layers == other.layers[: len(image.layers)]
            if is_built_on and other.tags and self._pulled.tags_of(other.id) is None:
                return f"{other.tags[0]} is built on it"
        return in_use_by(container for container in self._containers if container.image == image.id)

    def _remove(self, image: LocalImage) -> None:
        """Never by force, so the runtime refuses an image that a container has begun to use."""
        # Both runtimes refuse the ID of an image with several names.
        if self._runtime == "podman":
            output(self._runtime, "untag", image.id)
        for name in (*((*image.tags, *image.digests) if self._runtime == "docker" else ()), image.id):
            result = run(self._runtime, "rmi", name, timeout=600)
        if image.id in image_ids(self._runtime):
            raise CommandError(result.stderr.strip().rpartition("\n")[2] or f"{self._runtime} kept it")
        self._pulled.forget(image.id)

    def forget_missing(self) -> None:
        """An image that was removed by hand is not k3prov's if it comes back."""
        for image_id in self._pulled.ids - {image.id for image in self._images}:
            self._pulled.forget(image_id)
