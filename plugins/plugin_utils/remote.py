"""A host, reached through the connection of an action plugin or replayed from its recording."""

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ansible.errors import AnsibleError

from .action import Action
from .limit import time_limit

# isort: split
from k3prov.agent.bundle import program
from k3prov.common import paths
from k3prov.facts.answer import Answer
from k3prov.facts.deployed import SAVED_STATE, needs_saved_state, saved_state
from k3prov.facts.manifest import Manifest
from k3prov.facts.observe import PROMPT, ProbeRequest
from k3prov.facts.recording import ReadError, Recording, load_recording
from k3prov.inventory.secrets import redact
from k3prov.render.secret_files import secret_files

# nvidia-smi takes several seconds on eight GPUs without persistence mode, and hangs on a faulty one.
_DEADLINE_S = 30
# For logging in, sudo and Python's start. A host that freezes after SSH has connected would never answer.
_GRACE_S = 20


class Remote:
    def __init__(self, action: Action, host: str) -> None:
        self._action = action
        self._host = action.host(host)
        self._recording = self._host.settings.recording
        self.secrets: Mapping[str, str] = action.secrets_of(host)
        self.secrets_current = False
        self.stale_secrets: tuple[str, ...] = ()
        self.ansible_facts: dict[str, Any] = {}  # the discovered Python, so that Ansible looks only once

    def read(self, wanted: Manifest) -> Recording:
        if self._recording:
            return load_recording(self._recording)
        secret_texts = secret_files(self._host, self.secrets)
        arguments = {"files": wanted.files, "commands": wanted.commands, "digest_of": list(secret_texts)}
        seconds = _DEADLINE_S
        if isinstance(wanted, ProbeRequest):
            completion = program("completion") if wanted.servers else ""
            arguments |= wanted.module_arguments | {"completion_program": completion}
            seconds = max(seconds, wanted.completion_seconds)
        with time_limit(seconds + self._grace):
            result = json.loads(self.run("probe", deadline=_DEADLINE_S, **arguments)["found"])
        digests = {path: hashlib.sha256(text.encode()).hexdigest() for path, text in secret_texts.items()}
        self.stale_secrets = tuple(path for path in secret_texts if result["digests"][path] != digests[path])
        self.secrets_current = paths.SECRETS not in self.stale_secrets
        return self._with_saved_state(Recording(result["files"], result["commands"]))

    def _with_saved_state(self, recording: Recording) -> Recording:
        if not needs_saved_state(recording):
            return recording
        with suppress(ReadError), time_limit(self._grace):
            revisions = self.run("services", read_revisions=True)["revisions"]
            text = saved_state(recording, (revisions[key]["files"] for key in sorted(revisions, key=int)))
            return Recording({**recording.files, SAVED_STATE: text}, recording.commands)
        return recording

    def ask(self, address: str, port: int, model: str, timeout: int, tls: bool = False) -> Answer:
        if self._recording:
            return Answer("silent", "a recording cannot be asked")
        question = {"address": address, "port": port, "model": model, "prompt": PROMPT}
        result = self.run("completion", **question, timeout=timeout, tls=tls, env_file=paths.SECRETS)
        return Answer(result["outcome"], result["text"])

    def run(self, module: str, **arguments: Any) -> dict[str, Any]:
        """Run one of the collection's modules. Its failure, like a lost connection, raises ReadError."""
        try:
            result: dict[str, Any] = self._action._execute_module(
                f"k3prov.cluster.{module}", arguments, task_vars=self._action.vars
            )
        except AnsibleError as error:
            raise ReadError(self._reason(str(error))) from None
        if result.get("failed"):
            output = f"{result.get('module_stdout', '')}\n{result.get('module_stderr', '')}"
            raise ReadError(self._reason(output if "sudo" in output else str(result.get("msg"))))
        self.ansible_facts |= result.get("ansible_facts") or {}
        return result

    @property
    def _grace(self) -> int:
        """A user who allows a slow login gets that much longer."""
        try:
            return max(_GRACE_S, 2 * int(self._action._connection.get_option("timeout")))
        except (AnsibleError, KeyError, TypeError, ValueError):
            return _GRACE_S

    def _reason(self, message: str) -> str:
        message = message.removeprefix("Failed to connect to the host via ssh:")
        noise = re.compile(
            r"Warning: Permanently added|(Shared c|C)onnection to .* closed|debug[0-9]|OpenSSH_"
        )
        lines = [
            line.strip() for line in message.splitlines() if line.strip() and not noise.match(line.strip())
        ]
        return redact(lines[-1] if lines else "the connection closed", self.secrets)[:300].rstrip(".")
