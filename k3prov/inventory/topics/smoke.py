"""The variables for `smoke`."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from k3prov.inventory import values
from k3prov.inventory.declare import controller_file, variable

GROUPS = ("text", "vision", "long_text", "tool_calls")


def _groups(value: Any) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple) else [value]
    chosen = {values.choice(*GROUPS)(name) for item in items for name in values.names(item)}
    if items and not chosen:
        raise ValueError(f"names no group. Choose from: {', '.join(GROUPS)}")
    return tuple(name for name in GROUPS if name in chosen)


def _share(value: Any) -> float:
    match = re.fullmatch(r"([0-9]{1,3}(?:\.[0-9]*)?|\.[0-9]+) ?(%?)", values.line(value))
    share = float(match[1]) / (100 if match[2] else 1) if match else 0
    if not 0 < share <= 1:
        raise ValueError(f"must be a share above 0 and up to 1, such as 0.5 or 50%, not {value!r}")
    return share


def _seconds(value: Any) -> float:
    text = values.line(value)
    if not re.fullmatch(r"[0-9]{1,5}(\.[0-9]+)?|\.[0-9]+", text) or not 0 < float(text) <= 86400:
        raise ValueError(f"must be a number of seconds above 0 and up to 86400, not {value!r}")
    return float(text)


def base_url(value: Any) -> str:
    """The root of the OpenAI API, from the forms in which people paste it."""
    text = values.line(value)
    # Neither is shown: it may well be a key.
    if "@" in text or "?" in text:
        raise ValueError("must hold no user, password or query; give a key in K3PROV_API_KEY")
    try:
        parts = urlsplit(text)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or re.search(r"\s", text):
        raise ValueError(f"must be a URL such as http://HOST:8000/v1, not {text!r}")
    path = re.sub(r"/(chat/completions|completions|models)$", "", parts.path.rstrip("/"))
    return f"{parts.scheme}://{parts.netloc}{path or '/v1'}"


@dataclass(frozen=True, kw_only=True)
class SmokeOptions:
    url: str | None = variable(None, "cluster", base_url)
    ca_file: str | None = controller_file("cluster")
    group: tuple[str, ...] = variable((), "cluster", _groups)  # none: the command's own choice
    smoke_image: str | None = controller_file("cluster")
    expect: str | None = variable(None, "cluster", values.text)
    share: float | None = variable(None, "cluster", _share)  # None: half, and at most 128K tokens
    timeout: float = variable(3600.0, "cluster", _seconds)
    max_tokens: int = variable(2048, "cluster", values.integer(1, 1_000_000))
    retries: int = variable(2, "cluster", values.integer(0, 10))
    baseline: str | None = controller_file("cluster")
    tolerance: float = variable(0.25, "cluster", _share)
    junit: str | None = variable(None, "cluster", values.line)
