"""Validates the inventory before any host is touched."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar

from ansible.errors import AnsibleError
from ansible.inventory.manager import split_host_pattern

from ..plugin_utils.action import Action, Result

# isort: split
from k3prov.checks import validate_input
from k3prov.common.codec import encode
from k3prov.common.errors import InputError, unknown
from k3prov.common.text import count, listed
from k3prov.inventory.model import Inventory
from k3prov.inventory.read import read_inventory, refuse_example_address
from k3prov.inventory.secrets import redact, secrets_of
from k3prov.recipes import load_recipe


class ActionModule(Action):
    ARGUMENTS: ClassVar[dict[str, Any]] = {
        "recipe": {"type": "bool", "default": True},
        "whole_inventory": {"type": "bool", "default": False, "aliases": ["whole"]},
        "may_be_offline": {"type": "bool", "default": False},
    }

    def work(self, arguments: Mapping[str, Any]) -> Result:
        variables: dict[str, dict[str, Any]] = {}

        def read_and_keep_variables(host: str) -> dict[str, Any]:
            return variables.setdefault(host, self.variables_of(host))

        source = ", ".join(self.vars.get("ansible_inventory_sources") or ["The inventory"])
        inventory = read_inventory(self.vars["groups"], read_and_keep_variables, source)
        inventory = self._with_maintenance_options(inventory, variables)
        if arguments["recipe"]:
            validate_input(inventory)
        if (inventory.options.offline or inventory.options.compare) and not arguments["may_be_offline"]:
            raise InputError("k3prov_offline and k3prov_compare are for plan alone.")
        in_play = set(self.vars["ansible_play_hosts_all"])
        if arguments["whole_inventory"] and (
            left_out := [host for host in inventory.hosts if host not in in_play]
        ):
            raise InputError(
                f"--limit leaves out {listed(left_out)}, and the ranks of an engine change only together. "
                "To narrow this command, name an engine in k3prov_only_engine."
            )
        for name, host in inventory.hosts.items():
            if name in in_play and not inventory.options.offline:
                refuse_example_address(host, variables[name])
        kind = "recorded host" if inventory.recorded else "host"
        model = None
        # The probe needs it to find the weights. Without it, status still shows all but drift.
        with suppress(InputError):
            model = load_recipe(inventory.settings.recipe).checkpoint(inventory.settings.variant)
        return {
            "inventory": encode(replace(inventory, hosts={})),
            "hosts": {name: encode(host) for name, host in inventory.hosts.items()},
            "model": model,
            "offline": inventory.options.offline,
            "msg": count(len(inventory.hosts), kind),
        }

    def _with_maintenance_options(self, inventory: Inventory, variables: Mapping[str, Any]) -> Inventory:
        # A role that drains and resumes by itself sets these. As variables, they would lose to -e.
        options = replace(inventory.options, **self._templar.template(self.vars.get("_vllm_options", {})))
        drains = self.vars.get("vllm_goal") == "drain"
        if options.only_hosts and not (drains or self.vars.get("_vllm_resume")):
            raise InputError("k3prov_only_hosts is for drain and resume alone.")
        if options.only_engine and (options.only_hosts or options.canary or options.use_spares):
            other = "--limit" if options.only_hosts else "--canary" if options.canary else "--use-spares"
            raise InputError(f"Give either --engine or {other}.")
        if options.canary and options.use_spares:
            raise InputError("Give either --canary or --use-spares.")
        if drains and not (options.only_engine or options.only_hosts):
            raise InputError(
                "Say what to drain: --engine (k3prov_only_engine) or --limit (k3prov_only_hosts)."
            )
        # The hosts store these, for anyone to read.
        texts = {name: text for name in ("reason", "message") if (text := getattr(options, name))}
        for host_variables in variables.values() if texts else ():
            texts = {name: redact(text, secrets_of(host_variables)) for name, text in texts.items()}
        options = replace(options, reason=texts.get("reason"), message=texts.get("message"))
        return replace(
            inventory, options=options, matched_hosts=self._matching(inventory, options.only_hosts)
        )

    def _matching(self, inventory: Inventory, pattern: str | None) -> tuple[str, ...]:
        """Every part must match, since a misspelt host would be left serving."""
        if pattern is None:
            return ()
        manager = self._task.get_variable_manager()._inventory

        def hosts(part: str) -> tuple[str, ...]:
            try:
                names = {host.name for host in manager.get_hosts(part, ignore_limits=True)}
            except AnsibleError as error:
                raise InputError(f"--limit: {error}") from None
            return tuple(host for host in inventory.hosts if host in names)

        for part in (*(part.lstrip("!&") for part in split_host_pattern(pattern)), pattern):
            if not hosts(part):
                raise unknown("--limit", part, inventory.hosts)
        return hosts(pattern)
