"""k3prov_api_keys: the clients' keys, each with its owner's name and limits. No error quotes a key."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from k3prov.common.errors import InputError, nearest
from k3prov.inventory import values

VARIABLE = "k3prov_api_keys"
# The owners, in the log and in `status`, of k3prov_api_key and of k3prov's own test prompts.
SHARED_OWNER, INTERNAL_OWNER = "k3prov_api_key", "k3prov"

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}")
_LIMITS = {"max_concurrent": values.integer(1, 65535), "requests_per_minute": values.integer(1, 1_000_000)}


@dataclass(frozen=True)
class KeyOwner:
    name: str
    max_concurrent: int | None = None
    requests_per_minute: int | None = None
    metrics_only: bool = False


_FIELDS = ("key", *(field.name for field in fields(KeyOwner)[1:]))


def read_api_keys(value: Any) -> dict[KeyOwner, str]:
    """Mapping. `{NAME: KEY}`, or `{NAME: {key, max_concurrent, requests_per_minute, metrics_only}}`."""
    try:
        entries = {} if value in (None, "") else values.parse_collection(value, "{")
    except ValueError as error:
        raise InputError(f"{VARIABLE} {error}.") from None
    if not isinstance(entries, Mapping):
        raise InputError(f"{VARIABLE} must be a mapping of names to keys.")
    keys = dict(_entry(number, *entry) for number, entry in enumerate(entries.items(), start=1))
    names: dict[str, str] = {}
    for owner, key in keys.items():
        if (other := names.setdefault(key, owner.name)) != owner.name:
            raise InputError(f"{VARIABLE}: {other} and {owner.name} have the same key. Give each its own.")
    return dict(sorted(keys.items(), key=lambda entry: entry[0].name))


def _entry(number: int, name: Any, entry: Any) -> tuple[KeyOwner, str]:
    if isinstance(name, bool) or not _NAME.fullmatch(name := str(name)):
        raise InputError(
            f"{VARIABLE}: the name of entry {number} must be up to 64 letters, digits, '_', '.', '@' and '-'."
        )
    if name in (SHARED_OWNER, INTERNAL_OWNER):
        raise InputError(f"{VARIABLE}: k3prov uses the name {name} itself. Choose another.")
    settings = dict(entry) if isinstance(entry, Mapping) else {"key": entry}
    for field in settings.keys() - set(_FIELDS):
        intended = nearest(str(field), _FIELDS)
        hint = f"Did you mean {intended}?" if intended else f"It takes {', '.join(_FIELDS)}."
        raise InputError(f"{VARIABLE}: {name} has an unknown field. {hint}")
    readers = {"key": _key, **_LIMITS, "metrics_only": values.boolean}
    read = {}
    for field, reader in readers.items():
        try:
            if field == "key" or settings.get(field) is not None:
                read[field] = reader(settings.get(field))
        except ValueError as error:
            problem = str(error).partition(", not ")[0]
            raise InputError(f"{VARIABLE}: {name}'s {field} {problem}.") from None
    key = read.pop("key")
    return KeyOwner(name, **read), key


def _key(value: Any) -> str:
    if isinstance(value, int | float):
        raise ValueError("must be text. Put quotes around it, or YAML may change its digits")
    if value is None or not (key := values.line(value)):
        raise ValueError("is empty. To revoke a key, remove its entry")
    return key
