"""Waits until an engine that the routers have dropped has finished its requests."""

import time
from collections.abc import Mapping
from typing import Any

from ..plugin_utils.action import Result
from ..plugin_utils.remote import Remote
from ..plugin_utils.rollout import StepAction, load_state, updating_state

# isort: split
from k3prov.facts.observe import observe
from k3prov.ops.deploy.drain import Drain
from k3prov.ops.deploy.lock import RENEW_S


class ActionModule(StepAction):
    def step_name(self, arguments: Mapping[str, Any]) -> str:
        return "drain"

    def run_step(self, host: str, arguments: Mapping[str, Any]) -> Result:
        began = renewed = time.monotonic()
        drain = Drain(self.inventory.options.drain_timeout, load_state().holds_cache_for_decode(host))
        remote = Remote(self, host)
        while not load_state().skips("drain", host):
            if result := drain.update(observe(remote, servers=("vllm",)), time.monotonic() - began):
                with updating_state() as state:
                    state.drained[host] = result
                    state.guard.drained.add(host)
                return {"msg": f"{host}: {result.text}"}
            if time.monotonic() - renewed > RENEW_S:
                renewed = time.monotonic()
                self.renew_lock(host)
            time.sleep(1)
        return {"skipped": True}
