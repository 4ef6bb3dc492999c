"""A command line, in the terms that Ansible takes."""

import json
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import click

from k3prov.cli.locate import find_inventory
from k3prov.common.errors import InputError
from k3prov.inventory.read import is_recipe_path
from k3prov.inventory.settings import PREFIX, Options

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)


@dataclass
class Request:
    inventory: str  # empty with --nodes
    variables: list[Path | str]  # files, and the text of YAML mappings; the last wins
    flags: list[str]
    verbosity: int
    vault_files: list[str]
    vault_password: str | None = field(default=None, repr=False)
    become_password: str | None = field(default=None, repr=False)

    def extra_vars(self, run_dir: Path) -> list[str]:
        """Values for Ansible's -e. Any of them may be a secret, so they go by file and not by argv."""
        files = []
        for index, source in enumerate(self.variables):
            path = source if isinstance(source, Path) else run_dir / f"variables-{index}.yml"
            if isinstance(source, str):
                path.write_text(source, encoding="utf-8", errors="surrogateescape")
            files.append(f"@{path}")
        return files


def make_request(params: Mapping[str, Any]) -> Request:
    if len(params["inventory"]) > 1:
        raise InputError("--inventory is given more than once. To join several, put them in one folder.")
    selectors = {"only_engine": "--engine", "limit": "--limit", "only_hosts": "--limit", "canary": "--canary"}
    for name, flag in (selectors | {"out": "--out"}).items():
        # As from a shell variable that is not set. It must not select everything.
        if params.get(name) is not None and not params[name].strip():
            raise InputError(f"{flag} is empty.")
    inventory = find_inventory(params["inventory"][0]) if params["inventory"] else ""
    values = {field.name: params.get(field.name) for field in fields(Options)}
    values |= {"strategy": params["strategy"], "recipe": params["recipe"]}
    if values["recipe"] and is_recipe_path(values["recipe"]):
        values["recipe"] = os.path.abspath(os.path.expanduser(values["recipe"]))
    literal = "".join(_literal(name, value) for name, value in values.items() if value)
    flags = [f"--{name}" for name in ("become", "check", "diff") if params.get(name)]
    with_value = ("user", "forks", "limit", "tags", "skip_tags")
    flags += [f"--{name.replace('_', '-')}={params[name]}" for name in with_value if params.get(name)]
    if params["private_key"]:
        flags.append(f"--private-key={_existing_file('--private-key', params['private_key'])}")
    return Request(
        inventory=inventory,
        variables=[*map(_variables, params["extra_vars"]), *([literal] if literal else [])],
        flags=flags,
        verbosity=params["verbose"],
        vault_files=[
            str(_existing_file("--vault-password-file", path)) for path in params["vault_password_file"]
        ],
        become_password=_prompt_password("sudo password") if params["ask_become_pass"] else None,
        vault_password=_prompt_password("Vault password") if params["ask_vault_pass"] else None,
    )


def _literal(name: str, value: object) -> str:
    """A flag's value is text as typed, never a template."""
    tag = "!unsafe " if isinstance(value, str | tuple | list) else ""
    return f"{PREFIX}{name}: {tag}{json.dumps(value, ensure_ascii=False)}\n"


def _prompt_password(what: str) -> str:
    return str(click.prompt(what, hide_input=True, err=True))


def _existing_file(flag: str, name: str) -> Path:
    path = Path(name).expanduser().absolute()
    if not path.exists() or path.is_dir():
        raise InputError(f"{flag}: there is no file {name}.")
    return path


def _variables(text: str) -> Path | str:
    if text.startswith("@"):
        return _existing_file("-e", text[1:])
    if text.lstrip().startswith("{"):
        return text
    assignment = _ASSIGNMENT.fullmatch(text)
    if assignment is None:
        raise InputError("-e takes VAR=VALUE, a JSON or YAML mapping, or @FILE.")
    return json.dumps(_assignments(text) or {assignment[1]: assignment[2]}, ensure_ascii=False)


def _assignments(text: str) -> dict[str, str] | None:
    """Ansible's `a=1 b="x y"`. None for anything else, such as one value with spaces."""
    word = r"""[A-Za-z_]\w*=(?:"[^"]*"|'[^']*'|[^\s"'\\]*)"""
    if not re.fullmatch(rf"{word}(?:\s+{word})*", text):
        return None
    return dict(item.split("=", 1) for item in shlex.split(text))
