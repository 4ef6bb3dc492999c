"""The files that k3prov has put on this host, and their saved revisions."""

from __future__ import annotations

import contextlib
import glob
import hashlib
import json
import os
from pathlib import Path
from typing import Any

from .agent.events import append_event
from .agent.files import write_atomic

CONFIG = "/etc/k3prov"
STATE_DIR = "/var/lib/k3prov"
UNITS = "/etc/systemd/system"
NAMING_RULE = "/etc/udev/rules.d/60-rdma-persistent-naming.rules"
NAMING_RULE_MARK = "# Written by k3prov apply, and removed by down."  # without it, the file is the site's
NAMED_KEYS = f"{CONFIG}/private/named-keys."  # the start of files that no revision saves
MAX_REVISIONS = 2  # the newest good launch, and the one before it


def write(path: str, text: str, private: bool = False) -> None:
    """Atomic, also across a loss of power."""
    folder = os.path.dirname(path)
    os.makedirs(os.path.dirname(folder), exist_ok=True)
    os.makedirs(folder, 0o700 if private and folder != CONFIG else 0o755, exist_ok=True)
    write_atomic(Path(path), text, 0o600 if private else 0o644, sole_writer=True)


def log_change(event: dict[str, Any]) -> None:
    append_event(Path(STATE_DIR, "history", "changes.jsonl"), event)


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.remove(path)


def read_json(path: str) -> dict[str, Any]:
    try:
        with open(path, encoding="utf-8") as file:
            return dict(json.load(file))
    except (OSError, ValueError, TypeError):
        return {}


def _read(*patterns: str) -> dict[str, str]:
    """As the probe reads them."""
    texts = {}
    for path in (path for pattern in patterns for path in glob.glob(pattern)):
        texts[path] = ""
        if os.path.isfile(path):
            with open(path, "rb") as file:
                texts[path] = file.read().decode(errors="replace")
    return texts


def files() -> dict[str, str]:
    rule = {
        path: text for path, text in _read(NAMING_RULE).items() if text.strip().startswith(NAMING_RULE_MARK)
    }
    return _read(f"{CONFIG}/deployment.json", f"{UNITS}/k3prov-*.service", f"{CONFIG}/*.d/*") | rule


def cluster_record() -> str:
    return "".join(_read(f"{STATE_DIR}/cluster.json").values())


def secrets() -> dict[str, str]:
    return _read(f"{CONFIG}/secrets.env", f"{CONFIG}/private/*")


def digest(texts: dict[str, str]) -> str:
    return hashlib.sha256(json.dumps(texts, sort_keys=True).encode()).hexdigest()


def remove_empty_folders() -> None:
    """The site may keep files of its own in one."""
    for folder in (*glob.glob(f"{CONFIG}/*.d"), f"{CONFIG}/private", CONFIG):
        with contextlib.suppress(OSError):
            os.rmdir(folder)


class RevisionStore:
    """The index is public. Each revision's file holds its secrets, and only root can read it."""

    def __init__(self) -> None:
        stored = read_json(f"{STATE_DIR}/launches.json")
        launches = stored.get("launches")
        valid = isinstance(launches, list) and all(
            isinstance(entry, dict) and "serial" in entry for entry in launches
        )
        self.revisions: list[dict[str, Any]] = stored["launches"] if valid else []
        self.change_in_progress = bool(
            stored.get("unsettled")
        )  # a change has begun, and has not been verified
        self.pending_serial: int | None = stored.get("about")  # of the revision that is being made or undone
        self.trial = bool(stored.get("trial"))

    @property
    def has_no_launch(self) -> bool:
        return not self.revisions or self.revisions[-1].get("digest") == digest({})

    def add(self, revision: dict[str, Any], empty: bool = False) -> None:
        saved = {path: text for path, text in secrets().items() if not path.startswith(NAMED_KEYS)}
        texts = {"files": {} if empty else files(), "secrets": {} if empty else saved}
        write(self._path(revision["serial"]), json.dumps({"format": 1, **texts}), private=True)
        earlier = [entry for entry in self.revisions if entry["serial"] < revision["serial"]]
        self.revisions = [*earlier, {**revision, "digest": digest(texts["files"])}][-MAX_REVISIONS:]

    def drop_after(self, serial: int) -> None:
        self.pending_serial = max(
            (entry["serial"] for entry in self.revisions if entry["serial"] > serial),
            default=self.pending_serial,
        )
        self.revisions = [entry for entry in self.revisions if entry["serial"] <= serial]

    def read(self, serial: int) -> dict[str, Any]:
        return read_json(self._path(serial))

    def save(self) -> None:
        index = {
            "format": 1,
            "unsettled": self.change_in_progress,
            "about": self.pending_serial,
            "trial": self.trial,
            "launches": self.revisions,
        }
        if self.revisions:
            write(f"{STATE_DIR}/launches.json", json.dumps(index, indent=2) + "\n")
        else:
            remove(f"{STATE_DIR}/launches.json")
        for path in set(glob.glob(self._path("*"))) - {
            self._path(entry["serial"]) for entry in self.revisions
        }:
            remove(path)

    @staticmethod
    def _path(serial: object) -> str:
        return f"{STATE_DIR}/launches/{serial}.json"
