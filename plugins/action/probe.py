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
from k3prov.facts.event_logs import EVENT_LOGS, read_event_logs
from k3prov.facts.key_usage import read_key_usage
from k3prov.facts.observe import SERVERS, Observation, ProbeRequest, observe, parse_observation
from k3prov.facts.recording import ReadError, Recording, Unavailable, pack
from k3prov.ops.status.probe import status_request, uptime_of


class ActionModule(Action):
    ARGUMENTS: ClassVar[dict[str, Any]] = {
        "read": {
            "choices": ["everything", "recording", "units", "status", "logs", "history"],
            "default": "everything",
        },
        "ask": {"type": "bool", "default": False},
    }

    def work(self, arguments: Mapping[str, Any]) -> Result:
        read, remote = arguments["read"], Remote(self, self.vars["inventory_hostname"])
        reading: object
        result: Result = {}
        try:
            if read == "status":
                reading = self._status(remote)
            elif read == "units":
                reading = observe(remote)
            elif read == "logs":
                reading = self._logs(remote)
            elif read == "history":
                reading = read_event_logs(_read_with_clock(remote, EVENT_LOGS), remote.secrets)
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
        items = manifest.full_manifest(*self._model_and_path)
        request = ProbeRequest(items.files, items.commands, servers=SERVERS if ask else ())
        recording = _read_with_clock(remote, request)
        return self._facts(remote, recording), recording

    def _logs(self, remote: Remote) -> Observation | Unavailable:
        from k3prov.ops.diagnose.logs import read_logs  # slow to import, and other commands do without

        recorded = bool(self.host(self.vars["inventory_hostname"]).settings.recording)
        return read_logs(remote, self.inventory.options, recorded)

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


def _read_with_clock(remote: Remote, wanted: manifest.Manifest) -> Recording:
    sent = time.time()
    return with_clock_bounds(remote.read(wanted), sent, time.time())
