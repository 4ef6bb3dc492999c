"""The errors of a hub, without the token or a password."""

from __future__ import annotations

import re

from .base import StageError
from .spec import HubSettings

ADVICE = {
    401: "Check the model's name, and k3prov_hf_token",
    403: "Check that k3prov_hf_token may read the model",
    404: "Check the model's name and k3prov_revision",
    429: "Set k3prov_hf_token, or stage again later",
}


class HubError(StageError):
    """`all_hosts`: another host would get the same answer."""

    def __init__(self, reason: str, advice: str, all_hosts: bool = False) -> None:
        super().__init__(f"{reason}. {advice}.")
        self.reason, self.all_hosts = reason, all_hosts


# The controller then stages the weights again, after the images.
NO_IMAGE = HubError("Hugging Face's client is needed, and the image is not staged", "Stage again", True)


def request_error(hub: HubSettings, model: str, status: int | None, message: str) -> HubError:
    if status:
        reason = f"{endpoint_name(hub)} answered HTTP {status} for {model}"
        return HubError(reason, ADVICE.get(status, "Stage again later"), all_hosts=True)
    reason = f"asking {endpoint_name(hub)} for {model} failed ({redact(hub, message)[:300].rstrip('.')})"
    return HubError(reason, "Check the hosts' route to the hub")


def endpoint_name(hub: HubSettings) -> str:
    return re.sub(r"//[^/]*@", "//", hub.endpoint)


def redact(hub: HubSettings, text: str) -> str:
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    return text.replace(hub.env["HF_TOKEN"], "<hidden>") if "HF_TOKEN" in hub.env else text
