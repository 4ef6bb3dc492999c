"""Jinja's settings, and the templates of the role vllm or a site's replacements for them."""

import json
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import yaml

from k3prov.common.errors import InputError

# By template, the setting that replaces it.
SETTINGS = {
    "service": "service_template",
    "watchdog": "watchdog_template",
    "nginx.conf": "gateway_template",
    "engine.sbatch": "slurm_engine_template",
    "router.sbatch": "slurm_router_template",
    "pool.yaml": "kubernetes_pool_template",
    "router.yaml": "kubernetes_router_template",
}


def collection() -> Path:
    """The folder with roles/ and playbooks/: beside the package when installed by pip, or else around it."""
    parent = Path(__file__).resolve().parents[2]
    installed = parent / "ansible_collections" / "k3prov" / "cluster"
    return installed if installed.is_dir() else parent


def environment(loader: jinja2.BaseLoader, **options: Any) -> jinja2.Environment:
    return jinja2.Environment(
        loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True, **options
    )


@cache
def _host_files() -> jinja2.Environment:
    """A replacement is found by its absolute path, and may include a shipped template by name."""
    running = sys.modules.get("ansible_collections.k3prov.cluster")  # may be ansible-galaxy's copy
    root = Path(running.__path__[0]) if running else collection()
    loader = jinja2.FileSystemLoader([root / "roles/vllm/templates", "/"], encoding="utf-8-sig")
    files = environment(loader, keep_trailing_newline=True)
    files.filters |= {"quoted": nginx_word, "yaml": yaml_value}
    return files


def nginx_word(text: str) -> str:
    """One word of nginx's configuration, for a place where it expands no variables."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def yaml_value(value: object) -> str:
    """One line of YAML. Text is always quoted, since parsers differ on what looks like a number."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {yaml_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(yaml_value, value))}]"
    if isinstance(value, str):
        return yaml.safe_dump(value, default_style='"', width=sys.maxsize).rstrip()
    return json.dumps(value)


def template(name: str) -> jinja2.Template:
    return _host_files().get_template(name)


def render(template: str, replacement: str | None = None, **values: object) -> str:
    with _as_input_error(template, replacement):
        text = _host_files().get_template(replacement or f"{template}.j2").render(values)
        if template in ("service", "watchdog") and not re.search(r"^\s*ExecStart\s*=\s*\S", text, re.M):
            raise ValueError("its output has no ExecStart= line")
        if template.endswith(".sbatch") and not text.startswith("#!"):
            raise ValueError("its output does not start with #!, as sbatch requires")
        if template.endswith(".yaml") and replacement and not any(list(yaml.safe_load_all(text))):
            raise ValueError("its output has no object")
        return text


def validate(name: str, replacement: str | None) -> None:
    """Raises InputError for a replacement that is missing or has a syntax error."""
    if replacement:
        with _as_input_error(name, replacement):
            template(replacement)


@contextmanager
def _as_input_error(name: str, path: str | None) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # an expression in a template can raise anything
        if path is None:
            raise
        if not Path(path).is_file():
            raise InputError(f"k3prov_{SETTINGS[name]}: there is no file {path}.") from None
        frames = traceback.extract_tb(error.__traceback__)
        place = next((f"{path}:{frame.lineno}" for frame in frames[::-1] if frame.filename == path), path)
        raise InputError(f"k3prov_{SETTINGS[name]}: {place}: {str(error).rstrip('.')}.") from None
