"""Copies the compile caches, one host call for each item of a loop."""

import json
from collections.abc import Mapping
from typing import Any, ClassVar

from ..plugin_utils.action import Result
from ..plugin_utils.host_loop import HostLoop
from ..plugin_utils.limit import time_limit
from ..plugin_utils.remote import Remote
from ..plugin_utils.rollout import load_state

# isort: split
from k3prov.common.codec import encode
from k3prov.common.text import count
from k3prov.facts.manifest import Manifest
from k3prov.ops.stage import Calls, HostCall
from k3prov.ops.stage.compile_cache.coordinator import copy_caches
from k3prov.report.compile_cache import failures_text

_TIMEOUT_S = 120


class ActionModule(HostLoop):
    ARGUMENTS: ClassVar[dict[str, Any]] = {"after_launch": {"type": "bool", "default": False}}

    def calls(self, arguments: Mapping[str, Any]) -> Calls[Result]:
        changed = load_state().rollout.changed_hosts if arguments["after_launch"] else None
        results = (yield from copy_caches(self.cluster, changed)) if self.changes_hosts else {}
        filled = sum(bool(result.copied_bytes) for result in results.values())
        message = f"copied to {count(filled, 'host')}" if filled else "nothing copied"
        outcome = {"changed": bool(filled), "outcome": encode(results), "msg": message}
        return outcome | self.warn(failures_text(results))

    def call(self, remote: Remote, call: HostCall) -> Any:
        if isinstance(call.request, Manifest):
            return remote.read(call.request)
        with time_limit(_TIMEOUT_S):
            return json.loads(remote.run("host_compile_cache", **call.request)["answer"])
