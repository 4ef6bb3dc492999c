"""Writes an export's files, in a folder that may also hold an earlier export and the site's own files."""

import hashlib
import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from k3prov.common.errors import InputError
from k3prov.common.text import listed

INDEX = ".k3prov-export"  # each file's digest. kubectl would take a name that ends in .json for a manifest


class FolderChange(NamedTuple):
    written: list[str]  # new, or different
    removed: list[str]  # those that only the earlier export had


def write_export(folder: Path, files: Mapping[str, str], dry_run: bool = False) -> FolderChange:
    """Replaces and removes only what an export wrote and nobody has edited, or else changes nothing."""
    try:
        earlier, wanted = _read_index(folder), {name: _digest(text.encode()) for name, text in files.items()}
        present = {name: _digest_of(folder / name) for name in earlier | wanted}
        if foreign := [n for n, now in present.items() if now not in (None, earlier.get(n), wanted.get(n))]:
            raise InputError(
                f"--out (k3prov_out): {listed(foreign)} in {folder} would be lost, and no export wrote "
                "that content. Move it away, or choose another folder. To keep an edit, make it a template."
            )
        change = FolderChange(
            written=[name for name in files if present[name] != wanted[name]],
            removed=[name for name in earlier if name not in files and present[name]],
        )
        if not dry_run and (any(change) or earlier != wanted):
            texts = {name: files[name] for name in change.written}
            _replace(folder, texts | {INDEX: json.dumps(wanted, indent=2) + "\n"}, change.removed)
    except OSError as error:
        raise InputError(f"--out (k3prov_out): cannot write to {folder}: {error.strerror}.") from None
    return change


def _replace(folder: Path, files: Mapping[str, str], removed: list[str]) -> None:
    """All are written before any is put in place, so a full disk leaves the earlier export whole."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f"{INDEX}-", dir=folder) as draft:
        for name, text in files.items():
            Path(draft, name).write_bytes(text.encode())
        for name in removed:
            (folder / name).unlink()
        for name in files:
            Path(draft, name).replace(folder / name)


def _read_index(folder: Path) -> dict[str, str]:
    """A damaged index vouches for no file."""
    try:
        index = json.loads((folder / INDEX).read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    entries = index.items() if isinstance(index, dict) else ()
    return {name: digest for name, digest in entries if "/" not in name and name[:1].isalnum()}


def _digest_of(path: Path) -> str | None:
    if path.is_symlink() or (path.exists() and not path.is_file()):
        return "not a file"
    return _digest(path.read_bytes()) if path.exists() else None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
