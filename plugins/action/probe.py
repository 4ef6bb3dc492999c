"""Reads one host, and keeps its facts for the tasks that follow."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from ..plugin_utils.action import Action, Result
from ..plugin_utils.remote import Remote

# isort: split
from k3prov.codec import encode
from k3prov.deploy.observe import SERVERS, Trip, observe
from k3prov.errors import InputError
from k3prov.facts import Facts, read_facts
from k3prov.facts.answer import read_answers
from k3prov.probe import manifest
from k3prov.probe.clock import timed
from k3prov.probe.recording import Recording, Unread, UnreadError, pack
from k3prov.recipes import load_recipe

_STATUS_LOG_LINES = 20


class ActionModule(Action):
    ARGUMENTS: ClassVar[dict[str, Any]] = {
        "read": {"choices": ["everything", "recording", "units", "status", "logs"], "default": "everything"},
        "ask": {"type": "bool", "default": False},
    }

    def work(self, arguments: Mapping[str, Any]) -> Result:
        host, read = self.vars["inventory_hostname"], arguments["read"]
        if host not in self.inventory.hosts:
            raise InputError(
                f"{host} is in none of k3prov's groups. Add it to vllm, or leave it out of the play."
            )
        remote = Remote(self, host)
        found: object
        kept = {}
        if read == "status":
            found = observe(remote, log_lines=_STATUS_LOG_LINES, ask=SERVERS)
        elif read in ("units", "logs"):
            found = observe(remote, log_lines=self.inventory.options.lines if read == "logs" else 0)
        else:
            found, recording = self._facts(
                remote, host, ask=read == "everything" and arguments.get("ask", False)
            )
            if recording and read == "recording":
                kept["recording"] = pack(recording.redacted(remote.secrets))
        reachable = not isinstance(found, Unread)
        return {"found": encode(found), "reachable": reachable, "ansible_facts": remote.ansible_facts} | kept

    def _facts(self, remote: Remote, host: str, ask: bool) -> tuple[Facts | Unread, Recording | None]:
        settings = self.inventory.settings
        model = load_recipe(settings.recipe).checkpoint(settings.variant)
        model_path = self.inventory.hosts[host].settings.model_path
        wanted = manifest.everything(model, model_path)
        trip = Trip(wanted.files, wanted.commands, ask=SERVERS if ask else ())
        sent = time.time()
        try:
            recording = timed(remote.read(trip), sent, time.time())
        except UnreadError as error:
            return error.unread, None
        facts = read_facts(recording, model, model_path)
        if ask:
            facts = replace(facts, answers=read_answers(recording, remote.secrets))
        return (
            replace(facts, secrets_current=remote.secrets_current, stale_secrets=remote.stale_secrets),
            recording,
        )
