"""Waits on a router's host until another engine takes requests, before one is stopped."""

import time
from collections.abc import Mapping
from typing import Any, ClassVar

from ..plugin_utils.action import Result
from ..plugin_utils.rollout import StepAction, load_state, updating_state

# isort: split
from k3prov.ops.deploy.lock import RENEW_S

_PAUSE_S = 2


class ActionModule(StepAction):
    ARGUMENTS: ClassVar[dict[str, Any]] = {"step": {"choices": ["guard", "recheck"], "default": "guard"}}

    def step_name(self, arguments: Mapping[str, Any]) -> str:
        return str(arguments["step"])

    def run_step(self, host: str, arguments: Mapping[str, Any]) -> Result:
        step, began = arguments["step"], time.monotonic()
        renewed, rejoined = began, list[str]()
        while not (state := load_state()).skips(step, host):
            result = self.call(host, "workers", **state.guard_request(host))
            rejoined += (url for pool in result.get("pools", ()) for url in pool["rejoined"])
            with updating_state() as state:
                then = state.record_guard(step, host, result, time.monotonic() - began)
            if then in ("deregister", "register"):
                self._change_list(then, host)
            if then in ("go on", "deregister"):
                return {"changed": bool(rejoined)} | self.warn(_rejoined_text(host, rejoined))
            if time.monotonic() - renewed > RENEW_S:
                renewed = time.monotonic()
                self.renew_lock(host)
            time.sleep(_PAUSE_S)
        failure = state.failures.get(host)
        return {"msg": failure.headline, "step_failed": True} if failure else {"skipped": True}

    def _change_list(self, step: str, host: str) -> None:
        request = load_state().router_request("deregister", host)
        if step == "register":
            request |= {"join": request["leave"], "leave": []}
        result = self.call(host, "workers", **request)
        with updating_state() as state:
            state.record("recheck", host, result)


def _rejoined_text(host: str, urls: list[str]) -> str | None:
    return f"The router on {host} did not list {', '.join(urls)}, which works. It does now." if urls else None
