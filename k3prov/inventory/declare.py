"""How a k3prov_* variable is declared: its default, how it is read, and which hosts must agree on it."""

from dataclasses import field
from typing import Any, Literal

from k3prov.inventory import values

Scope = Literal["cluster", "pool", "host"]

NAME = values.matching(r"[A-Za-z0-9][A-Za-z0-9_.-]*", "a name of letters, digits, '_', '.' and '-'")
IMAGE = values.matching(r"[A-Za-z0-9][A-Za-z0-9_.:/@-]*", "an image's tag or digest")


def about(scope: Scope, read: values.Reader) -> dict[str, Any]:
    return {"scope": scope, "read": read}


def variable(default: Any, scope: Scope, read: values.Reader) -> Any:
    return field(default=default, metadata=about(scope, read))


def controller_file(scope: Scope) -> Any:
    """A path on the controller. One that is relative is read from the inventory's folder."""
    return field(default=None, metadata=about(scope, values.line) | {"on_controller": True})
