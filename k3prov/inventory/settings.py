"""The declaration of every k3prov_* variable.

The string below a variable is its description, and may end in "Default: ..." where the value alone does not
explain it. `python -m tools.variables` writes the manual's page and the roles' argument specs from this file.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from k3prov.common.clouds import CLOUDS
from k3prov.common.hardware import HARDWARE
from k3prov.inventory import schedulers, times, values
from k3prov.inventory.api_keys import read_api_keys
from k3prov.inventory.secrets import is_secret

PREFIX = "k3prov_"
Scope = Literal["cluster", "pool", "host"]  # the hosts that must have the same value

NAME = values.matching(r"[A-Za-z0-9][A-Za-z0-9_.-]*", "a name of letters, digits, '_', '.' and '-'")
IMAGE = values.matching(r"[A-Za-z0-9][A-Za-z0-9_.:/@-]*", "an image's tag or digest")
_REVISION = values.matching(r"\w[\w./-]*", "a branch, tag or commit")
_INTERFACE = values.matching(r"[^\s/,]{1,15}", "the name of one network interface")
_OFFLOAD = values.choice("none", "simple", "lmcache", "offloading_cpu", "offloading_fs", unset="none")
DEFAULT_LINES, MAX_LINES = 100, 100_000
_PORT = values.integer(1, 65535)


def metadata(scope: Scope, read: values.Reader) -> dict[str, Any]:
    return {"scope": scope, "read": read}


def variable(default: Any, scope: Scope, read: values.Reader) -> Any:
    return field(default=default, metadata=metadata(scope, read))


def controller_file(scope: Scope) -> Any:
    """A path on the controller. A relative path starts at the inventory's folder."""
    return field(default=None, metadata=metadata(scope, values.line) | {"on_controller": True})


def _mirrors(value: Any) -> dict[str, str]:
    """Mapping of names to URLs without passwords."""
    mirrors = values.mapping(value)
    if any(is_secret("", url) for url in mirrors.values()):
        raise ValueError("holds a password, which belongs in the package manager's own configuration")
    return mirrors


@dataclass(frozen=True, kw_only=True)
class SecretVariables:
    """Secrets. They are only declared here: secrets.py reads the values, and Settings never holds one."""

    api_key: str | None = variable(None, "cluster", values.line)
    """One key for all clients. Engines check it too, so a new one restarts them. An empty key is an error:
    to serve without one, leave it unset."""
    api_keys: dict[str, Any] | None = field(default=None, metadata=metadata("cluster", read_api_keys))
    """A key for each team or application, with optional limits. Changing them restarts nothing."""
    hf_token: str | None = variable(None, "host", values.line)
    """The token for Hugging Face."""
    registry_password: str | None = variable(None, "host", values.line)
    """The password of `k3prov_registry_username`. It is used only to pull images."""


@dataclass(frozen=True, kw_only=True)
class AccessSettings:
    gateway_image: str | None = variable(None, "cluster", IMAGE)
    """Any image that starts as root and has nginx 1.22 or newer on its `PATH`. Default: a pinned nginx."""
    gateway_routes: tuple[str, ...] = variable((), "cluster", values.routes)
    """More paths that a client with the key may request, such as `/start_profile`."""
    gateway_max_body_mib: int = variable(512, "cluster", values.integer(1, 65536))
    """The largest request in MiB. vllm-router has its own limit, `--max-payload-size`, also 512 MiB."""
    gateway_template: str | None = controller_file("cluster")
    """A Jinja file that replaces the role vllm's `nginx.conf.j2`, the gateway's configuration."""
    tls_certificate: str | None = controller_file("cluster")
    """A PEM file with the server's certificate, then its issuers'. The endpoint becomes `https`."""
    tls_key: str | None = controller_file("cluster")
    """The certificate's private key, with no passphrase. `ansible-vault` may encrypt either file."""
    balancer_image: str | None = variable(None, "cluster", IMAGE)
    """Any image with `sh` and HAProxy 2.6 or newer on its `PATH`. Default: a pinned HAProxy."""
    rotation_stall: int = variable(10, "cluster", values.integer(0, 86400))
    """Seconds without progress after which routers avoid an engine, if another serves. 0 turns that off."""
    virtual_address: str | None = variable(None, "cluster", values.address)
    """A free address of the routers' subnet, which keepalived keeps on a router host that answers."""
    recorded_with_key: bool = variable(False, "cluster", values.boolean)
    """`record` writes it in place of the API key, so a replay has the same plan. Live hosts ignore it."""


@dataclass(frozen=True, kw_only=True)
class ImageSettings:
    registry: str | None = variable(None, "cluster", values.registry)
    """A mirror that replaces Docker Hub. An image that names another registry is not affected."""
    registry_username: str | None = variable(None, "host", values.matching(r"[^:]+", "a name without ':'"))
    """The login for `k3prov_registry`, else for the engine image's registry. No other registry gets it."""
    image_archive: tuple[str, ...] = variable((), "host", values.host_files)
    """Files from `docker save` to load the images from."""
    check_flags: bool = variable(True, "cluster", values.boolean)
    """Whether the image's own vLLM parses the planned flags before a running engine is stopped."""


@dataclass(frozen=True, kw_only=True)
class RecoverySettings:
    watchdog: bool = variable(True, "cluster", values.boolean)
    """false removes the watchdog. Nothing then restarts a rank, and at boot each rank starts by itself.
    Frozen engines stay in the rotation, and frozen routers and gateways are not restarted."""
    watchdog_template: str | None = controller_file("cluster")
    """A Jinja file that replaces the role vllm's `watchdog.j2`, the watchdog's systemd unit."""
    watchdog_port: int = variable(29700, "cluster", _PORT)
    """The TCP port at which the hosts of an engine read each other's state."""
    watchdog_interval: int = variable(30, "cluster", values.integer(1, 86400))
    """Seconds between test prompts."""
    watchdog_stall: int | None = variable(None, "cluster", values.integer(1, 86400))
    """Seconds that a test prompt may wait while the engine makes no progress.
    Default: 180, or the launch's `VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS` if longer."""
    watchdog_backoff: int = variable(5, "cluster", values.integer(0, 600))
    """Seconds before the first restart. Each further restart waits twice as long, up to 600."""
    watchdog_restarts: int = variable(5, "cluster", values.integer(0, 1000))
    """Restarts in a row before the watchdog gives up. Ten minutes of serving resets the count."""


@dataclass(frozen=True, kw_only=True)
class WeightsSettings:
    stage_weights: bool = variable(True, "host", values.boolean)
    """false leaves the host's weights unverified and unpinned, and its engine may reach the hub."""
    model_shared: bool | None = variable(None, "host", values.boolean)
    """Whether the hosts with this `k3prov_model_path` all see the same folder. Default: detected."""
    hf_endpoint: str | None = variable(None, "host", values.hub_url)
    """The hub or its mirror. Default: `HF_ENDPOINT`, else Hugging Face."""
    hub_patience: int = variable(900, "host", values.integer(0, 86400))
    """Seconds to keep retrying the download of one file."""
    stage_port: int = variable(8873, "cluster", _PORT)
    """The TCP port for copies of the weights between hosts. Images use the next one."""
    stage_network: str | None = variable(None, "cluster", values.network)
    """The only network for copies between hosts. Default: the fastest that two hosts share."""
    stage_streams: int | None = variable(None, "cluster", values.integer(1, 64))
    """Files that a host downloads or copies at once. Default: half its cores, from 4 to 32."""
    stage_timeout: int = variable(86400, "cluster", values.integer(1, 7 * 86400))
    """Seconds after which a staging job is stopped."""
    stage_compile_caches: bool = variable(True, "cluster", values.boolean)
    """Whether a new host or a spare gets the compile caches of peers with the same GPUs, driver and image."""


@dataclass(frozen=True, kw_only=True)
class CloudVariables:
    cloud: str | None = variable(None, "host", values.choice(*CLOUDS, "none"))
    """The provider whose NCCL settings apply. `none` applies nobody's. Default: detected."""
    host_nccl: bool = variable(True, "host", values.boolean)
    """Whether the host's own NCCL settings and topology file reach the engine's container."""
    nccl_ignore: tuple[str, ...] = variable((), "host", values.names)
    """NCCL's variables that are not taken from the host or its cloud, such as `NCCL_ALGO`."""
    nccl_plugin: str | None = variable(None, "host", values.choice("host", "image", "none"))
    """Where the provider's NCCL plugin comes from. Default: on EFA `host` if it has the libraries, else
    `image`; elsewhere `none`."""


@dataclass(frozen=True, kw_only=True)
class SlurmSettings:
    slurm_runtime: str = variable("pyxis", "cluster", values.choice("pyxis", "apptainer", "podman"))
    """What runs the containers."""
    slurm_account: str | None = variable(None, "cluster", schedulers.slurm_name)
    """sbatch's `--account`."""
    slurm_partition: str | None = variable(None, "pool", schedulers.slurm_name)
    """sbatch's `--partition`."""
    slurm_router_partition: str | None = variable(None, "cluster", schedulers.slurm_name)
    """The partition of the router's job, which needs no GPU. Default: that of the first pool."""
    slurm_time: str | None = variable(None, "cluster", schedulers.time_limit)
    """sbatch's `--time`. Default: the partition's."""
    slurm_gpus: str = variable("gpus-per-node", "pool", values.choice("gpus-per-node", "gres", "none"))
    """The option of sbatch that requests all GPUs of a node. With `none`, `--exclusive` must bring them."""
    slurm_segment: int | None = variable(None, "pool", values.integer(0, 10_000))
    """sbatch's `--segment`. It must divide an engine's nodes, and 0 leaves it out.
    Default: the size of an engine that spans nodes over NVLink, else 0."""
    slurm_options: tuple[str, ...] = variable((), "cluster", schedulers.sbatch_options)
    """More options for every job, such as `--qos=high`. They override k3prov's."""
    slurm_router_options: tuple[str, ...] | None = variable(None, "cluster", schedulers.sbatch_options)
    """More options for the router's job, in place of the common ones. Default: `k3prov_slurm_options`."""
    slurm_requeues: int = variable(5, "cluster", values.integer(0, 1000))
    """How often a job that has failed is requeued."""
    slurm_images: dict[str, str] = field(
        default_factory=dict, metadata=metadata("cluster", schedulers.image_files)
    )
    """A `.sqsh` or `.sif` file to run in place of the image of `vllm`, `router` or `balancer`."""
    slurm_engine_template: str | None = controller_file("cluster")
    """A Jinja file that replaces the role vllm's `engine.sbatch.j2`."""
    slurm_router_template: str | None = controller_file("cluster")
    """A Jinja file that replaces the role vllm's `router.sbatch.j2`."""


@dataclass(frozen=True, kw_only=True)
class KubernetesSettings:
    kubernetes_namespace: str | None = variable(None, "cluster", schedulers.namespace)
    """The namespace of every object. Default: kubectl's."""
    kubernetes_weights_claim: str | None = variable(None, "pool", schedulers.claim)
    """The PersistentVolumeClaim that holds the weights. Default: a folder of each node."""
    kubernetes_rdma_resource: str | None = variable(None, "pool", schedulers.resource)
    """What a pod that uses RDMA requests, or `none`. Default: `rdma/ib`, and on EFA
    `vpc.amazonaws.com/efa`."""
    kubernetes_host_network: bool | None = variable(None, "cluster", values.boolean)
    """Whether the engines' pods use their node's network. Default: where they use RDMA."""
    kubernetes_pool_template: str | None = controller_file("cluster")
    """A Jinja file that replaces the role vllm's `pool.yaml.j2`."""
    kubernetes_router_template: str | None = controller_file("cluster")
    """A Jinja file that replaces the role vllm's `router.yaml.j2`."""


@dataclass(frozen=True)
class Settings(
    AccessSettings,
    CloudVariables,
    ImageSettings,
    KubernetesSettings,
    RecoverySettings,
    SlurmSettings,
    WeightsSettings,
):
    """One host's variables, without the prefix. None means unset."""

    name: str | None = variable(None, "cluster", NAME)
    """The deployment's name. Its hosts store it, and refuse an inventory with another name or none. It is
    also a label in Prometheus. Default: none, and in Prometheus the inventory's."""
    recipe: str = variable("kimi-k3", "cluster", values.line)
    """`kimi-k3`, `kimi-k3-release`, `kimi-k3-stable`, or the path of a file in the vLLM recipes format."""
    variant: str = variable("default", "cluster", values.line)
    """The recipe's checkpoint variant."""
    hardware: str | None = variable(None, "cluster", values.choice(*HARDWARE))
    """The GPU model. Required offline. `cpu` (one rank a host) is never detected. Default: detected."""
    interconnect: str | None = variable(None, "cluster", values.choice("nvlink", "rdma", "tcp"))
    """The fabric between hosts. A broken one fails its check, and k3prov never falls back to `tcp`.
    Offline it is `nvlink` on GB200 and GB300, `tcp` on `cpu`, else `rdma`. Default: detected."""
    features: tuple[str, ...] | None = variable(None, "cluster", values.names)
    """The complete list of recipe features to turn on. An empty value means none. Default: the recipe's."""
    kv_offload: str | None = variable(None, "cluster", _OFFLOAD)
    """How to offload the KV cache from the GPUs."""
    port: int = variable(8000, "cluster", _PORT)
    """The endpoint's port. An engine behind a router or the gateway moves to another port. With
    `k3prov_verbatim` the router moves instead."""
    ready_timeout: int = variable(3600, "cluster", values.integer(1, 86400))
    """Seconds that a launch may take, for vLLM, the router and the watchdog alike."""
    verbatim: bool = variable(False, "cluster", values.boolean)
    """true turns off the site rules: the flags and environment are only the recipe's and yours. Refusals
    still apply."""
    image: str | None = variable(None, "cluster", IMAGE)
    """The vLLM image. Default: the recipe's."""
    revision: str | None = variable(None, "cluster", _REVISION)
    """The revision of the weights. Default: `main`."""
    service_template: str | None = controller_file("cluster")
    """A Jinja file that replaces the role vllm's `service.j2`, the systemd unit of each container."""
    router_image: str | None = variable(None, "cluster", IMAGE)
    """The image of `vllm-router`, which runs under P/D or with `k3prov_router_args`.
    Default: a pinned release."""
    router_args: tuple[str, ...] = variable((), "cluster", values.arguments)
    """More arguments for `vllm-router`. They override k3prov's, and make it run in any layout."""

    strategy: str | None = variable(None, "pool", values.line)
    """The layout: `tp`, `tep`, `dep`, `tp_pp`, `tp_dp`, `pd`, `auto`, or the recipe's name for one, such as
    `multi_node_tp`. Default: the recipe's, for the number of hosts."""
    replicas: int | None = variable(None, "pool", values.integer(1, 10_000))
    """Engines to split the pool into, behind the router. It must divide the number of hosts. Default: 1."""
    max_model_len: int | None = variable(None, "pool", values.tokens)
    """vLLM's `--max-model-len`. Default: the recipe's."""
    kv_cache_dtype: str | None = variable(None, "pool", values.lowered(NAME))
    """vLLM's `--kv-cache-dtype`. Default: the recipe's."""
    decode_context_parallel: int | None = variable(None, "pool", values.integer(1, 1024))
    """TP ranks to spread each request's KV cache over. Default: the recipe's."""
    model_runner_v2: bool | None = variable(None, "pool", values.boolean)
    """Whether vLLM uses its V2 model runner. Default: the recipe's."""
    rust_frontend: bool | None = variable(None, "pool", values.boolean)
    """Whether vLLM uses its Rust frontend. Default: the recipe's."""
    aiter_a8w4: bool | None = variable(None, "pool", values.boolean)
    """Whether vLLM uses AITER's A8W4 kernels on AMD GPUs. Default: the recipe's."""

    extra_args: tuple[str, ...] = variable((), "host", values.arguments)
    """More arguments for vLLM. They override everything else."""
    extra_env: dict[str, str] = field(default_factory=dict, metadata=metadata("host", values.mapping))
    """More environment variables for vLLM. They override everything else."""
    engine: str | None = variable(None, "host", NAME)
    """The name of the host's engine. Unset, a serving host stays in its engine. Default: by host order."""
    address: str | None = variable(None, "host", values.address)
    """The address that the other hosts use. Offline it is `ansible_host`. Default: detected."""
    interface: str | None = variable(None, "host", _INTERFACE)
    """The interface that has `k3prov_address`. Default: detected."""
    model_path: str | None = variable(None, "host", values.host_path)
    """The checkpoint's folder. Default: the Hugging Face cache."""
    runtime: str | None = variable(None, "host", values.choice("docker", "podman"))
    """The container runtime. Default: detected."""
    container_args: tuple[str, ...] = variable((), "host", values.arguments)
    """More arguments for the engine's `docker run` or `podman run`, such as a `--volume`."""
    ulimits: dict[str, str] | None = field(default=None, metadata=metadata("host", values.mapping))
    """The engine container's limits. `{}` sets none. Every container gets `nofile`: the value here, else
    524,288 or as much as the host allows. Only the host limits the number of tasks. Under Podman, on a host
    that may not raise limits, each container also gets an `nproc` within the host's.
    Default: on GPUs `{memlock: -1, stack: 67108864}`."""
    waive: tuple[str, ...] = variable((), "host", values.check_ids)
    """Checks whose failure becomes a warning."""
    mirrors: dict[str, str] = field(default_factory=dict, metadata=metadata("host", _mirrors))
    """Base URLs for `prepare`'s repositories: `cuda`, `container_toolkit`, `amdgpu`, `docker` and `epel`."""
    recording: str | None = controller_file("host")
    """A recording to read in place of the host."""


@dataclass(frozen=True, kw_only=True)
class SmokeOptions:
    url: str | None = variable(None, "cluster", values.base_url)
    """The endpoint to test. `/v1` is added to a URL with no path. Default: the inventory's endpoint."""
    ca_file: str | None = controller_file("cluster")
    """PEM certificates to trust: an authority's, or the server's own. Default: the system's authorities."""
    group: tuple[str, ...] = variable((), "cluster", values.smoke_groups)
    """The groups to run. Also those that the first replica of a rolling update must pass.
    Default: all, and `text` in a rolling update."""
    smoke_image: str | None = controller_file("cluster")
    """Your own image for the group `vision`, with `k3prov_expect`. Default: a generated image."""
    expect: str | None = variable(None, "cluster", values.text)
    """Text that `k3prov_smoke_image` shows."""
    share: float | None = variable(None, "cluster", values.share)
    """How much of `max-model-len` the long prompt fills. Setting it lifts the limit of 128K tokens.
    Default: half, and for `smoke` at most 128K tokens."""
    timeout: float = variable(3600.0, "cluster", values.seconds)
    """The time limit of one request, to the end of its stream."""
    max_tokens: int = variable(2048, "cluster", values.integer(1, 1_000_000))
    """The longest reply, including its reasoning."""
    retries: int = variable(2, "cluster", values.integer(0, 10))
    """Retries of each turn whose tool call is not valid."""
    baseline: str | None = controller_file("cluster")
    """The JSON report of an earlier run. A regression from it is a failure."""
    tolerance: float = variable(0.25, "cluster", values.share)
    """How much worse than the baseline a figure may be."""
    junit: str | None = variable(None, "cluster", values.line)
    """A JUnit XML file to write, with a test for each case and each comparison."""


@dataclass(frozen=True, kw_only=True)
class CapacityOptions:
    lengths: tuple[int, ...] = variable((), "cluster", values.ascending(values.model_length))
    """The lengths to measure. Each replaces the length of every pool. Only `capacity` also takes this list
    in `k3prov_max_model_len`. Default: the inventory's length if it sets one, else `32K,128K,1M`."""
    workload: str = variable("random", "cluster", values.choice("random", "chat"))
    """`random` sends single prompts that miss the prefix cache, and `chat` conversations of many turns."""
    turns: int = variable(6, "cluster", values.integer(2, 1000))
    """The turns of each conversation of the workload `chat`."""
    ttft: float | None = variable(None, "cluster", values.latency)
    """A limit on the 99th percentile of the time to first token. The report names the highest load in it."""
    tpot: float | None = variable(None, "cluster", values.latency)
    """The same for the time per output token."""
    concurrency: tuple[int, ...] = variable((), "cluster", values.ascending(values.integer(1, 100_000)))
    """Concurrent requests in each step of the load. Default: rising until the KV cache is full."""
    input_len: int | float = variable(0.25, "cluster", values.tokens_or_percent)
    """A prompt's size, in tokens or as a share of the length. It is cut so the request fits. Default: 25%."""
    output_len: int = variable(256, "cluster", values.tokens)
    """An answer's size, at most half the length."""
    rounds: int = variable(3, "cluster", values.integer(1, 1000))
    """A step sends this many times its concurrency in requests. The workload `chat` has turns instead."""
    load_timeout: int = variable(3600, "cluster", values.integer(1, 21600))
    """Seconds that one step of the load may take."""
    fresh: bool = variable(False, "cluster", values.boolean)
    """Discard what an interrupted run measured."""


@dataclass(frozen=True, kw_only=True)
class LogOptions:
    follow: bool = variable(False, "cluster", values.boolean)
    """Keep printing new lines. Each host occupies a fork, so pass `--forks` for more than 5 hosts."""
    service: tuple[str, ...] = variable((), "cluster", values.names)
    """The services whose logs to show, such as `vllm`, `router` or `watchdog`. Default: all."""
    since: str | None = variable(None, "cluster", times.since)
    """Show only the log lines, or the history, from this time on."""
    probes: bool = variable(False, "cluster", values.boolean)
    """Also show k3prov's own health checks, reads of the metrics and test prompts that succeeded."""


@dataclass(frozen=True, kw_only=True)
class MaintenanceOptions:
    only_hosts: str | None = variable(None, "cluster", values.line)
    """The hosts to drain or resume, as a pattern. Ansible's own `--limit` would hide the routers."""
    reason: str | None = variable(None, "cluster", values.line)
    """Why the hosts are drained. `status` and `history` show it."""
    message: str | None = variable(None, "cluster", values.line)
    """Why this change is made. `history` shows it."""
    allow_outage: bool = variable(False, "cluster", values.boolean)
    """Stop an engine although the others of its pool take no requests."""
    canary: int | None = variable(None, "cluster", values.integer(1, 10_000))
    """Change this many engines, and stop. Default: all."""
    use_spares: bool = variable(False, "cluster", values.boolean)
    """Put healthy spares in place of dead or drained hosts."""
    rolling: bool = variable(False, "cluster", values.boolean)
    """Drain, repair and resume the serving engines, one at a time."""
    purge: bool = variable(False, "cluster", values.boolean)
    """Also remove all else that k3prov put on the hosts, except the weights."""
    confirm: bool = variable(False, "cluster", values.boolean)
    """`down` needs `k3prov_yes` to stop what serves. The CLI sets it on a terminal."""


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    to: str | None = variable(None, "cluster", values.choice("slurm", "kubernetes"))
    """The scheduler to write files for."""
    nodes: int | None = variable(None, "cluster", values.integer(1, 10_000))
    """Plan for this many nodes, in place of an inventory. Needs `k3prov_hardware`."""


@dataclass(frozen=True)
class Options(CapacityOptions, ExportOptions, LogOptions, MaintenanceOptions, SmokeOptions):
    """The commands' flags, which ansible-playbook takes as variables."""

    out: str | None = variable(None, "cluster", values.line)
    """The folder for the command's files and reports. A relative path starts at the current folder."""
    yes: bool = variable(False, "cluster", values.boolean)
    """Consent to changes that need it, such as stopping a serving engine or installing packages."""
    offline: bool = variable(False, "cluster", values.boolean)
    """Plan without connecting to any host. Needs `k3prov_hardware`."""
    compare: bool = variable(False, "cluster", values.boolean)
    """Show every layout that the hosts allow, and how each fits."""
    shell: bool = variable(False, "cluster", values.boolean)
    """Print each host's container command."""
    deep: bool = variable(False, "cluster", values.boolean)
    """Also measure the fabric. Refused while an engine runs."""
    scrub: bool = variable(False, "cluster", values.boolean)
    """Replace names, addresses, serial numbers and UUIDs in the recordings."""
    drivers: bool = variable(False, "cluster", values.boolean)
    """Also install the GPU driver and its companion packages."""
    reboot: bool = variable(False, "cluster", values.boolean)
    """Reboot the hosts that need it."""
    lines: int | None = variable(None, "cluster", values.integer(1, MAX_LINES))
    """How many of each service's latest log lines to print, or how many entries of the history.
    Default: 100, and with `k3prov_since` 100,000."""
    only_engine: str | None = variable(None, "cluster", NAME)
    """Act on this engine only. An empty value is an error. Default: every engine."""
    upgrade: bool = variable(False, "cluster", values.boolean)
    """Resolve the image's tag and the weights' revision again, instead of using their pins."""
    verify: bool = variable(False, "cluster", values.boolean)
    """Read and verify every file of the weights again."""
    no_rollback: bool = variable(False, "cluster", values.boolean)
    """Leave a failed launch as it is."""
    take_over: bool = variable(False, "cluster", values.boolean)
    """Take the lock from a run that was killed."""
    drain_timeout: int = variable(600, "cluster", values.integer(0, 86400))
    """Seconds to wait for running requests before an engine is stopped."""
