"""Reads one host's journal: once for `diagnose`, or continuously for `logs -f`."""

import os
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, ClassVar

from ansible import constants
from ansible.utils.display import Display

from ..plugin_utils.action import Action, Result
from ..plugin_utils.remote import Remote

# isort: split
from k3prov.common.codec import decode, encode
from k3prov.common.errors import InputError
from k3prov.facts.observe import Observation
from k3prov.facts.recording import Unavailable, load_recording
from k3prov.facts.recovery import recovery_of
from k3prov.ops.diagnose import follow
from k3prov.ops.diagnose.collect import Journals, read_journals, recorded_journals
from k3prov.ops.diagnose.logs import selected_hosts


class ActionModule(Action):
    ARGUMENTS: ClassVar[dict[str, Any]] = {"follow": {"type": "bool", "default": False}}

    def work(self, arguments: Mapping[str, Any]) -> Result:
        host = self.vars["inventory_hostname"]
        observation = decode(self.vars["_probe_host"]["found"])
        if arguments["follow"]:
            self._follow(host, observation)
            return {}
        return {"found": encode(self._read(host, observation))}

    def _read(self, host: str, observation: Observation | Unavailable) -> Journals | Unavailable:
        if isinstance(observation, Unavailable):
            return observation
        if recording := self.host(host).settings.recording:
            return recorded_journals(load_recording(recording))
        recovery = recovery_of(observation.deployed)
        return read_journals(Remote(self, host), observation, recovery.logs if recovery else None)

    def _follow(self, host: str, observation: Observation | Unavailable) -> None:
        if self.inventory.recorded:
            raise InputError("--follow (k3prov_follow): recorded hosts print nothing new.")
        options = self.inventory.options
        narrowed = options.only_engine or options.service
        hosts = selected_hosts(options, self.probed) if narrowed else self.vars["ansible_play_hosts"]
        if host not in hosts:
            return
        if len(hosts) > self.vars["ansible_forks"]:
            raise InputError(f"Following {len(hosts)} hosts needs one fork each: pass --forks {len(hosts)}.")
        # The CLI prints the lines itself. Without it, the first host's worker does.
        cli_pipe = os.environ.get(follow.PIPE)
        pipe = Path(cli_pipe or Path(constants.DEFAULT_LOCAL_TMP, f"follow-{self._task._uuid}"))
        prints, ansible_pid = not cli_pipe and host == hosts[0], os.getppid()
        with follow.merging(pipe, Display().display) if prints else nullcontext():
            lines = follow.lines_of(
                Remote(self, host), observation, lambda: os.getppid() == ansible_pid, options
            )
            follow.send(pipe, host.ljust(max(map(len, hosts))), lines)
