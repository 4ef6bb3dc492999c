"""The variables for where the images come from."""

import re
from dataclasses import dataclass
from typing import Any

from k3prov.inventory import values
from k3prov.inventory.declare import variable

_REGISTRY = re.compile(
    r"(localhost|[\w-]+(\.[\w-]+)+|[\w-]+(?=:))(:[0-9]{1,5})?(/[a-z0-9][a-z0-9._-]*)*", re.A
)


def _registry(value: Any) -> str:
    name = re.sub(r"^https?://", "", values.line(value)).rstrip("/")
    if "@" in name:
        raise ValueError("holds a login. Set k3prov_registry_username and k3prov_registry_password instead")
    if not _REGISTRY.fullmatch(name):
        raise ValueError(f"must be a registry such as registry.example.com:5000/hub, not {name!r}")
    return name


def _archives(value: Any) -> tuple[str, ...]:
    """One path may hold spaces and commas, so only a list is several."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        value = values.arguments(value)
    paths = tuple(map(values.line, value if isinstance(value, list | tuple) else [value]))
    for path in paths:
        if not path.startswith("/"):
            raise ValueError(f"must be the absolute path of a file on the hosts, not {path!r}")
    return paths


@dataclass(frozen=True, kw_only=True)
class ImageSettings:
    registry: str | None = variable(None, "cluster", _registry)
    registry_username: str | None = variable(None, "host", values.matching(r"[^:]+", "a name without ':'"))
    image_archive: tuple[str, ...] = variable((), "host", _archives)
    check_flags: bool = variable(True, "cluster", values.boolean)
