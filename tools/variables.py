"""Writes docs/reference/variables.md and every role's meta/argument_specs.yml: python -m tools.variables

The source is k3prov/inventory/settings.py.

To add a variable, declare it there with its description in a string below it, and run this. A new class of
variables also needs a row in TOPICS.

To add an entry point or an option to a role, write it into the role's argument_specs.yml and run this. It
rewrites the k3prov_* options, gives all of them to every entry point, and keeps the rest except for comments.
After a merge conflict inside the k3prov_* options, take either side and run this.
"""

import ast
import inspect
import json
import re
from collections import defaultdict
from dataclasses import MISSING, Field, dataclass, fields
from itertools import pairwise
from pathlib import Path
from typing import Any

import click
import yaml

from k3prov.cli import main as cli
from k3prov.inventory import settings, values
from k3prov.inventory.settings import PREFIX
from k3prov.plan.balancer import IMAGE as BALANCER_IMAGE
from k3prov.plan.gateway.nginx import IMAGE as GATEWAY_IMAGE
from k3prov.plan.images import ROUTER_IMAGE
from tools.tables import DOCS

PAGE = DOCS / "reference" / "variables.md"
SPECS = sorted(DOCS.parent.glob("roles/*/meta/argument_specs.yml"))
# The page's sections: the class that declares the variables, a title, and where to read more.
TOPICS = [
    (
        settings.Settings,
        "The launch",
        "[layouts](../guides/layout.md), [recipes](recipes.md), [site rules](plans.md#site-rules) and "
        "[checks](checks.md)",
    ),
    (settings.SecretVariables, "Secrets", "[how to store them](../guides/inventory.md#set-variables)"),
    (settings.WeightsSettings, "Weights", "[staging](../guides/staging.md)"),
    (settings.ImageSettings, "Images", "[staging](../guides/staging.md)"),
    (settings.CloudVariables, "Clouds and NCCL", "[running on a cloud](../guides/clouds.md)"),
    (
        settings.AccessSettings,
        "The endpoint",
        "[securing it](../guides/access.md) and [routing](../guides/routing.md)",
    ),
    (settings.RecoverySettings, "The watchdog", "[monitoring](../guides/monitoring.md)"),
    (settings.SlurmSettings, "Slurm", "[running under Slurm](../guides/slurm.md)"),
    (settings.KubernetesSettings, "Kubernetes", "[running on Kubernetes](../guides/kubernetes.md)"),
    (settings.Options, "Command flags", "[commands](commands.md)"),
    (settings.MaintenanceOptions, "Flags for maintenance", "[the runbook](../guides/runbook.md)"),
    (settings.SmokeOptions, "Flags of smoke", "[testing the answers](../guides/smoke.md)"),
    (settings.CapacityOptions, "Flags of capacity", "[measuring capacity](../guides/capacity.md)"),
    (
        settings.ExportOptions,
        "Flags of export",
        "[Slurm](../guides/slurm.md) and [Kubernetes](../guides/kubernetes.md)",
    ),
    (settings.LogOptions, "Flags of logs", "[troubleshooting](../guides/troubleshooting.md)"),
]
# Defaults that a layer above the inventory chooses.
_IMAGES = {"gateway_image": GATEWAY_IMAGE, "router_image": ROUTER_IMAGE, "balancer_image": BALANCER_IMAGE}
_DEFAULTS = {name: f"`{image}`" for name, image in _IMAGES.items()}
_SCOPES = {
    "cluster": "The same on all hosts.",
    "pool": "The same within a pool.",
    "host": "May differ between hosts.",
}
_CONTROLLER_FILE = "File on the controller. A relative path starts at the inventory's folder."
# Ansible templates a spec before it reads the variables, so this default runs first.
_CHECK_OPTION = {
    "validate_k3prov_variables": {
        "description": "Not a setting. Its default has k3prov check the variables' names and templates "
        "first, with errors that suggest the nearest name and never quote a secret.",
        "type": "raw",
        "default": "{{ lookup('k3prov.cluster.check_variables') }}",
    }
}
_SPEC_HEADER = """\
---
# The k3prov_* options are generated from k3prov/inventory/settings.py. Edit the rest here, then run
# `python -m tools.variables`. Their types are str or raw because k3prov validates them itself, and accepts
# forms such as 128K or an empty value that Ansible's other types reject.
"""
_INTRODUCTION = f"""\
<!-- python -m tools.variables writes this page from k3prov/inventory/settings.py -->
# Variables

Set these in the inventory, with `-e VAR=VALUE`, or on a [role](../guides/ansible.md). `--strategy` and
`--recipe` override them. Any other `k3prov_*` name is an error that suggests the nearest one.

- Scope says which hosts must have the same value: all of the `cluster`, all of a `pool` (the group
  `vllm`, `prefill` or `decode`), or none (`host`).
- An empty value or null means the default, unless the description says otherwise.
- A relative path starts at the inventory's folder.
- Ansible templates `{{{{ }}}}` in a value unless it is marked `!unsafe`.
- A name from a list, such as a strategy, hardware, variant or feature, may be in any case, with `-` for `_`.
- A list may be one string. One value or argument may have up to {values.MAX_CHARACTERS:,} characters.
- `ansible-playbook` takes a command's flags as variables. `--check`, `--diff` and `--limit` are its own.

[Accepted forms](#accepted-forms) has the details of the types. `ansible-doc -t role k3prov.cluster.NAME`
also lists a role's own options.
"""


@dataclass(frozen=True)
class Variable:
    name: str
    scope: str
    type_name: str
    forms: str
    description: str
    default: Any  # None if the variable is unset or empty by default
    default_text: str  # what that means, or the default as users write it
    is_text: bool
    is_secret: bool
    flags: str

    @property
    def shown_default(self) -> str:
        if self.default_text or self.default is None:
            return self.default_text or "none"
        return f"`{self.default}`" if self.is_text else str(self.default).lower().removesuffix(".0")


def declared() -> dict[str, list[Variable]]:
    """The variables of each topic, by its title."""
    classes = {
        node.name: node
        for node in ast.parse(inspect.getsource(settings)).body
        if isinstance(node, ast.ClassDef)
    }
    flags = _flags()
    return {
        title: [
            _variable(kind, field, descriptions[field.name], flags)
            for descriptions in [_descriptions(classes[kind.__name__])]
            for field in fields(kind)
            if field.name in descriptions
        ]
        for kind, title, _ in TOPICS
    }


def _descriptions(declaration: ast.ClassDef) -> dict[str, str]:
    descriptions = {}
    for node, following in pairwise([*declaration.body, None]):
        if isinstance(node, ast.AnnAssign):
            name = ast.unparse(node.target)
            if not isinstance(following, ast.Expr):
                raise SystemExit(f"{PREFIX}{name} needs a description: a string on the line below it.")
            descriptions[name] = " ".join(ast.literal_eval(following.value).split())
    return descriptions


def _flags() -> dict[str, str]:
    """For each variable that a flag sets: the flag, and the commands that take it."""
    commands: dict[tuple[str, str], list[str]] = defaultdict(list)
    for command_name, command in cli.commands.items():
        for option in command.params:
            if isinstance(option, click.Option):
                commands[str(option.name), max(option.opts, key=len)].append(command_name)
    flags: dict[str, list[str]] = defaultdict(list)
    for (name, flag), users in commands.items():
        flags[name].append(f"`{flag}` of {', '.join(users)}")
    return {name: "; ".join(uses) for name, uses in flags.items()}


def _variable(kind: type, field: Field[Any], text: str, flags: dict[str, str]) -> Variable:
    description, _, default_text = text.partition(" Default: ")
    reader = _CONTROLLER_FILE if field.metadata.get("on_controller") else field.metadata["read"].__doc__
    if not reader:
        raise SystemExit(f"The reader of {PREFIX}{field.name} needs a docstring that names its type.")
    type_name, _, forms = " ".join(reader.split()).partition(". ")
    return Variable(
        name=PREFIX + field.name,
        scope=field.metadata["scope"],
        type_name=type_name[0].upper() + type_name[1:].removesuffix("."),
        forms=forms,
        description=description,
        default=None if default_text or field.default in (MISSING, ()) else field.default,
        default_text=_DEFAULTS.get(field.name, default_text.removesuffix(".")),
        is_text=field.type in (str, str | None),
        is_secret=kind is settings.SecretVariables,
        flags=flags.get(field.name, "") if issubclass(settings.Options, kind) else "",
    )


def page() -> str:
    topics = declared()
    sections = [_INTRODUCTION]
    for kind, title, links in TOPICS:
        middle = "Flag" if issubclass(settings.Options, kind) else "Scope"
        rows = [
            (
                f"`{v.name}`",
                v.shown_default,
                v.flags if middle == "Flag" else v.scope,
                v.type_name,
                v.description,
            )
            for v in topics[title]
        ]
        table = _table(("Variable", "Default", middle, "Type", "Meaning"), rows)
        scope = "Their scope is `cluster`. " if middle == "Flag" else ""
        sections.append(f"## {title}\n\n{scope}See {links}.\n\n{table}")
    forms = {v.type_name: v.forms for variables in topics.values() for v in variables if v.forms}
    sections.append(f"## Accepted forms\n\n{_table(('Type', 'Forms'), sorted(forms.items()))}")
    return "\n".join(sections)


def _table(header: tuple[str, ...], rows: list[Any]) -> str:
    first, *lines = [f"| {' | '.join(row)} |\n" for row in (header, *rows)]
    return first + "|---" * len(header) + "|\n" + "".join(lines)


def _option(variable: Variable) -> dict[str, Any]:
    """Ansible discards what it validates, so `default` only documents, and never reaches a task."""
    default = f" Default: {variable.default_text}." if variable.default_text else ""
    text = f"{variable.description}{default} {variable.type_name}. {_SCOPES[variable.scope]}"
    option: dict[str, Any] = {"description": re.sub(r"`(.*?)`", r"C(\1)", text)}
    option["type"] = "str" if variable.is_text else "raw"
    if variable.default is not None:
        option["default"] = variable.default
    if variable.is_secret:
        option["no_log"] = True
    return option


class _Dumper(yaml.SafeDumper):
    """Indents lists as ansible-lint expects, and names the one anchor."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def generate_anchor(self, node: yaml.Node) -> str:
        return "settings"


class _MergeKey:
    """YAML's `<<`."""


_Dumper.add_representer(_MergeKey, lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:merge", "<<"))


def argument_specs(current: str, options: dict[str, Any]) -> str:
    """A role's file, with `options` as the k3prov_* options of each entry point."""
    # JSON's round trip expands the file's aliases, so that `options` gets the only anchor.
    document = json.loads(json.dumps(yaml.load(current, yaml.CSafeLoader)))
    for entry_point in document["argument_specs"].values():
        written = entry_point.pop("options", None) or {}
        kept = {name: option for name, option in written.items() if PREFIX not in name}
        entry_point["options"] = {**kept, _MergeKey(): options}
    return _SPEC_HEADER + yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=110, allow_unicode=True)


def generated() -> dict[Path, str]:
    options = {variable.name: _option(variable) for topic in declared().values() for variable in topic}
    options |= _CHECK_OPTION
    return {PAGE: page()} | {path: argument_specs(path.read_text(), options) for path in SPECS}


if __name__ == "__main__":
    for path, content in generated().items():
        path.write_text(content)
