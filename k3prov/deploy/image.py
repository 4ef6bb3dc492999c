"""How a container command names its image."""

import re

from k3prov.cluster import Cluster
from k3prov.facts.runtime import Runtime


def image_words(cluster: Cluster, host: str, image: str, runtime: Runtime) -> tuple[str, ...]:
    """Any options that go with the image, and last the image."""
    return (_qualified(image, runtime),)


def _qualified(image: str, runtime: Runtime) -> str:
    """Podman will not guess the registry of a short name when it has no terminal to ask on."""
    registry, slash, _ = image.partition("/")
    is_short = bool(slash) and registry != "localhost" and not re.search(r"[.:]", registry)
    return f"docker.io/{image}" if runtime.name == "podman" and is_short else image
