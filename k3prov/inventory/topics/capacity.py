"""The variables for `capacity`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from k3prov.inventory import values
from k3prov.inventory.declare import variable

_MOST = 32


def _rising(read: values.Reader) -> values.Reader:
    def read_all(value: Any) -> tuple[int, ...]:
        found = sorted({read(name) for name in values.names(value)})
        if not 1 <= len(found) <= _MOST:
            raise ValueError(f"must list from 1 to {_MOST} numbers")
        return tuple(found)

    return read_all


def _length(value: Any) -> int:
    try:
        length = values.tokens(value)
    except ValueError:
        length = 0
    # This also catches 32,768 with its comma.
    if length < 256:
        raise ValueError(f"must list values of max-model-len from 256 up, as in 32K,128K,1M, not {value!r}")
    return length


def _input_len(value: Any) -> int | float:
    """A float is a share of the length."""
    if not values.line(value).endswith("%"):
        return values.tokens(value)
    percent = re.fullmatch(r"([0-9]{1,3}(?:\.[0-9]+)?) ?%", values.line(value))
    if not percent or not 0 < float(percent[1]) <= 100:
        raise ValueError(f"must be a number of tokens, or a share above 0% and up to 100%, not {value!r}")
    return float(percent[1]) / 100


@dataclass(frozen=True, kw_only=True)
class CapacityOptions:
    lengths: tuple[int, ...] = variable((), "cluster", _rising(_length))
    concurrency: tuple[int, ...] = variable((), "cluster", _rising(values.integer(1, 100_000)))
    input_len: int | float = variable(0.25, "cluster", _input_len)
    output_len: int = variable(256, "cluster", values.tokens)
    rounds: int = variable(3, "cluster", values.integer(1, 1000))
    load_timeout: int = variable(3600, "cluster", values.integer(1, 21600))
    fresh: bool = variable(False, "cluster", values.boolean)


def lengths_apart(variables: Mapping[str, Any]) -> dict[str, Any]:
    """A flag is the variable of the same name, so for `capacity` alone k3prov_max_model_len may be a list."""
    found = dict(variables)
    given = found.get("k3prov_max_model_len")
    if isinstance(given, list | tuple) or (isinstance(given, str) and re.search(r"[,\[]|\S\s+\S", given)):
        del found["k3prov_max_model_len"]
        if found.get("k3prov_lengths") in (None, ""):
            found["k3prov_lengths"] = given
    return found
