"""Which weights, images and caches the launches and the inventory need.

A launch is searched as text, so a flag, a template or a drop-in of the user's that names a folder counts too.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from k3prov.agent.compile_cache.layout import COPY_RECORD
from k3prov.agent.prune.item import CACHE, DOWNLOAD, IMAGE, WEIGHTS, HeldItem
from k3prov.agent.prune.launches import DEPLOYED, SAVED, LaunchText
from k3prov.artifacts.image_names import parse_name
from k3prov.artifacts.models import models_of
from k3prov.facts.images import normalized_name
from k3prov.ops.prune.holdings import Holdings, newest_of
from k3prov.plan.cluster import Cluster
from k3prov.render.container import container_argv

_PLANNED = "planned"
_REASONS = {
    DEPLOYED: "the deployed launch needs it",
    SAVED: "a rollback needs it",
    _PLANNED: "the inventory needs it",
}
_SERVED_NAMES = re.compile(r"--served[-_]model[-_]name[= ].*?(?=\s-|\n|$)")


@dataclass(frozen=True)
class _Launch:
    host: str
    launch: LaunchText

    @cached_property
    def _image_names(self) -> set[str]:
        words = re.split(r"""[\s"']+""", self.launch.text)
        # Podman finds one that was built on the host under localhost/.
        return {normalized_name(prefix + word) for word in words for prefix in ("", "localhost/")}

    def needs(self, item: HeldItem, host: str) -> bool:
        text = self.launch.text
        if item.kind == CACHE and host != self.host:
            return False
        if item.kind == IMAGE and self._image_names.intersection(map(normalized_name, item.marks)):
            return True
        return any(mark in text and re.search(rf"{re.escape(mark)}(?![\w.-])", text) for mark in item.marks)

    def loads_by_name(self, model: str) -> bool:
        """vLLM then picks a revision from the cache, and k3prov cannot tell which."""
        text = _SERVED_NAMES.sub("", self.launch.text) if self.launch.service == "vllm" else ""
        return bool(re.search(rf"(?<![\w./-]){re.escape(model)}(?![\w./-])", text))


class Needs:
    """A need on any host counts on all, since a spare or a drained host may take any other's place."""

    def __init__(self, cluster: Cluster, hosts: Mapping[str, Holdings]) -> None:
        stored = [_Launch(host, launch) for host, held in hosts.items() for launch in held.launches]
        self._launches = [*sorted(stored, key=lambda each: each.launch.source), *_planned(cluster, hosts)]
        self._models = {
            model.id for host in cluster.inventory.gpu_hosts for model in models_of(cluster, host)
        }
        is_deployed = any(each.launch.source == DEPLOYED and each.launch.service == "vllm" for each in stored)
        copies_caches = is_deployed and cluster.inventory.settings.stage_compile_caches
        receivers = {host for host, held in hosts.items() if COPY_RECORD in held.state_files}
        self._cache_receivers = receivers & set(cluster.inventory.gpu_hosts if copies_caches else ())

    def reason_to_keep(self, host: str, item: HeldItem) -> str | None:
        if item.kind == DOWNLOAD:
            return "the next stage resumes or removes it" if item.model in self._models else None
        for each in self._launches:
            # A compile cache fills itself, so the plan alone does not need it.
            if each.needs(item, host) and not (item.kind == CACHE and each.launch.source == _PLANNED):
                return _REASONS[each.launch.source]
        if item.kind == CACHE and host in self._cache_receivers:
            return "it was copied from a peer for this host's launch"
        if item.kind == WEIGHTS and any(each.loads_by_name(item.model) for each in self._launches):
            return "a launch or the inventory names this model, and no staged commit"
        return None


def _planned(cluster: Cluster, hosts: Mapping[str, Holdings]) -> Iterator[_Launch]:
    """Pins of names that the inventory no longer has are never dropped, and so keep nothing."""
    weights, images = (newest_of(hosts.values(), kind).values for kind in ("weights", "image"))
    mirror = cluster.inventory.settings.registry
    for host, services in cluster.planned()[1].hosts.items():
        for name, service in services.items():
            pins = [pin for key, pin in images.items() if key.rpartition(" ")[0] == service.image]
            words = [*container_argv(cluster, host, service), "--", service.image, *pins]
            text = " ".join([*words, str(parse_name(service.image, mirror))])
            yield _Launch(host, LaunchText(_PLANNED, name, text))
    for host in cluster.inventory.gpu_hosts:
        commits = [weights.get(model.pin, model.revision) for model in models_of(cluster, host)]
        yield _Launch(host, LaunchText(_PLANNED, "", " ".join(commits)))
