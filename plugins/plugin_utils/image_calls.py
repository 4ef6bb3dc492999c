"""What the actions that stage images share."""

from typing import Any

from ansible.utils.display import Display

from .action import Action
from .limit import time_limit
from .remote import Remote

# isort: split
from k3prov.common.text import printable
from k3prov.facts.manifest import Manifest
from k3prov.ops.stage import HostCall
from k3prov.ops.stage.image.resolve import login_for
from k3prov.ops.stage.image.staging import ImageStaging

_TIMEOUT_S = 300  # the slowest call removes an old image


def is_image_call(call: HostCall) -> bool:
    return isinstance(call.request, Manifest) or "runtime" in call.request


def call_image(action: Action, remote: Remote, call: HostCall) -> Any:
    if isinstance(call.request, Manifest):
        return remote.read(call.request)
    login = login_for(action.cluster, call.host, call.registry, action.variables_of(call.host))
    arguments = {"registry": call.registry, "login": login} | call.request
    with time_limit(_TIMEOUT_S):
        return remote.run("host_image", **arguments)["reply"]


def show_warnings(staging: ImageStaging) -> list[str]:
    warnings = [printable(line) for line in (*staging.errors.warnings, *staging.errors.lines())]
    for warning in warnings:
        Display().warning(warning)
    return warnings
