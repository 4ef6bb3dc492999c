"""The inventory that replays a folder of recordings."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import yaml

from k3prov.inventory.model import Host, Inventory
from k3prov.inventory.secrets import API_KEY
from k3prov.inventory.settings import PREFIX, Settings

HEADING = "# Replays the recordings in this folder.\n"
# These name files that are secret, and that whoever replays the recordings does not have.
_LEFT_OUT = ("tls_certificate", "tls_key")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
    """These values were templated when they were read, and must not be again."""
    if any(opening in text for opening in ("{{", "{%", "{#")):
        return dumper.represent_scalar("!unsafe", text, style='"')
    return dumper.represent_str(text)


_Dumper.add_representer(str, _text)


def replay_inventory(inventory: Inventory) -> str:
    by_host = {name: _variables(host) for name, host in inventory.hosts.items()}
    first = by_host[inventory.gpu_hosts[0]]
    common = {
        key: value
        for key, value in first.items()
        if key not in ("ansible_host", f"{PREFIX}recording")
        and all(variables.get(key) == value for variables in by_host.values())
    }
    document = {
        "all": {
            "vars": common,
            "hosts": {name: _without(variables, common) for name, variables in by_host.items()},
            "children": {group: {"hosts": dict.fromkeys(names)} for group, names in inventory.groups.items()},
        }
    }
    return HEADING + yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=2**20)


def _without(variables: Mapping[str, Any], common: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in variables.items() if key not in common}


def _variables(host: Host) -> dict[str, Any]:
    variables: dict[str, Any] = {"ansible_host": host.ssh_host}
    if host.ssh_port:
        variables["ansible_port"] = host.ssh_port
    defaults = Settings()
    for field in fields(Settings):
        value = getattr(host.settings, field.name)
        if value != getattr(defaults, field.name) and field.name not in _LEFT_OUT:
            variables[PREFIX + field.name] = value
    if API_KEY in host.secrets or host.key_owners:
        variables[f"{PREFIX}recorded_with_key"] = True
    variables[f"{PREFIX}recording"] = f"{host.name}.json"
    return variables
