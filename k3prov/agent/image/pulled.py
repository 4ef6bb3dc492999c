"""The images on this host, and the record of those that staging brought. `prune` removes no others."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from ..files import write_atomic
from ..process import CommandError, output, run

FORMAT = 1
# A tag in this repository stops `image prune` from removing an image that was pulled by its digest.
KEEP_REPOSITORY = "localhost/k3prov/kept"
# Not among the state files that the probe reads, in which an image's ID counts as a use of it.
RECORDS = "var/lib/k3prov/images"


class LocalImage(NamedTuple):
    id: str  # hex
    tags: list[str]
    digests: list[str]  # NAME@DIGEST
    size: int
    layers: list[str]


def inspect_all(runtime: str, kind: str, names: Collection[str]) -> list[dict[str, Any]]:
    """The runtime's description of each image or container that exists."""
    if not names:
        return []
    result = run(runtime, kind, "inspect", *names)
    try:
        rows = list(json.loads(result.stdout))
    except (ValueError, TypeError):
        raise CommandError(f"{runtime} {kind} inspect failed: {result.stderr.strip()[-200:]}") from None
    errors = [line for line in result.stderr.lower().splitlines() if "no such" not in line]
    if result.returncode and (errors := [line for line in errors if "not known" not in line]):
        raise CommandError(f"{runtime} {kind} inspect failed: {errors[-1]}")
    return rows


def image_ids(runtime: str) -> set[str]:
    words = output(runtime, "image", "ls", "--all", "--quiet", "--no-trunc").split()
    return {word.removeprefix("sha256:") for word in words}


def describe_images(runtime: str, names: Collection[str]) -> list[LocalImage]:
    return [
        LocalImage(
            row["Id"].removeprefix("sha256:"),
            [tag for tag in row.get("RepoTags") or () if "@" not in tag],
            list(row.get("RepoDigests") or ()),
            int(row.get("Size") or 0),
            list((row.get("RootFS") or {}).get("Layers") or ()),
        )
        for row in inspect_all(runtime, "image", names)
    ]


class PulledImages:
    """One file an image, since pulls run side by side."""

    def __init__(self, runtime: str, root: Path = Path("/")) -> None:
        self._runtime, self._folder = runtime, root / RECORDS

    @property
    def ids(self) -> set[str]:
        return {path.stem.rpartition("-")[2] for path in self._folder.glob(f"{self._runtime}-*.json")}

    def tags_of(self, image_id: str) -> list[str] | None:
        """The tags that staging gave the image. None if staging did not bring it."""
        try:
            record = json.loads(self._path(image_id).read_bytes())
            return list(record["tags"]) if record["format"] == FORMAT else None
        except (OSError, ValueError, LookupError, TypeError):
            return None

    def add(self, names: Iterable[str], before: Iterable[LocalImage]) -> None:
        """Records the images that a pull or load has brought under these names."""
        old_tags = {image.id: image.tags for image in before}
        for name in names:
            try:
                (image,) = describe_images(self._runtime, [name])
            except (CommandError, ValueError):
                continue  # an archive need not hold every image
            recorded = self.tags_of(image.id)
            if image.id not in old_tags or recorded is not None:
                new = [tag for tag in image.tags if tag not in old_tags.get(image.id, ())]
                record = {"format": FORMAT, "tags": sorted({*(recorded or ()), *new})}
                write_atomic(self._path(image.id), json.dumps(record) + "\n")

    def forget(self, image_id: str) -> None:
        self._path(image_id).unlink(missing_ok=True)

    def _path(self, image_id: str) -> Path:
        return self._folder / f"{self._runtime}-{image_id}.json"
