"""Handles the requests of `prune` and of `down --purge`."""

from __future__ import annotations

import contextlib
import json
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

from ..compile_cache.layout import COPY_RECORD
from ..image.pulled import PulledImages
from ..process import CommandError, output, run, which
from ..weights.base import HostPaths, Json, StageError, error_message, read_json, short_hash, weights_mutex
from .containers import HostContainer, list_containers
from .folders import STATE, OwnFolders, real_path
from .images import HeldImages
from .item import CONTAINER, FILES, FIREWALL, HeldItem, Removable
from .launches import read_launches
from .weights import HeldWeights

_HF_CACHE = "root/.cache/huggingface"
_TABLE = re.compile(r"^table (inet k3prov(?:_redirect)?)$", re.MULTILINE)


class PruneAgent:
    """The operations of the module k3prov.cluster.host_prune."""

    def __init__(self, model_path: str | None, archives: Sequence[str], root: Path = Path("/")) -> None:
        self._root, self._model_path = root, model_path
        self._paths = HostPaths(str(root / STATE), str(root / _HF_CACHE), str(root / "run"))
        self._protected = [real_path(path) for path in (model_path, *archives) if path]

    def read(self) -> Json:
        """What the host holds, and what its launches need."""
        self._load()
        return {"items": [asdict(item) for item, _ in self._items()], **self._state()}

    def remove(self, keys: Sequence[str], expect: str) -> Json:
        """Removes these items, each only if nothing on this host now says to keep it."""
        with weights_mutex(self._paths):
            self._load()
            state = self._state()
            if state["staging"] or state["digest"] != expect:
                raise StageError("its launches or pins changed, or staging began, while this ran")
            for images in self._images:
                images.forget_missing()
            found = {item.key: (item, remove) for item, remove in self._items() if item.key in keys}
            errors = {key: "it is no longer there" for key in keys if key not in found}
            errors |= _remove_each(pair for pair in found.values() if pair[0].kind != FILES)
            with contextlib.suppress(OSError):
                self._weights.update_refs()
            # The records outlast whatever could not be removed, so that the next run still knows it.
            files = {key: pair for key, pair in found.items() if pair[0].kind == FILES}
            errors |= (
                dict.fromkeys(files, "another removal failed") if errors else _remove_each(files.values())
            )
        return {"errors": errors}

    def _load(self) -> None:
        self._containers: list[HostContainer] = []
        self._images: list[HeldImages] = []
        failures = []
        for runtime in filter(which, ("docker", "podman")):
            pulled = PulledImages(runtime, self._root)
            try:
                containers = list_containers(runtime)
            except CommandError as error:
                if pulled.ids:
                    raise
                failures.append(error)
                continue
            self._containers += containers
            self._images.append(HeldImages(runtime, pulled, containers))
        # A second runtime that is installed may be switched off.
        if failures and not self._images:
            raise failures[0]
        self._weights = HeldWeights(self._paths, self._model_path, self._containers)

    def _items(self) -> Iterator[Removable]:
        """In the order of removal."""
        for each in (each for each in self._containers if each.is_own):
            item = HeldItem(CONTAINER, each.name, f"{each.runtime}:{each.name}")
            yield item, partial(output, each.runtime, "rm", "--force", each.name)
        yield from self._weights.items()
        for images in self._images:
            yield from images.items()
        for table in _TABLE.findall(run("nft", "list", "tables").stdout) if which("nft") else ():
            delete = partial(output, "nft", "delete", "table", *table.split())
            yield HeldItem(FIREWALL, f"table {table}", table), delete
        yield from OwnFolders(self._root, [*self._protected, *self._weights.roots], self._containers).items()

    def _state(self) -> Json:
        launches = [asdict(launch) for launch in read_launches(self._root, self._containers)]
        state = Path(self._paths.state)
        pins = {path.stem: path.read_text(errors="replace") for path in sorted(state.glob("*-pins.json"))}
        lock = read_json(state / "lock.json")
        is_locked = isinstance(lock.get("until"), (int, float)) and lock["until"] > time.time()
        copied = {COPY_RECORD: ""} if (state / COPY_RECORD).exists() else {}
        jobs = ("systemctl", "list-units", "--plain", "--no-legend", "--state=active,activating", "k3stage-*")
        return {
            "launches": launches,
            "state_files": pins | copied | ({"lock": json.dumps(lock)} if is_locked else {}),
            "staging": bool(output(*jobs).strip()),
            "digest": short_hash(launches, pins),
        }


def _remove_each(items: Iterable[Removable]) -> dict[str, str]:
    """Returns why not, by key, for each that is still there."""
    errors = {}
    for item, remove in items:
        try:
            if item.keep:
                raise StageError(item.keep)
            remove()
        except (StageError, CommandError, OSError) as error:
            errors[item.key] = error_message(error).rstrip(".")
    return errors
