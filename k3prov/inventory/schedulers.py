"""Readers for the settings of Slurm and Kubernetes, in the manner of values.py."""

import re
from typing import Any

from k3prov.inventory import values

_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_DOMAIN = rf"{_LABEL}(\.{_LABEL})*"
_SERVICES = ("vllm", "router", "balancer")

slurm_name = values.matching(r"\w[\w.,:@+-]*", "a name in Slurm")
namespace = values.matching(_LABEL, "a name of up to 63 lower-case letters, digits and '-'")
claim = values.matching(rf"{_DOMAIN}(/(?!\.\.(/|$))[^/]+)*", "a claim's NAME, or NAME/FOLDER")
resource = values.matching(
    rf"none|{_DOMAIN}/[A-Za-z0-9]([A-Za-z0-9_.-]{{0,61}}[A-Za-z0-9])?(=[1-9][0-9]{{0,5}})?",
    "a resource as DOMAIN/NAME, or DOMAIN/NAME=COUNT",
)


def time_limit(value: Any) -> str:
    """Time limit. In quotes, as sbatch takes it: `"4:00:00"`, `"2-00:00:00"` or `UNLIMITED`."""
    if isinstance(value, int | float):
        raise ValueError('must be in quotes, as in "4:00:00", which YAML would read as the number 14400')
    limit = values.line(value)
    if not re.fullmatch(r"([0-9]+-)?[0-9]+(:[0-9]+){0,2}|(?i:unlimited|infinite)", limit):
        raise ValueError(f"must be a time such as 4:00:00 or 2-00:00:00, not {limit!r}")
    return limit


def sbatch_options(value: Any) -> tuple[str, ...]:
    """List of options. As a list of arguments, each on one line."""
    words = values.arguments(value)
    if any("\n" in word for word in words):
        raise ValueError("must not hold a line break")
    if words and not words[0].startswith("-"):
        raise ValueError(f"must list options such as --qos=high, not {words[0]!r}")
    return words


def image_files(value: Any) -> dict[str, str]:
    """Mapping of services to files."""
    files = values.mapping(value)
    for service, path in files.items():
        if service not in _SERVICES:
            raise ValueError(f"has {service!r}, which is not one of {', '.join(_SERVICES)}")
        values.host_files(path)
    return files
