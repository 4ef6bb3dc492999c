"""Finds the mounts and variables in k3prov_container_args, which every container runtime can take."""

from collections.abc import Sequence
from typing import NamedTuple

from k3prov.render.export.model import Volume

_VOLUME, _ENV = ("-v", "--volume"), ("-e", "--env")


class ContainerArguments(NamedTuple):
    volumes: tuple[Volume, ...]
    env: dict[str, str]
    others: tuple[str, ...]


def split_container_args(arguments: Sequence[str]) -> ContainerArguments:
    volumes, env, others, words = [], {}, [], iter(arguments)
    for word in words:
        option, equals, value = word.partition("=")
        if option not in (*_VOLUME, *_ENV):
            others.append(word)
            continue
        value = value if equals else next(words, "")
        if option in _VOLUME and (volume := _volume(value)):
            volumes.append(volume)
        elif option in _ENV and (name := value.partition("=")[0]) != value and _is_name(name):
            env[name] = value.partition("=")[2]
        else:
            others += [option, value]
    return ContainerArguments(tuple(volumes), env, tuple(others))


def _volume(text: str) -> Volume | None:
    """None for a named volume, or one with options of Docker's own."""
    match text.split(":"):
        case [source, target, *mode] if source[:1] == target[:1] == "/" and mode in ([], ["ro"], ["rw"]):
            return Volume(source, target, read_only=mode == ["ro"])
    return None


def _is_name(text: str) -> bool:
    return text.isascii() and text.isidentifier()
