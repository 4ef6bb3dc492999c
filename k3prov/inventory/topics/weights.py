"""The variables for where the weights come from."""

import re
from dataclasses import dataclass
from typing import Any

from k3prov.inventory import values
from k3prov.inventory.declare import variable


def _endpoint(value: Any) -> str:
    url = values.line(value).rstrip("/")
    if "@" in url:
        raise ValueError("holds a login. Set k3prov_hf_token, or put HF_ENDPOINT in k3prov_extra_env")
    if not re.fullmatch(r"https?://([\w.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?(/[^\s?#]*)?", url):
        raise ValueError(f"must be a URL such as https://hub.example.com, not {url!r}")
    return url


@dataclass(frozen=True, kw_only=True)
class WeightsSettings:
    stage_weights: bool = variable(True, "host", values.boolean)
    model_shared: bool | None = variable(None, "host", values.boolean)
    hf_endpoint: str | None = variable(None, "host", _endpoint)
    hub_patience: int = variable(900, "host", values.integer(0, 86400))
    stage_port: int = variable(8873, "cluster", values.integer(1, 65535))
    stage_streams: int = variable(4, "cluster", values.integer(1, 64))
    stage_timeout: int = variable(86400, "cluster", values.integer(1, 7 * 86400))
