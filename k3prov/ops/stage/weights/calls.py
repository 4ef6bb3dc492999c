"""What a call to the weights agent on a host carries: the hub client's setup, and secrets.

A request has the options of host_weights. An answer with "error" failed; with "lost" too, no reply came.
"""

from collections.abc import Mapping

from k3prov.agent.bundle import program
from k3prov.agent.weights.base import HostPaths, Json
from k3prov.agent.weights.hub import CLIENT_VARIABLES
from k3prov.agent.weights.spec import HubSettings
from k3prov.artifacts.models import engine_service
from k3prov.common import paths
from k3prov.plan.cluster import Cluster
from k3prov.render.container import image_reference, runtime_of
from k3prov.render.limits import limit_options

HOST_PATHS = HostPaths(state=paths.STATE_DIR, cache=paths.HF_CACHE)


def code() -> str:
    """The staging job as one script."""
    return program("weights.job")


def hub_client(cluster: Cluster, host: str, images: Mapping[str, str] | None = None) -> HubSettings:
    """How a host reaches the hub. Secrets are added only when the request is sent.

    `images` has the engine's image of each host that has it, where the cluster's facts are older than that.
    """
    entry, service = cluster.inventory.hosts[host], engine_service(cluster, host)
    runtime = runtime_of(cluster, host)
    run = [runtime.name, "run", "--rm", "--interactive", "--network", "host", "--log-driver", "none"]
    run += ["--security-opt", "label=disable"] if runtime.name == "podman" else []
    run += [arg for option in limit_options(cluster, host, runtime.name, False) for arg in option]
    image = image_reference(cluster, host, service.image, runtime) if images is None else images.get(host)
    env = _client_variables(service.env | entry.settings.extra_env)
    env = {name: value for name, value in env.items() if name not in entry.secrets}
    env |= {"HF_ENDPOINT": entry.settings.hf_endpoint} if entry.settings.hf_endpoint else {}
    rest = [*entry.settings.container_args, "--entrypoint", "python3", image] if image else []
    return HubSettings(run, rest, env, entry.settings.hub_patience)


def with_secrets(request: Json, secrets: Mapping[str, str]) -> Json:
    """Only a host that may download gets them, and only those that the client reads."""
    used = _client_variables(secrets)
    if "client" in request:
        return request | {"client": request["client"] | {"env": used | request["client"]["env"]}}
    if "job" in request and not all(task["serve_only"] for task in request["job"]["tasks"]):
        hub = request["job"]["hub"]
        return request | {"job": request["job"] | {"hub": hub | {"env": used | hub["env"]}}}
    return request


def _client_variables(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if CLIENT_VARIABLES.fullmatch(name)}
