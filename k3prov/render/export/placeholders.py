"""Marks in a command for the values that only a running job knows, and the shell that fills them in."""

import re
import shlex
from collections.abc import Mapping, Sequence

from k3prov.facts.unit_file import by_flag

_MARK = "\0"  # no argument or variable can hold it


def placeholder(name: str) -> str:
    return f"{_MARK}{name}{_MARK}"


ADDRESS, HEAD, INTERFACE = map(placeholder, ("address", "head", "interface"))


def rank_times(step: int) -> str:
    return placeholder(f"rank*{step}")


def has_placeholder(text: str) -> bool:
    return _MARK in text


def filled(text: str, values: Mapping[str, str]) -> str:
    """`values` has each placeholder's, by its name."""
    return "".join(values[part] if n % 2 else part for n, part in enumerate(text.split(_MARK)))


def shell_word(text: str, variables: Mapping[str, str] | None = None) -> str:
    """One word of bash, on one line. `variables` names the shell's variable for each placeholder."""
    parts = enumerate(text.split(_MARK))
    words = [_expansion(part, variables or {}) if n % 2 else _literal(part) for n, part in parts if part]
    return "".join(words) or "''"


def shell_lines(argv: Sequence[str], variables: Mapping[str, str] | None = None) -> list[str]:
    """A command in bash, with a flag and its values on each line."""
    return [" ".join(shell_word(word, variables) for word in part) for part in by_flag(argv)]


def _expansion(name: str, variables: Mapping[str, str]) -> str:
    name, _, step = name.partition("*")
    return f'"$(({variables[name]} * {step}))"' if step not in ("", "1") else f'"${{{variables[name]}}}"'


def _literal(text: str) -> str:
    """sbatch and YAML would read a line break in the text as one of the file."""
    if text.isprintable():
        return f"'{text}'" if "," in text and "'" not in text else shlex.quote(text)
    escaped = re.sub(rb"[^ -&(-\[\]-~]", lambda match: rb"\x%02x" % ord(match[0]), text.encode())
    return f"$'{escaped.decode()}'"
