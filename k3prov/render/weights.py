"""How an engine's container mounts the weights and its compile caches."""

import json
from typing import NamedTuple

from k3prov.agent.weights.location import snapshot_of
from k3prov.artifacts import models
from k3prov.artifacts.weights import commit_of, pinned_entry
from k3prov.common import paths
from k3prov.inventory.model import Host
from k3prov.plan.cluster import Cluster
from k3prov.plan.configs import parse_json
from k3prov.plan.model import Service

COMPILE_CACHE = paths.COMPILE_CACHE
# vLLM keeps torch.compile's and DeepGEMM's output under its root. A mount on ~/.cache would hide files.
_CACHES = {"VLLM_CACHE_ROOT": "vllm", "TRITON_CACHE_DIR": "triton", "CUDA_CACHE_PATH": "cuda"}
_NVIDIA_CACHES = {"FLASHINFER_WORKSPACE_BASE": "flashinfer"}
_OTHER_MODELS = ("--tokenizer", "--hf-config-path", "--generation-config")


class _ModelFolder(NamedTuple):
    folder: str  # what the engine loads
    volumes: tuple[str, ...]
    mount: str = "/"
    is_staged: bool = True


def weights_folder(host: Host, service: Service) -> str | None:
    if service.name != "vllm":
        return None
    path = host.settings.model_path
    # A snapshot in the Hugging Face cache is made of links into ../../blobs.
    return (snapshot_of(path) or (path or paths.HF_CACHE,))[0]


def weights_folders(cluster: Cluster, name: str, service: Service) -> tuple[str, ...]:
    """The folders that hold what the engine loads. vLLM downloads a model that is not staged to the cache."""
    located, draft = _model_folders(cluster, name, service), models.draft_of(service.argv)
    needed = [cluster.planned()[1].model, *([draft.id] if draft else [])]
    others = [
        each if each.startswith("/") else paths.cached_model(each) for each in needed if each not in located
    ]
    return tuple(dict.fromkeys([*(local.folder for local in located.values()), *others]))


def folders_to_make(host: Host, service: Service) -> tuple[str, ...]:
    """Podman will not mount a folder that is missing. A missing k3prov_model_path must stay an error."""
    return (*_writable(host, service), *service.volumes)


def mounts(cluster: Cluster, name: str, service: Service) -> tuple[str, ...]:
    """The folders that the unit waits for at boot. systemd follows no link, so their mounts are named too."""
    if service.name != "vllm":
        return ()
    located = _model_folders(cluster, name, service).values()
    folders = [*_writable(cluster.inventory.hosts[name], service)]
    folders += [folder for local in located for folder in (*local.volumes, local.mount) if folder != "/"]
    return tuple(dict.fromkeys(folders))


def preconditions(cluster: Cluster, name: str, service: Service) -> list[tuple[str, ...]]:
    """Commands that must succeed on the host before the container starts."""
    to_create = folders_to_make(cluster.inventory.hosts[name], service)
    # Docker would make an empty folder where a mount is missing, and vLLM take its path for a model's name.
    existing: list[tuple[str, ...]] = [
        ("ls", "-d", f"{local.folder}/") for local in _model_folders(cluster, name, service).values()
    ]
    return [*existing, *(("mkdir", "-p", folder) for folder in to_create)]


def cache_variables(cluster: Cluster) -> dict[str, str]:
    """They put the compile caches under COMPILE_CACHE."""
    caches = _CACHES | (_NVIDIA_CACHES if cluster.planned()[0].hardware.brand == "nvidia" else {})
    return {key: f"{COMPILE_CACHE}/{folder}" for key, folder in caches.items()}


def container_options(cluster: Cluster, name: str, service: Service) -> list[tuple[str, str]]:
    host, located = cluster.inventory.hosts[name], _model_folders(cluster, name, service)
    read_only = dict.fromkeys(folder for local in located.values() for folder in local.volumes)
    writable = [folder for folder in _writable(host, service) if folder not in read_only]
    env = cache_variables(cluster) if COMPILE_CACHE in writable else {}
    if _needs_no_hub(cluster, service, located):
        env["HF_HUB_OFFLINE"] = "1"
    return [
        *(("--volume", f"{folder}:{folder}") for folder in writable),
        *(("--volume", f"{folder}:{folder}:ro") for folder in read_only),
        *(("--env", f"{key}={value}") for key, value in env.items() if key not in service.env),
    ]


def engine_argv(cluster: Cluster, name: str, service: Service) -> list[str]:
    argv, settings, plan = list(service.argv), cluster.inventory.hosts[name].settings, cluster.planned()[1]
    if service.name != "vllm":
        return argv
    located, draft = _model_folders(cluster, name, service), models.draft_of(argv)
    if plan.model in located:
        argv[argv.index(plan.model)] = located[plan.model].folder
        if not models.flag_positions(argv, "--served-model-name"):
            argv += ["--served-model-name", plan.served_model]
    elif settings.revision and not models.flag_positions(argv, "--revision"):
        argv += ["--revision", settings.revision]
    if draft and draft.id in located:
        _set_draft_folder(argv, draft.id, located[draft.id].folder)
    return argv


def _writable(host: Host, service: Service) -> list[str]:
    if service.name != "vllm":
        return []
    # The transformers library copies a model's own code into the cache before it runs it.
    cache = [paths.HF_CACHE] if host.settings.model_path is None else []
    mounts_own_cache = any("/root/.cache/vllm" in word for word in host.settings.container_args)
    return cache if mounts_own_cache else [*cache, COMPILE_CACHE]


def _model_folders(cluster: Cluster, name: str, service: Service) -> dict[str, _ModelFolder]:
    """By id, those of the service's models whose folder is known. vLLM would download any other."""
    if service.name != "vllm":
        return {}
    host, draft, located = cluster.inventory.hosts[name], models.draft_of(service.argv), {}
    if path := host.settings.model_path:
        located[cluster.planned()[1].model] = _ModelFolder(
            path, (weights_folder(host, service) or path,), is_staged=False
        )
    for model in models.models_of(cluster, name) if cluster.facts else ():
        if model.is_draft and model != draft:
            continue
        if entry := pinned_entry(cluster, name, model):
            located[model.id] = _ModelFolder(entry.folder, (entry.root, *entry.linked), entry.mount)
        elif (commit := commit_of(cluster, model)) and models.model_path(cluster, name, model) is None:
            root = paths.cached_model(model.id)
            located[model.id] = _ModelFolder(f"{root}/snapshots/{commit}", (root,))
    return located


def _needs_no_hub(cluster: Cluster, service: Service, located: dict[str, _ModelFolder]) -> bool:
    draft = models.draft_of(service.argv)
    needed = [cluster.planned()[1].model, *([draft.id] if draft else [])]
    others = (models.flag_value(service.argv, flag) or "" for flag in _OTHER_MODELS)
    return (
        all(name in located and located[name].is_staged for name in needed)
        and not any(map(models.HUB_ID.fullmatch, others))
        and not models.flag_positions(service.argv, "--lora-modules")
    )


def _set_draft_folder(argv: list[str], name: str, folder: str) -> None:
    for index, prefix in models.flag_positions(argv, *models.SPECULATIVE):
        if (config := parse_json(argv[index].removeprefix(prefix))) and config.get("model") == name:
            argv[index] = prefix + json.dumps(config | {"model": folder}, separators=(",", ":"))
    for index, prefix in models.flag_positions(
        argv, "--spec-model", *(f"{flag}.model" for flag in models.SPECULATIVE)
    ):
        argv[index] = prefix + folder
