"""Read the flags that the stand-in acts on, and let all others pass."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

ALIASES = {
    "-tp": "--tensor-parallel-size",
    "-pp": "--pipeline-parallel-size",
    "-dp": "--data-parallel-size",
    "-dpl": "--data-parallel-size-local",
    "-dpr": "--data-parallel-start-rank",
    "-dpa": "--data-parallel-address",
    "-dpp": "--data-parallel-rpc-port",
    "-dph": "--data-parallel-hybrid-lb",
    "-n": "--nnodes",
    "-r": "--node-rank",
}


@dataclass(frozen=True)
class Options:
    """A `vllm serve` command line."""

    model: str
    flags: dict[str, list[str]]

    def has(self, flag: str) -> bool:
        """Say whether the flag was given."""
        return flag in self.flags

    def text(self, flag: str, default: str) -> str:
        """Return the flag's value."""
        if flag not in self.flags:
            return default
        if not self.flags[flag]:
            raise ValueError(f"argument {flag}: expected one argument")
        return self.flags[flag][0]

    def number(self, flag: str, default: int) -> int:
        """Return the flag's value as an integer."""
        return int(self.text(flag, str(default)))

    @property
    def max_model_len(self) -> int | None:
        """The longest request, where a number was given."""
        found = re.fullmatch(r"([0-9.]+)([kKmM]?)", self.text("--max-model-len", ""))
        units = {"": 1, "k": 10**3, "K": 2**10, "m": 10**6, "M": 2**20}
        return int(float(found[1]) * units[found[2]]) if found else None

    @property
    def served_names(self) -> list[str]:
        """The names that requests may give as their model."""
        return self.flags.get("--served-model-name") or [self.model]


def parse(argv: Sequence[str]) -> Options:
    """Read `serve MODEL FLAG...`. As in vLLM, the last use of a flag wins and `_` may stand for `-`."""
    if len(argv) < 2 or argv[0] != "serve" or argv[1].startswith("-"):
        raise ValueError("usage: vllm serve MODEL [FLAG...]")
    flags: dict[str, list[str]] = {}
    values: list[str] | None = None
    for word in argv[2:]:
        if re.match(r"--?[a-z]", word):
            name, equals, value = word.partition("=")
            if name.startswith("--no-such"):
                raise ValueError(f"unrecognized arguments: {word}")
            name = ALIASES.get(name, name.replace("_", "-"))
            values = flags[name] = [value] if equals else []
            if name.startswith("--no-"):
                flags.pop("--" + name.removeprefix("--no-"), None)
        elif values is None:
            raise ValueError(f"unrecognized arguments: {word}")
        else:
            values.append(word)
    return Options(argv[1], flags)
