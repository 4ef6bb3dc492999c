"""The revisions that a host has served and can roll back to. The module `services` writes them."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from k3prov.common import paths
from k3prov.common.errors import InputError
from k3prov.facts.deployed import Deployed

FORMAT = 1
HISTORY_FILE = f"{paths.STATE_DIR}/launches.json"


@dataclass(frozen=True)
class Revision:
    serial: int  # the same on all hosts of one change
    plan: str = ""  # a digest of every unit of the plan, so that a later apply recognises the same change
    digest: str = ""  # of this host's files
    pins: dict[str, dict[str, str]] = field(default_factory=dict)  # by kind

    @property
    def empty(self) -> bool:
        return self.digest == digest({})


@dataclass(frozen=True)
class History:
    revisions: tuple[Revision, ...] = ()  # the newest last
    unconfirmed: bool = False  # a change began here, and has not yet answered a test request
    pending_serial: int | None = None  # of the revision that this change deploys or rolls back
    trial: bool = False  # `capacity` launched what runs here

    @property
    def last_good(self) -> Revision | None:
        return self.revisions[-1] if self.revisions else None


def digest(files: Mapping[str, str]) -> str:
    """As the module `services` computes it on the host."""
    return hashlib.sha256(json.dumps(dict(files), sort_keys=True).encode()).hexdigest()


def read_history(deployed: Deployed) -> History:
    """A damaged history counts as empty, and the next change starts a new one."""
    try:
        data = json.loads(deployed.state_files["launches"])
        if data["format"] > FORMAT:
            raise InputError(f"{HISTORY_FILE} has format {data['format']}, from a newer k3prov.")
        revisions = (
            Revision(row["serial"], row["plan"], row["digest"], row["pins"]) for row in data["launches"]
        )
        return History(tuple(revisions), bool(data["unsettled"]), data.get("about"), bool(data.get("trial")))
    except (ValueError, LookupError, TypeError):
        return History()


def is_confirmed(deployed: Deployed) -> bool:
    """Whether the host's files are those of its last good revision. True for a host with no history."""
    history = read_history(deployed)
    last_good = history.last_good
    return not history.unconfirmed and (not last_good or last_good.digest == digest(deployed.files))
