"""Reads one host, and returns its facts for the tasks that follow."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from ..plugin_utils.action import Action, Result
from ..plugin_utils.remote import Remote

# isort: split
from k3prov.common.codec import encode
from k3prov.facts import Facts, manifest, read_facts
from k3prov.facts.answer import read_answers
from k3prov.facts.clock import with_clock_bounds
from k3prov.facts.key_usage import read_key_usage
from k3prov.facts.observe import SERVERS, Observation, ProbeRequest, observe, parse_observation
from k3prov.facts.recording import ReadError, Recording, Unavailable, pack
from k3prov.ops.status.probe import status_request, uptime_of


class ActionModule(Action):
    ARGUMENTS: ClassVar[dict[str, Any]] = {
        "read": {"choices": ["everything", "recording", "units", "status", "logs"], "default": "everything"},
        "ask": {"type": "bool", "default": False},
    }

    def work(self, arguments: Mapping[str, Any]) -> Result:
        read, remote = arguments["read"], Remote(self, self.vars["inventory_hostname"])
        reading: object
        result: Result = {}
        try:
            if read == "status":
                reading = self._status(remote)
            elif read in ("units", "logs"):
                reading = observe(remote, log_lines=self.inventory.options.lines if read == "logs" else 0)
            else:
                ask = read == "everything" and arguments.get("ask", False)
                reading, recording = self._read_all(remote, ask)
                if read == "recording":
                    result["recording"] = pack(recording.redacted(remote.secrets))
        except ReadError as error:
            reading = error.unavailable
        reachable = not isinstance(reading, Unavailable)
        result |= {"found": encode(reading), "reachable": reachable}
        return result | {"ansible_facts": remote.ansible_facts}

    def _read_all(self, remote: Remote, ask: bool) -> tuple[Facts, Recording]:
        items, sent = manifest.full_manifest(*self._model_and_path), time.time()
        request = ProbeRequest(items.files, items.commands, servers=SERVERS if ask else ())
        recording = with_clock_bounds(remote.read(request), sent, time.time())
        return self._facts(remote, recording), recording

    def _status(self, remote: Remote) -> Observation:
        model, _ = self._model_and_path
        request = status_request(*self._model_and_path)
        recording = remote.read(request)
        observation = parse_observation(remote, recording, request, request.log_lines)
        facts = self._facts(remote, recording) if model else None
        usage = read_key_usage(recording)
        return replace(observation, uptime_s=uptime_of(recording), facts=facts, key_usage=usage)

    def _facts(self, remote: Remote, recording: Recording) -> Facts:
        return replace(
            read_facts(recording, *self._model_and_path),
            answers=read_answers(recording, remote.secrets),
            secrets_current=remote.secrets_current,
            stale_secrets=remote.stale_secrets,
        )

    @property
    def _model_and_path(self) -> tuple[str, str | None]:
        """The model is empty where the recipe cannot be read."""
        host = self.host(self.vars["inventory_hostname"])
        return self.vars["_probe_inventory"]["model"] or "", host.settings.model_path
