"""The files that tell the gateway its keys. Only root can read them."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from math import ceil
from urllib.parse import unquote

from k3prov.common import paths
from k3prov.common.templates import nginx_word
from k3prov.inventory.api_keys import INTERNAL_OWNER, KeyOwner
from k3prov.inventory.secrets import (
    API_KEY,
    INTERNAL_KEY,
    NAMED_KEY,
    env_file,
    escape_for_header,
    key_pattern,
)

KEY_FILE = f"{paths.SECRET_FILES}/gateway-key.conf"
ENGINE_KEY_FILE = f"{paths.SECRET_FILES}/gateway-engine-key.conf"
OWNERS_FILE, LIMITS_FILE = f"{paths.NAMED_KEYS}owners.conf", f"{paths.NAMED_KEYS}limits.conf"
NAMED_KEY_FILES = (OWNERS_FILE, LIMITS_FILE, paths.INTERNAL_KEY_FILE)


def key_files(owners: Sequence[KeyOwner], secrets: Mapping[str, str]) -> dict[str, str]:
    """By path. Without named keys their files are empty, so that the last one is revoked like any other."""
    internal = {API_KEY: secrets[INTERNAL_KEY]} if owners else {}
    everyone = (*owners, KeyOwner(INTERNAL_OWNER)) if owners else ()
    files = {
        OWNERS_FILE: "".join(_owner_entries(owner, secrets[NAMED_KEY + owner.name]) for owner in everyone),
        LIMITS_FILE: "".join(f"{line}\n" for owner in owners for line in _limits(owner)),
        paths.INTERNAL_KEY_FILE: env_file(internal),
    }
    if key := secrets.get(API_KEY):
        files |= {KEY_FILE: key_file(key), ENGINE_KEY_FILE: f"default {nginx_word(f'Bearer {key}')};\n"}
    return files


def key_file(key: str) -> str:
    """Entries of the map from a client's Authorization to k3prov_api_key as the engines have it."""
    entries = [_entry(spelling, f'"Bearer {key}"') for spelling in _unescaped(key)]
    return "".join([_entry(key.encode(), "$http_authorization"), *entries])


def _owner_entries(owner: KeyOwner, key: str) -> str:
    """They map the key to its owner, what it opens, and the seconds in which its rate frees one request."""
    # nginx rounds a rate down to thousandths a second.
    seconds = ceil(1000 / ((owner.requests_per_minute or 60) * 1000 // 60))
    value = f'"{owner.name} {"metrics" if owner.metrics_only else "all"} {seconds}"'
    return "".join(_entry(spelling, value) for spelling in (key.encode(), *_unescaped(key)))


def _entry(key: bytes, value: str) -> str:
    """An expression, because a map compares plain strings without regard to case."""
    return f'"~^(?i:bearer) {key_pattern(key)}$" {value};\n'


def _limits(owner: KeyOwner) -> Iterator[str]:
    """Zones are named after the owner, so their counts outlast a reload and a new key."""
    name = f"owner_{hashlib.sha256(owner.name.encode()).hexdigest()[:12]}"
    if owner.max_concurrent or owner.requests_per_minute:
        yield f'map $owner ${name} {{ "~^{key_pattern(owner.name.encode())}$" 1; }}'
    # A zone needs eight pages, which on Grace are 64 KiB each.
    if owner.max_concurrent:
        yield f"limit_conn_zone ${name} zone={name}_open:1m;"
        yield f"limit_conn {name}_open {owner.max_concurrent};"
    if rate := owner.requests_per_minute:
        yield f"limit_req_zone ${name} zone={name}_rate:1m rate={rate}r/m;"
        yield f"limit_req zone={name}_rate{f' burst={rate - 1} nodelay' if rate > 1 else ''};"


def _unescaped(key: str) -> list[bytes]:
    """A non-ASCII key as clients send it, which undoes secrets.escape_for_header."""
    text = unquote(key)
    if text.isascii() or escape_for_header(text) != key:
        return []
    # curl and Go send UTF-8. Python's http.client and JavaScript's fetch send Latin-1.
    return [text.encode(), *([text.encode("latin-1")] if max(text) <= "\xff" else [])]
