"""Stages the weights, and if asked meanwhile the images, one host call for each item of a loop."""

import json
from collections.abc import Mapping
from typing import Any, ClassVar

from ..plugin_utils.action import Result
from ..plugin_utils.host_loop import HostLoop
from ..plugin_utils.image_calls import call_image, is_image_call, show_warnings
from ..plugin_utils.limit import time_limit
from ..plugin_utils.remote import Remote

# isort: split
from k3prov.artifacts.models import hosts_to_stage
from k3prov.common.codec import encode
from k3prov.common.text import count, listed, printable
from k3prov.facts.recording import ReadError
from k3prov.inventory.secrets import redact
from k3prov.ops.stage import Calls, HostCall
from k3prov.ops.stage.image.calls import ImageStagingError
from k3prov.ops.stage.image.staging import ImageStaging
from k3prov.ops.stage.overlap import stage_together
from k3prov.ops.stage.weights import pending
from k3prov.ops.stage.weights.calls import HOST_PATHS, with_secrets
from k3prov.ops.stage.weights.coordinator import WeightsOutcome, stage_weights
from k3prov.report import failure_report
from k3prov.report.stage import weights_failure_report

_TIMEOUT_S, _LISTING_TIMEOUT_S = 300, 900  # a listing may wait for the hub


class ActionModule(HostLoop):
    ARGUMENTS: ClassVar[dict[str, Any]] = {
        "defer": {"type": "bool", "default": False},
        "with_images": {"type": "bool", "default": False},
    }

    def calls(self, arguments: Mapping[str, Any]) -> Calls[Result]:
        if self._task.check_mode or not pending(self.cluster):
            return {"msg": "nothing to do", "outcome": encode(WeightsOutcome()), "worked": False}
        if not arguments["with_images"]:
            return self._result((yield from stage_weights(self.cluster)), arguments["defer"])
        images = ImageStaging(self.cluster)
        try:
            outcome = yield from stage_together(self.cluster, images)
        except ImageStagingError as error:
            weights = "Any work on the weights goes on, and the next run follows it."
            return self.send_report(failure_report(f"The images are not staged.\n{error}\n{weights}"))
        result = self._result(outcome, arguments["defer"])
        return result | {"msg": ". WARN ".join((result["msg"], *show_warnings(images)))}

    def _result(self, outcome: WeightsOutcome, defer: bool) -> Result:
        result = {"changed": outcome.changed, "outcome": encode(outcome), "worked": outcome.called_hosts}
        if not (outcome.error or outcome.errors):
            return result | {"msg": f"{count(len(hosts_to_stage(self.cluster)), 'host')} staged"}
        if not defer and (outcome.error or set(outcome.errors) - set(self.spares)):
            return result | self.send_report(weights_failure_report(outcome))
        where = f" on {listed(outcome.errors)}" if outcome.errors else ""
        spares = [printable(f"The spare {host} is not staged: {why}") for host, why in outcome.errors.items()]
        return result | {"msg": f"not staged{where}", "warnings": [] if defer else spares, "short": defer}

    def call(self, remote: Remote, call: HostCall) -> Any:
        if is_image_call(call):
            return call_image(self, remote, call)
        request = with_secrets(call.request, remote.secrets)
        request = request | {name: json.dumps(request[name]) for name in ("client", "job") if name in request}
        folders = {"state_dir": HOST_PATHS.state, "cache_dir": HOST_PATHS.cache}
        try:
            with time_limit(_LISTING_TIMEOUT_S if "client" in request else _TIMEOUT_S):
                result = remote.run("host_weights", **folders, **request)
        except ReadError as error:
            return {"error": error.unavailable.reason, "lost": True}
        answer: Result = json.loads(result["answer"])
        progress = answer.get("progress", {})
        for part in (answer, progress, *progress.get("results", {}).values()):
            part |= {key: redact(part[key], remote.secrets) for key in ("error", "reason") if part.get(key)}
        return answer
