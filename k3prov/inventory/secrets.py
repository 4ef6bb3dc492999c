"""Secrets: which variables hold one, and the file that carries them to the engine."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote

from k3prov.common.errors import InputError
from k3prov.inventory import api_keys, values

API_KEY = "VLLM_API_KEY"
VARIABLES = {"k3prov_api_key": API_KEY, "k3prov_hf_token": "HF_TOKEN"}
REGISTRY_PASSWORD = "k3prov_registry_password"  # only for pulling images: no engine gets it
FLAGS = {"--api-key": "k3prov_api_key", "--hf-token": "k3prov_hf_token"}
HIDDEN = "<hidden>"
VAULTED = "vaulted extra_env"  # a key among a host's variables: the entries that were !vault strings

NAMED_KEY = f"{api_keys.VARIABLE}."  # with an owner's name, a secret that only the gateway gets
INTERNAL_KEY = NAMED_KEY + api_keys.INTERNAL_OWNER

ROUTER_KEY = "OPENAI_API_KEY"  # the key that vllm-router sends the engines under P/D
_MIN_REDACTED_LENGTH = 6
_MAX_PATTERN_LENGTH = 4000  # nginx rejects a token of 4,096 bytes, and would log its start
_SECRET_NAME = re.compile(
    r"(^|_)(SECRET|PASSWORD|PASSWD|API_KEY|ACCESS_KEY)(_|$)|(?<!_PER)_TOKEN$|^TOKEN$|_HEADERS$", re.IGNORECASE
)
_URL_PASSWORD = re.compile(r"://[^/\s]*:[^/\s]*@")


def is_secret(name: str, value: str) -> bool:
    """Whether an entry of k3prov_extra_env must stay out of units and plans."""
    return bool(_SECRET_NAME.search(name) or _URL_PASSWORD.search(value))


def secrets_of(variables: Mapping[str, Any]) -> dict[str, str]:
    """One host's secrets: its engine's environment, and the named keys. An error never quotes a value."""
    secrets = {}
    for variable, name in VARIABLES.items():
        if variables.get(variable) is not None:
            secrets[name] = _one_line(variable, variables[variable])
    # A lookup that found nothing must not open the endpoint.
    if secrets.get(API_KEY) == "":
        raise InputError("k3prov_api_key is empty. To serve without a key, remove it or set it to null.")
    for name, value in values.mapping(variables.get("k3prov_extra_env") or {}).items():
        if is_secret(name, value) or name in variables.get(VAULTED, ()):
            secrets[name] = _one_line(f"k3prov_extra_env's {name}", value)
    if API_KEY in secrets:
        secrets[API_KEY] = _gateway_key("k3prov_api_key", secrets[API_KEY])
    secrets |= _named_keys(variables.get(api_keys.VARIABLE), has_shared_key=API_KEY in secrets)
    return {name: value for name, value in secrets.items() if value}


def _named_keys(value: Any, has_shared_key: bool) -> dict[str, str]:
    keys = {
        NAMED_KEY + owner.name: _gateway_key(f"{api_keys.VARIABLE}: {owner.name}'s key", key)
        for owner, key in api_keys.read_api_keys(value).items()
    }
    if keys:
        # Derived, so that every controller has the same. The gateway takes it only from its own cluster.
        keys[INTERNAL_KEY] = hashlib.sha256(json.dumps(keys).encode()).hexdigest()
    elif value is not None and not has_shared_key:
        raise InputError(
            f"{api_keys.VARIABLE} is empty. To serve without a key, remove it or set it to null."
        )
    return keys


def _gateway_key(what: str, key: str) -> str:
    key = escape_for_header(key)
    if len(key_pattern(key.encode())) > _MAX_PATTERN_LENGTH:
        raise InputError(
            f"{what} is too long for the gateway, which takes {_MAX_PATTERN_LENGTH:,} letters "
            "and digits, and counts other characters several times."
        )
    return key


def environment_of(secrets: Mapping[str, str]) -> dict[str, str]:
    """The secrets that an engine gets."""
    return {name: value for name, value in secrets.items() if not name.startswith(NAMED_KEY)}


def own_key(secrets: Mapping[str, str]) -> str | None:
    """The key for k3prov's own requests, from a host of the deployment."""
    return secrets.get(API_KEY) or secrets.get(INTERNAL_KEY)


def client_key(owners: Iterable[api_keys.KeyOwner], secrets: Mapping[str, str]) -> str | None:
    """The key for requests from anywhere else. One without limits comes first."""
    usable = (owner for owner in owners if not owner.metrics_only)
    first = min(usable, key=lambda o: bool(o.requests_per_minute or o.max_concurrent), default=None)
    return secrets.get(API_KEY) or (secrets[NAMED_KEY + first.name] if first else None)


def escape_for_header(key: str) -> str:
    """Percent-encode a non-ASCII key, which vLLM would misread. The gateway accepts either form."""
    return key if key.isascii() else quote(key, safe="")


def key_pattern(key: bytes) -> str:
    """A regular expression for exactly these bytes, with no character that is special to nginx's parser."""
    return re.sub(rb"[^A-Za-z0-9_-]", lambda match: rb"\x%02x" % ord(match[0]), key).decode()


def _one_line(what: str, value: Any) -> str:
    try:
        return values.line(value)
    except ValueError as error:
        raise InputError(f"{what} {error}.") from None


def env_file(secrets: Mapping[str, str]) -> str:
    """Docker and Podman read everything after `=` literally, so nothing is quoted."""
    for_router = {ROUTER_KEY: secrets[API_KEY]} if API_KEY in secrets else {}
    variables = for_router | environment_of(secrets)
    return "".join(f"{name}={value}\n" for name, value in sorted(variables.items()))


def redact(text: str, secrets: Mapping[str, str]) -> str:
    for value in sorted(secrets.values(), key=len, reverse=True):
        # Hiding a placeholder such as "1" or "none" wherever it occurs would garble the text.
        if len(value) >= _MIN_REDACTED_LENGTH:
            text = text.replace(value, HIDDEN)
    return text
