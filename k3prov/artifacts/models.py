"""Which models each host needs: the checkpoint, and any that drafts tokens for it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from k3prov.agent.weights.listing import COMMIT
from k3prov.agent.weights.location import snapshot_of
from k3prov.facts.deployed import Deployed
from k3prov.plan.cluster import Cluster, cached_per_cluster, hosts_in_use
from k3prov.plan.configs import parse_json
from k3prov.plan.model import Service

HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+")
SPECULATIVE = ("--speculative-config", "-sc")
# Each of these makes vLLM look for the weights outside the cache that is staged.
_OVERRIDES = ("--download-dir", "HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "VLLM_USE_MODELSCOPE")


class Model(NamedTuple):
    id: str
    revision: str
    is_draft: bool = False

    @property
    def pin(self) -> str:
        return f"{self.id}@{self.revision}"


def flag_positions(argv: Sequence[str], *flags: str) -> list[tuple[int, str]]:
    """The index in argv of each value of a flag, and its prefix there: `--flag=`, or nothing."""
    places = []
    for index, argument in enumerate(argv):
        name, equals, _ = argument.partition("=")
        if name.replace("_", "-") in flags and (equals or index + 1 < len(argv)):
            places.append((index, f"{name}=") if equals else (index + 1, ""))
    return places


def flag_value(argv: Sequence[str], *flags: str) -> str | None:
    values = [argv[index].removeprefix(prefix) for index, prefix in flag_positions(argv, *flags)]
    return values[-1] if values else None


def draft_of(argv: Sequence[str]) -> Model | None:
    if not any(argument.startswith(("--spec", "-sc")) for argument in argv):
        return None
    config = parse_json(flag_value(argv, *SPECULATIVE)) or {}
    name, revision = (
        flag_value(argv, *(f"{flag}.{key}" for flag in SPECULATIVE)) or config.get(key)
        for key in ("model", "revision")
    )
    name = name or flag_value(argv, "--spec-model")
    is_on_hub = isinstance(name, str) and HUB_ID.fullmatch(name)
    return Model(str(name), str(revision or "main"), is_draft=True) if is_on_hub else None


def model_path(cluster: Cluster, host: str, model: Model) -> str | None:
    """None for the Hugging Face cache, which always holds the draft models."""
    return None if model.is_draft else cluster.inventory.hosts[host].settings.model_path


def engine_service(cluster: Cluster, host: str) -> Service:
    """A spare is staged like the first engine's head."""
    service = cluster.services(host).get("vllm")
    return service or cluster.services(cluster.planned()[1].engines[0].hosts[0])["vllm"]


def skip_reason(cluster: Cluster, host: str) -> str | None:
    """Why the weights are not staged on a GPU host, so that its engine must find them itself."""
    settings, service = cluster.inventory.hosts[host].settings, engine_service(cluster, host)
    if not settings.stage_weights:
        return "k3prov_stage_weights is false"
    if flag_value(service.argv, "--load-format") == "dummy":
        return "the engine loads dummy weights"
    if not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", cluster.planned()[1].model):
        return "the recipe names no model of the hub"
    overrides = [name for name in _OVERRIDES if service.env.get(name) or flag_positions(service.argv, name)]
    return f"{overrides[0]} is set" if overrides and not settings.model_path else None


def models_of(cluster: Cluster, host: str) -> tuple[Model, ...]:
    """Every host gets every draft model, so that it can replace any other."""
    plan = cluster.plan
    if not (plan and plan.engines) or host not in cluster.inventory.gpu_hosts or skip_reason(cluster, host):
        return ()
    settings, snapshot = cluster.inventory.hosts[host].settings, None
    if (parts := snapshot_of(settings.model_path)) and COMMIT.fullmatch(parts[1]):
        snapshot = parts[1]
    revision = snapshot or flag_value(engine_service(cluster, host).argv, "--revision") or settings.revision
    return (Model(plan.model, revision or "main"), *_drafts(cluster))


@cached_per_cluster
def _drafts(cluster: Cluster) -> list[Model]:
    drafts = {draft_of(engine_service(cluster, host).argv) for host in cluster.engines}
    return sorted(draft for draft in drafts if draft and draft.id != cluster.planned()[1].model)


def hosts_to_stage(cluster: Cluster) -> list[str]:
    """The hosts that this run stages. With --engine, that engine's. A drained one waits for `resume`."""
    in_scope = hosts_in_use(cluster)
    return [
        host
        for host in cluster.inventory.gpu_hosts
        if host in cluster.facts
        and isinstance(cluster.facts[host].deployed, Deployed)
        and not cluster.inventory.recorded
        and host in in_scope
        and models_of(cluster, host)
    ]
