"""Which `VLLM_*` variables a release knows."""

import re
from collections.abc import Iterable
from pathlib import Path


def unknown_variables(package: Path, declared: Iterable[str], names: Iterable[str]) -> set[str]:
    """Those that envs.py does not declare, and that neither the Python source nor `vllm-rs` names."""
    left = set(names) - set(declared)
    # envs.py also lists variables that are gone, as ones to leave out of a hash.
    for path in package.rglob("*.py"):
        if left and path != package / "envs.py":
            left -= set(re.findall(r"""["'](VLLM_\w+)["']""", path.read_text(encoding="utf-8")))
    binary = package / "vllm-rs"
    if left and binary.exists():
        # Rust's strings follow one another with nothing between them.
        left -= {name.decode() for name in re.findall(rb"VLLM_(?:(?!VLLM_)[A-Z0-9_])+", binary.read_bytes())}
    return left
