"""A batch script for each engine, and one for the router."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from k3prov.artifacts.image_names import DOCKER_HUB
from k3prov.common import paths
from k3prov.common.errors import InputError
from k3prov.common.templates import render
from k3prov.common.text import count, listed
from k3prov.facts.observe import PROMPT
from k3prov.facts.runtime import Runtime
from k3prov.facts.unit_file import by_flag
from k3prov.inventory.secrets import API_KEY
from k3prov.inventory.settings import Settings
from k3prov.plan.cluster import Cluster
from k3prov.render.container import gpu_options
from k3prov.render.export.model import (
    HUB_CACHE,
    Export,
    PortableEngine,
    PortablePlan,
    Program,
    Volume,
    cannot_export,
)
from k3prov.render.export.needs import engine_needs
from k3prov.render.export.placeholders import filled, placeholder, shell_lines, shell_word
from k3prov.render.weights import COMPILE_CACHE

SECRETS_FILE = "secrets.env"
_ROUTER = "router"
_FIRST_UNPRIVILEGED_PORT = 1024
# The variables of the templates' scripts.
_VARIABLES = {name: name for name in ("address", "head", "interface", "rank", "hub", "cache", "run", "PWD")}
_NEEDS = {"apptainer": "Apptainer 1.1 or newer", "podman": "Podman 4 or newer with crun"}
# What a mounted path must not hold. pyxis writes each into a bash script, within double quotes.
_UNMOUNTABLE = {"pyxis": ',$`\\"', "apptainer": ",", "podman": ""}


def slurm_export(cluster: Cluster, plan: PortablePlan) -> Export:
    settings = cluster.inventory.settings
    if plan.port < _FIRST_UNPRIVILEGED_PORT:
        raise cannot_export(f"a job may not listen on port {plan.port}. Set k3prov_port to 1024 or more.")
    if plan.router and any(engine.name == _ROUTER for engine in plan.engines):
        raise InputError("k3prov_engine: router is the name of the router's job. Choose another.")
    if settings.slurm_images and settings.slurm_runtime == "podman":
        raise InputError("k3prov_slurm_images is for pyxis and Apptainer. Load Podman's images on the nodes.")
    files = {f"{engine.name}.sbatch": _engine_script(cluster, plan, engine) for engine in plan.engines}
    if plan.router:
        files[f"{_ROUTER}.sbatch"] = _router_script(cluster, plan)
    last = _ROUTER if plan.router else plan.engines[0].name
    return Export(
        files=files,
        needs=list(_needs(cluster, plan)),
        start=['for job in *.sbatch; do sbatch "$job"; done' if plan.router else f"sbatch {last}.sbatch"],
        endpoint=f"{plan.name}-{last}-JOBID.out has it, once a completion has come back",
    )


def _needs(cluster: Cluster, plan: PortablePlan) -> Iterator[str]:
    settings = cluster.inventory.settings
    runtime = _NEEDS.get(settings.slurm_runtime) or _pyxis_versions(settings, plan)
    yield f"Nodes with {runtime}, curl and ip, and a folder that all of them can write to, to submit from."
    if plan.router:
        nodes, partition = sum(len(engine.hosts) for engine in plan.engines), settings.slurm_router_partition
        yield (
            f"A node for the router's job, besides the {count(nodes, 'node')} that the engines take whole. "
            + (
                f"It comes from {partition} (k3prov_slurm_router_partition)."
                if partition
                else "It needs no GPU, and k3prov_slurm_router_partition names its partition."
            )
        )
    yield from engine_needs(plan, cluster.planned()[1].model, _weights_place)
    if secrets := plan.secrets:
        yield f"The file {SECRETS_FILE} in that folder, with a line NAME=VALUE for {listed(secrets)}."
    if any(engine.setup.uses_nvlink for engine in plan.engines):
        yield "An IMEX domain and channel for each job, from the site's prolog or switch/nvidia_imex."
    if any(map(_segment, plan.engines)):
        yield "topology/block with a block for each NVLink domain, for --segment."


def _pyxis_versions(settings: Settings, plan: PortablePlan) -> str:
    programs = [*plan.router, *(engine.head for engine in plan.engines)]
    has_digest = any(each.image.digest and each.service not in settings.slurm_images for each in programs)
    has_space = any(" " in v.source + v.target for engine in plan.engines for v in _volumes(engine))
    pyxis = "pyxis 0.24 or newer (for a path with a space)" if has_space else "pyxis"
    return f"{pyxis} and {'enroot 4 or newer (for an image by digest)' if has_digest else 'enroot'}"


def _weights_place(engine: PortableEngine) -> str:
    return f"{engine.setup.model_path or 'your Hugging Face cache'}, on every node"


def _volumes(engine: PortableEngine) -> list[Volume]:
    setup = engine.setup
    return [
        Volume(setup.model_path or placeholder("hub"), setup.model_path or HUB_CACHE),
        Volume(placeholder("cache"), COMPILE_CACHE, read_only=False),
        *setup.volumes,
    ]


def _common(cluster: Cluster, plan: PortablePlan, job: str, secrets: Sequence[str]) -> dict[str, object]:
    settings = cluster.inventory.settings
    request = {
        "model": cluster.planned()[1].served_model,
        "prompt": PROMPT,
        "max_tokens": 8,
        "temperature": 0,
    }
    return {
        "deployment": plan.name,
        "job": job,
        "runtime": settings.slurm_runtime,
        "unmountable": shell_word(":" + (_UNMOUNTABLE[settings.slurm_runtime] or ",")),
        "requeues": settings.slurm_requeues,
        "ready_timeout": settings.ready_timeout,
        "request": shell_word(json.dumps(request)),
        "secrets": secrets,
        "secrets_file": SECRETS_FILE,
        "secrets_mount": paths.SECRETS,
    }


def _engine_script(cluster: Cluster, plan: PortablePlan, engine: PortableEngine) -> str:
    settings, hardware, setup = engine.settings, cluster.planned()[0].hardware, engine.setup
    gpus = {"gpus-per-node": f"--gpus-per-node={hardware.gpus}", "gres": f"--gres=gpu:{hardware.gpus}"}
    options = [f"--nodes={len(engine.hosts)}", "--ntasks-per-node=1", "--exclusive", "--mem=0"]
    options += [gpus[settings.slurm_gpus]] if settings.slurm_gpus in gpus and hardware.brand != "cpu" else []
    options += [f"--segment={segment}"] if (segment := _segment(engine)) else []
    volumes = _volumes(engine)
    container = _container(settings, engine.head, volumes, _engine_options(cluster, engine))
    return render(
        "engine.sbatch",
        settings.slurm_engine_template,
        **_common(cluster, plan, engine.name, setup.secrets),
        directives=_directives(settings, f"{plan.name}-{engine.name}", settings.slurm_partition, options),
        passes_secrets=setup.secrets,
        interface=shell_word(setup.interface or ""),
        uses_hub_cache=not setup.model_path,
        folders_to_make=[shell_word(volume.source) for volume in setup.volumes if volume.create],
        paths_to_find=[shell_word(volume.source, _VARIABLES) for volume in volumes],
        container=container,
        head=_command(engine.head),
        follower=engine.follower and _command(engine.follower),
        helpers={helper.service: _command(helper) for helper in engine.helpers},
        ports=[engine.port(rank) for rank in engine.servers],
        has_router=bool(plan.router),
    )


def _router_script(cluster: Cluster, plan: PortablePlan) -> str:
    settings = cluster.inventory.settings
    servers = [engine.server_name(rank) for engine in plan.engines for rank in engine.servers]
    variables = {name: f"servers[{name}]" for name in servers}
    partition = settings.slurm_router_partition or settings.slurm_partition
    if settings.slurm_router_options is not None:
        settings = replace(settings, slurm_options=settings.slurm_router_options)
    options = ["--nodes=1", "--ntasks=1", "--cpus-per-task=2", "--mem=8G"]
    services = []
    for program in plan.router:
        volumes = (
            [Volume(placeholder("run"), paths.service_folder(program.service))] if program.config else []
        )
        config = program.config and filled(program.config, {name: f"@{name}@" for name in servers})
        services.append(
            {
                "name": program.service,
                "container": _container(settings, program, volumes),
                "command": _command(program, variables),
                "config": config,
                "has_secrets": bool(program.secrets),
            }
        )
    has_key = API_KEY in plan.secrets
    return render(
        "router.sbatch",
        settings.slurm_router_template,
        **_common(cluster, plan, _ROUTER, [API_KEY] if has_key else []),
        directives=_directives(settings, f"{plan.name}-{_ROUTER}", partition, options),
        passes_secrets=plan.router[0].secrets,
        interface="''",
        engines={engine.name: len(engine.servers) for engine in plan.engines},
        services=services,
        has_vllm_router=not plan.router[0].config,
        port=plan.port,
    )


def _segment(engine: PortableEngine) -> int:
    segment, size = engine.settings.slurm_segment, len(engine.hosts)
    if segment and size % segment:
        raise InputError(
            f"k3prov_slurm_segment: {segment} does not divide the {count(size, 'node')} of {engine.name}."
        )
    return (size if engine.setup.uses_nvlink else 0) if segment is None else segment


def _directives(settings: Settings, name: str, partition: str | None, resources: Sequence[str]) -> list[str]:
    site = {"account": settings.slurm_account, "partition": partition, "time": settings.slurm_time}
    return [
        f"--job-name={name}",
        *(f"--{option}={value}" for option, value in site.items() if value),
        *resources,
        *("--requeue", "--output=%x-%j.out", "--open-mode=append"),
        *(" ".join(map(_directive_word, option)) for option in by_flag(settings.slurm_options)),
    ]


def _directive_word(word: str) -> str:
    """sbatch splits its lines at spaces, ends them at #, and knows quotes and backslashes."""
    return word if re.fullmatch(r"[\w=%:,./@+-]+", word) else '"' + re.sub(r'(["\\])', r"\\\1", word) + '"'


def _command(program: Program, variables: dict[str, str] = _VARIABLES) -> list[str]:
    """The arguments of `env`, which sets the variables in the same way under every runtime."""
    env = [f"{name}={shell_word(value, variables)}" for name, value in program.env.items()]
    return [*env, *shell_lines(program.argv, variables)]


def _engine_options(cluster: Cluster, engine: PortableEngine) -> list[str]:
    runtime, others = engine.settings.slurm_runtime, engine.setup.container_args
    if runtime == "podman":
        options = gpu_options(cluster, engine.hosts[0], Runtime("podman", version="", cdi=True, hook=False))
        # Without root, only the user's own groups open the devices.
        words = ["keep-groups" if word == "video" else word for option in options for word in option]
        return [*words, *others]
    if others:
        raise cannot_export(
            f"{runtime} cannot take {others[0]} from k3prov_container_args. "
            "Only --volume FOLDER:FOLDER[:ro] and --env NAME=VALUE carry over."
        )
    if runtime == "pyxis":
        return []
    gpus = {"nvidia": ["--nv"], "amd": ["--rocm"]}.get(cluster.planned()[0].hardware.brand, [])
    # The image is read-only, and FlashInfer makes links in site-packages (flashinfer#2834).
    return ["--writable-tmpfs", *gpus]


def _container(
    settings: Settings, program: Program, volumes: Sequence[Volume], options: Sequence[str] = ()
) -> list[str]:
    """The words between srun's own options and the command in the container."""
    runtime, image = settings.slurm_runtime, program.image
    if program.secrets:
        volumes = [*volumes, Volume(f"{placeholder('PWD')}/{SECRETS_FILE}", paths.SECRETS)]
    mounts = [f"{v.source}:{v.target}{':ro' if v.read_only else ''}" for v in volumes]
    for path in (path for volume in volumes for path in (volume.source, volume.target)):
        if character := next((each for each in _UNMOUNTABLE[runtime] if each in path), None):
            raise cannot_export(f"{runtime} cannot mount {path}, since its path has '{character}'.")
    file = settings.slurm_images.get(program.service)
    if runtime == "pyxis":
        registry, _, rest = str(image).partition("/")
        reference = rest if registry == DOCKER_HUB else f"{registry}#{rest}"
        words = [f"--container-image={file or reference}"]
        words += [f"--container-mounts={','.join(mounts)}"] if mounts else []
        words += ["--container-writable", "--no-container-entrypoint", "--no-container-mount-home"]
    elif runtime == "apptainer":
        words = ["apptainer", "exec", "--cleanenv", "--no-eval", "--no-mount", "cwd", *options]
        words += ["--home", f"{placeholder('run')}:/home/k3prov"]
        words += [*(word for mount in mounts for word in ("--bind", mount)), file or f"docker://{image}"]
    else:
        words = [*options, *(word for mount in mounts for word in ("--volume", mount)), str(image)]
    return shell_lines(words, _VARIABLES)
