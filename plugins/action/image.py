"""Stages the images, one host call for each item of a loop."""

from collections.abc import Mapping
from typing import Any, ClassVar

from ..plugin_utils.action import Result
from ..plugin_utils.host_loop import HostLoop
from ..plugin_utils.image_calls import call_image, show_warnings
from ..plugin_utils.remote import Remote

# isort: split
from k3prov.ops.stage import Calls, HostCall
from k3prov.ops.stage.image.calls import ImageStagingError
from k3prov.ops.stage.image.staging import ImageStaging
from k3prov.report import failure_report


class ActionModule(HostLoop):
    ARGUMENTS: ClassVar[dict[str, Any]] = {
        "step": {"type": "int", "required": True},
        "of": {"type": "int", "required": True},
    }

    def work(self, arguments: Mapping[str, Any]) -> Result:
        result = super().work(arguments)
        if result["done"] or arguments["step"] + 1 < arguments["of"]:
            return result
        message = f"The hosts are still fetching: {result['msg']}. Run stage again to keep waiting."
        return self.send_report(failure_report(message))

    def calls(self, arguments: Mapping[str, Any]) -> Calls[Result]:
        if not self.changes_hosts:
            return {"msg": "nothing is fetched in this run"}
        staging = ImageStaging(self.cluster)
        try:
            summary = yield from staging.run()
        except ImageStagingError as error:
            return self.send_report(failure_report(f"The images are not staged.\n{error}"))
        return {"changed": staging.changed, "msg": ". WARN ".join((summary, *show_warnings(staging)))}

    def call(self, remote: Remote, call: HostCall) -> Any:
        return call_image(self, remote, call)
