"""Readers for a variable's value, in the forms that YAML, INI and `-e` give it.

Each raises ValueError with the rest of a sentence that starts with the variable's name. A reader's docstring
goes into the manual: its first sentence names the type, and the rest gives the accepted forms.
"""

import ipaddress
import json
import re
import shlex
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import wraps
from typing import Any
from urllib.parse import urlsplit

import yaml

from k3prov.common.errors import nearest
from k3prov.common.yaml_limits import measure

Reader = Callable[[Any], Any]
MAX_CHARACTERS = 2**17  # Linux passes no longer argument or variable to a program
SMOKE_GROUPS = ("text", "vision", "long_text", "tool_calls", "tool_choice", "response_format", "prefix_cache")
# No escapes and no leading dot, so that nginx, the router and vLLM all read a path the same way.
PATH_SEGMENT = r"/[A-Za-z0-9_-][A-Za-z0-9_.:@-]*"
_REGISTRY = r"(localhost|[\w-]+(\.[\w-]+)+|[\w-]+(?=:))(:[0-9]{1,5})?(/[a-z0-9][a-z0-9._-]*)*"
_MAX_STEPS = 32


def text(value: Any) -> str:
    """Text."""
    if isinstance(value, bool):
        raise ValueError("must be text. Put quotes around a yes, no, on or off")
    if not isinstance(value, str | int | float):
        raise ValueError("must be text")
    result = "".join(str(value))  # a plain str, without the tags that Ansible puts on its own
    if len(result) > MAX_CHARACTERS:
        raise ValueError(f"is longer than {MAX_CHARACTERS:,} characters")
    if re.search(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]", result):
        raise ValueError("must not hold control characters")
    return result


def line(value: Any) -> str:
    """One line of text."""
    result = text(value).strip()
    if "\n" in result:
        raise ValueError("must be one line")
    return result


def matching(pattern: str, what: str) -> Reader:
    def read(value: Any) -> str:
        result = line(value)
        if not re.fullmatch(pattern, result):
            raise ValueError(f"must be {what}, not {result!r}")
        return result

    read.__doc__ = what
    return read


def canonical_name(word: str, known: Collection[str]) -> str:
    """The known name that matches `word`, ignoring case and `-` for `_`. Otherwise `word` itself."""

    def fold(name: str) -> str:
        return name.lower().replace("-", "_")

    return word if word in known else next((name for name in known if fold(name) == fold(word)), word)


def lowered(read: Reader) -> Reader:
    return wraps(read)(lambda value: read(value).lower())


def choice(*names: str, unset: str | None = None) -> Reader:
    def read(value: Any) -> str | None:
        name = canonical_name(line(value), names)
        if name not in names:
            match = nearest(name, names)
            hint = f". Did you mean {match}?" if match else ""
            raise ValueError(f"must be one of {', '.join(names)}, not {line(value)!r}{hint}")
        return None if name == unset else name

    read.__doc__ = "One of " + ", ".join(f"`{name}`" for name in names)
    return read


def boolean(value: Any) -> bool:
    """Boolean. `true`, `yes`, `on` or `1`, and `false`, `no`, `off` or `0`, with or without quotes."""
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError(f"must be true or false, not {value!r}")
    return word in ("true", "yes", "on", "1")


def integer(low: int, high: int) -> Reader:
    def read(value: Any) -> int:
        digits = str(value).strip()
        if not re.fullmatch(r"[0-9]{1,18}", digits) or not low <= int(digits) <= high:
            raise ValueError(f"must be a whole number from {low} to {high}, not {value!r}")
        return int(digits)

    read.__doc__ = f"Integer from {low} to {high}"
    return read


def tokens(value: Any) -> int:
    """Number of tokens. As in vLLM: `32768`, `128K` (131,072), `128k` (128,000), `25.6k` or `1M`."""
    scales = {"": 1, "k": 10**3, "m": 10**6, "K": 2**10, "M": 2**20}
    match = re.fullmatch(r"([0-9]{1,12})(?:(\.[0-9]+)(?=[km]))?([kmKM]?)", str(value).strip())
    count = round(float(match[1] + (match[2] or "")) * scales[match[3]]) if match else 0
    if count < 1:
        raise ValueError(f"must be a number of tokens such as 32768, 128K or 1M, not {value!r}")
    return count


def address(value: Any) -> str:
    """IP address. IPv4 or IPv6, in any spelling."""
    try:
        return str(ipaddress.ip_address(line(value).strip("[]")))
    except ValueError:
        raise ValueError(f"must be an IPv4 or IPv6 address, not {value!r}") from None


def network(value: Any) -> str:
    """Network. IPv4 or IPv6 with its prefix length, such as `10.8.0.0/16`."""
    with suppress(ValueError):
        if "/" in line(value):
            return str(ipaddress.ip_network(line(value), strict=False))
    raise ValueError(f"must be a network such as 10.8.0.0/16, not {value!r}")


def host_path(value: Any) -> str:
    """Folder on the host. An absolute path without `:`."""
    path = line(value)
    if not path.startswith("/") or path.strip("/") == "":
        raise ValueError(f"must be the absolute path of a folder on the hosts, not {path!r}")
    if ":" in path:
        raise ValueError("must not hold ':', which Docker and Podman cannot mount")
    return path.rstrip("/")


def names(value: Any) -> tuple[str, ...]:
    """List of names. `[a, b]`, or one string: `a, b` or `a b`."""
    value = parse_collection(value, "[")
    items = value if isinstance(value, list | tuple) else re.split(r"[,\s]+", text(value))
    return tuple(dict.fromkeys(name for name in map(line, items) if name))


def check_ids(value: Any) -> tuple[str, ...]:
    """List of check ids."""
    return tuple(dict.fromkeys(name.lower() for name in names(value)))


def arguments(value: Any) -> tuple[str, ...]:
    """List of arguments. One string is split as a shell splits it, and so is an item like `--flag 8`."""
    value = parse_collection(value, "[")
    if isinstance(value, str):
        # Text pasted from a page can have no-break spaces between its words.
        spaced = text(value).replace("\N{NO-BREAK SPACE}", " ")
        try:
            return tuple(shlex.split(spaced))
        except ValueError as error:
            raise ValueError(f"cannot be split into arguments: {error}") from None
    if not isinstance(value, list | tuple):
        raise ValueError("must be a list of arguments")
    result: list[str] = []
    for item in value:
        word = _argument_text(item)
        # No flag holds a space, so "--max-num-seqs 8" can only mean a flag and its value.
        pair = re.fullmatch(r"(--?[A-Za-z][\w.-]*)\s+(\S.*)", word, re.DOTALL)
        if pair is None:
            result.append(word)
        elif pair[2].startswith(("{", "[")):
            result.extend(pair.groups())
        else:
            result.extend(arguments(word))
    return tuple(result)


def mapping(value: Any) -> dict[str, str]:
    """Mapping. `{NAME: value}`, or `NAME=value` items. true and false become 1 and 0."""
    value = parse_collection(value, "{")
    if isinstance(value, str | list | tuple):
        pairs = [item.partition("=") for item in arguments(value)]
        if not all(equals for _, equals, _ in pairs):
            raise ValueError("must be a mapping, or NAME=value items")
        value = {name: item for name, _, item in pairs}
    if not isinstance(value, Mapping):
        raise ValueError("must be a mapping of names to values")
    result = {}
    for name, item in value.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", str(name)):
            raise ValueError(f"has {name!r}, which is not a valid name")
        if item is None:
            raise ValueError(f'gives {name} no value; write "" for an empty one')
        # vLLM and NCCL read their switches as integers.
        result[text(name)] = str(int(item)) if isinstance(item, bool) else _argument_text(item)
    return result


def routes(value: Any) -> tuple[str, ...]:
    """List of URL paths."""
    paths = names(value)
    for path in paths:
        if not re.fullmatch(f"({PATH_SEGMENT})+/?", path):
            raise ValueError(f"must list plain paths such as /start_profile, not {path!r}")
    return tuple(path.rstrip("/") for path in paths)


def registry(value: Any) -> str:
    """Registry. Such as `registry.example.com:5000/hub`, with no login."""
    name = re.sub(r"^https?://", "", line(value)).rstrip("/")
    if "@" in name:
        raise ValueError("holds a login. Set k3prov_registry_username and k3prov_registry_password instead")
    if not re.fullmatch(_REGISTRY, name, re.ASCII):
        raise ValueError(f"must be a registry such as registry.example.com:5000/hub, not {name!r}")
    return name


def host_files(value: Any) -> tuple[str, ...]:
    """Files on the host. One absolute path, which may contain spaces and commas, or a list of paths."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        value = arguments(value)
    paths = tuple(map(line, value if isinstance(value, list | tuple) else [value]))
    for path in paths:
        if not path.startswith("/"):
            raise ValueError(f"must be the absolute path of a file on the hosts, not {path!r}")
    return paths


def hub_url(value: Any) -> str:
    """URL without a login."""
    url = line(value).rstrip("/")
    if "@" in url:
        raise ValueError("holds a login. Set k3prov_hf_token, or put HF_ENDPOINT in k3prov_extra_env")
    if not re.fullmatch(r"https?://([\w.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?(/[^\s?#]*)?", url):
        raise ValueError(f"must be a URL such as https://hub.example.com, not {url!r}")
    return url


def base_url(value: Any) -> str:
    """API URL. No login or query. A final `/chat/completions`, `/completions` or `/models` is dropped."""
    url = line(value)
    # The error does not quote the URL: either part may be a key.
    if "@" in url or "?" in url:
        raise ValueError("must hold no user, password or query; give a key in K3PROV_API_KEY")
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"\s", url):
        raise ValueError(f"must be a URL such as http://HOST:8000/v1, not {url!r}")
    path = re.sub(r"/(chat/completions|completions|models)$", "", parts.path.rstrip("/"))
    return f"{parts.scheme}://{parts.netloc}{path or '/v1'}"


def smoke_groups(value: Any) -> tuple[str, ...]:
    """List of `text`, `vision`, `long_text`, `tool_calls`, `tool_choice`, `response_format`
    and `prefix_cache`."""
    items = value if isinstance(value, list | tuple) else [value]
    chosen = {choice(*SMOKE_GROUPS)(name) for item in items for name in names(item)}
    if items and not chosen:
        raise ValueError(f"names no group. Choose from: {', '.join(SMOKE_GROUPS)}")
    return tuple(name for name in SMOKE_GROUPS if name in chosen)


def share(value: Any) -> float:
    """Share. Above 0 and up to 1, as `0.9` or `90%`."""
    match = re.fullmatch(r"([0-9]{1,3}(?:\.[0-9]*)?|\.[0-9]+) ?(%?)", line(value))
    fraction = float(match[1]) / (100 if match[2] else 1) if match else 0
    if not 0 < fraction <= 1:
        raise ValueError(f"must be a share above 0 and up to 1, such as 0.5 or 50%, not {value!r}")
    return fraction


def seconds(value: Any) -> float:
    """Seconds, above 0 and up to 86400."""
    number = line(value)
    if not re.fullmatch(r"[0-9]{1,5}(\.[0-9]+)?|\.[0-9]+", number) or not 0 < float(number) <= 86400:
        raise ValueError(f"must be a number of seconds above 0 and up to 86400, not {value!r}")
    return float(number)


def latency(value: Any) -> float:
    """Seconds, as `2` or `0.05`, or with a unit, as `2s` or `50ms`."""
    match = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?|\.[0-9]+) ?(ms|s|)", line(value))
    if not match or not float(match[1]):
        raise ValueError(f"must be a time above 0, such as 2s or 50ms, not {value!r}")
    return float(match[1]) / (1000 if match[2] == "ms" else 1)


def ascending(read: Reader) -> Reader:
    def read_all(value: Any) -> tuple[int, ...]:
        numbers = sorted({read(name) for name in names(value)})
        if not 1 <= len(numbers) <= _MAX_STEPS:
            raise ValueError(f"must list from 1 to {_MAX_STEPS} numbers")
        return tuple(numbers)

    read_all.__doc__ = f"List of up to {_MAX_STEPS}, each: {read.__doc__}"
    return read_all


def model_length(value: Any) -> int:
    """Number of tokens from 256 up."""
    with suppress(ValueError):
        # The minimum also catches 32,768 with its comma.
        if (length := tokens(value)) >= 256:
            return length
    raise ValueError(f"must list values of max-model-len from 256 up, as in 32K,128K,1M, not {value!r}")


def tokens_or_percent(value: Any) -> int | float:
    """Number of tokens, or a percentage."""
    if not line(value).endswith("%"):
        return tokens(value)
    percent = re.fullmatch(r"([0-9]{1,3}(?:\.[0-9]+)?) ?%", line(value))
    if not percent or not 0 < float(percent[1]) <= 100:
        raise ValueError(f"must be a number of tokens, or a share above 0% and up to 100%, not {value!r}")
    return float(percent[1]) / 100  # a float is a share of the length


def _argument_text(value: Any) -> str:
    """YAML reads an unquoted JSON value or `true` as data, but a command needs its text."""
    if isinstance(value, bool | Mapping | list):
        return json.dumps(value, separators=(",", ":"), default=str)
    return text(value)


def parse_collection(value: Any, opening: str) -> Any:
    """INI files and `-e` pass a list or a mapping as text."""
    if isinstance(value, str) and value.lstrip().startswith(opening):
        try:
            measure(text(value))
            return yaml.safe_load(text(value))
        except yaml.YAMLError:
            raise ValueError(f"starts with {opening} but is not valid JSON or YAML") from None
    return value
