"""The files and commands that the probe reads. None of them changes a host.

A command's text is its key in every stored recording. To read something differently, add a command.
"""

import glob
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from k3prov.common import paths
from k3prov.common.clouds import CLOUDS, PLUGINS


def _script(name: str, script: str) -> str:
    """The probe skips the script where the program `name` is not installed."""
    return shlex.join(["sh", "-c", script, name])


NVIDIA_SMI = "nvidia-smi -q -x"
AMD_SMI_VERSION = "amd-smi version"
MACHINE = "uname -m"
USER_ID = "id -u"
ADDRESSES = "ip -j address"
ROUTES = "ip -j route"
ROUTES_V6 = "ip -j -6 route"
LISTENERS = "ss -H -l -t -n -p"
DOCKER_CLIENT = "docker --version"
DOCKER_INFO = "docker info --format '{{json .ServerVersion}}'"
# Docker before 25 has no such field, and answers with an error.
DOCKER_CDI = "docker info --format '{{json .CDISpecDirs}}'"
# `podman info` would create Podman's storage on a host that has never run it.
PODMAN = "podman --version"
NVIDIA_HOOK = "nvidia-container-runtime-hook --version"
UNITS = (
    "systemctl show --all --property=Id,ActiveState,SubState,UnitFileState,ExecMainStatus,"
    "ExecMainStartTimestampMonotonic 'k3prov-*.service'"
)
# Only their names, since a site may keep a secret in one. systemd would list none before a daemon-reload.
DROP_INS = _script(
    "systemctl",
    "for root in /etc /run /usr/local/lib /usr/lib; do for folder in system system.control; do "
    'for file in $root/systemd/$folder/k3prov-*.service.d/*.conf; do [ ! -e "$file" ] || echo "$file"; '
    "done; done; done",
)
# The time of the running launch's first line, and then its lines with timings. The read ends where the engine
# begins to serve, since months of requests may follow.
LAUNCH_LOG = _script(
    "journalctl",
    f"""id=$(systemctl show --property=InvocationID --value {paths.unit("vllm")}); [ -n "$id" ] || exit 0
timeout 10 journalctl --all --quiet --no-pager --no-hostname --output short-monotonic \\
  INVOCATION_ID="$id" + _SYSTEMD_INVOCATION_ID="$id" | sed -n -E -e "1{{s/].*/]/p;d}}" \\
  -e "/(loading|weights|compile|together|model[)]) took |(capturing|warmup) finished in /p" \\
  -e "/Application startup complete|is ready to accept requests|HTTP.1.[01]. 200/q" -e 200000q""",
)
IMEX_UNIT = "systemctl is-active nvidia-imex.service"
# The cache may not exist yet. df answers for those of these that do, the nearest first.
CACHE_SPACE = f"df -P -B1 {paths.HF_CACHE}/hub {paths.HF_CACHE} /root/.cache /root"
CACHE_USE = f"du -b -d 1 {paths.HF_CACHE}/hub"
# A dot if the compile caches have any file.
COMPILE_CACHE = f"find -H {paths.COMPILE_CACHE} -name .incoming -prune -o -type f -printf . -quit"
# For each staged revision, the digest of its files' sizes and mtimes. This opens none of them.
WEIGHT_STATES = _script(
    "stat",
    f'for list in {paths.STATE_DIR}/weights/*.paths; do [ -e "$list" ] || break; '
    'echo "${list##*/} $(xargs -0 stat -L -c "%s %.9Y" < "$list" 2>/dev/null | sha256sum)"; done',
)
# Whether $1 could be filled, and any mount that the host's configuration puts above it but that is not there.
_LOCATION = """\
real=$(realpath -m -- "$1"); near=$real
while [ ! -e "$near" ]; do near=${near%/*}; near=${near:-/}; done
[ -d "$1/." ] && echo exists
[ -w "$near" ] && echo writable
ls -A "$1" 2>/dev/null | grep -qE '^(models--|hub$|snapshots$|[.]k3prov$)' ||
  ! ls "$1" 2>/dev/null | grep -qvx lost+found && echo vacant
echo "arriving $(du -s -B1 "$1"/.k3prov/incoming-* 2>/dev/null | cut -f 1 | head -n 1)"
stat -f -c 'free %a %S' "$near"
on=$(findmnt -n -l -o FSTYPE,TARGET -T "$near" | tail -n 1 | tr -s ' '); echo "kind ${on%% *}"
on=${on#* }; echo "mounted $on"
{ findmnt --fstab -n -l -o TARGET; grep -hs ^Where= /etc/systemd/system/*.mount | cut -d = -f 2-; } |
  while read -r point; do
    point=${point%/}
    case $real/ in "$point"/*) [ ${#point} -gt ${#on} ] && echo "unmounted $point";; esac
  done
[ -z "$2" ] || find -L "$1/snapshots" "$1/$2/snapshots" "$1/hub/$2/snapshots" -maxdepth 2 -type f \\
  -printf 'cached %s %f\\n' 2>/dev/null
exit 0"""
NFT = "nft --version"
KEEPALIVED = _script("keepalived", "keepalived --version 2>&1 | head -n 1")
MISSING_PROGRAMS = _script(
    "sh", "for name in rsync findmnt find ps nft; do command -v $name >/dev/null || echo $name; done"
)
# With `-t filter` these would load the kernel's module for that table.
IPTABLES, IP6TABLES = "iptables-save", "ip6tables-save"
FIREWALLD = _script(
    "firewalld",
    "systemctl is-active --quiet firewalld.service || exit 0; echo active; nft -j list table inet firewalld",
)
# One line for each table that filters input, but for k3prov's, firewalld's and those of iptables.
SITE_TABLES = _script(
    "nft",
    """nft list chains | awk '$1 == "table" {table = $2 " " $3} $1 == "chain" {chain = $2} """
    """/ hook input / && chain != "INPUT" && table !~ / (k3prov|firewalld)$/ {print table}' | sort -u | """
    'while read -r family name; do nft -j list table "$family" "$name"; done',
)
UFW_CONFIG = "/etc/ufw/ufw.conf"
HIGH_PORTS = "/proc/sys/net/ipv4/ip_local_port_range"

_PACKAGES = (
    "'*nvidia*' 'cuda-*' 'nvlsm*' 'libnvsdm*' 'amdgpu*' 'rocm*' 'amd-smi*' 'docker*' 'moby*' 'containerd*' "
    "'podman*' crun runc 'rdma-core*' 'ibverbs*' 'libibverbs*' 'libibumad*' 'infiniband-diags*' 'perftest*' "
    "'mlnx-ofed*' 'doca-*' 'iproute*' 'procps*' kmod dkms 'linux-headers*' 'kernel-devel*' 'kernel-headers*' "
    "epel-release ca-certificates curl 'gnupg*'"
)
DPKG = f"dpkg-query -W -f '${{db:Status-Status}} ${{Package}} ${{Version}}\\n' {_PACKAGES}"
RPM = f"rpm -q -a --qf 'installed %{{NAME}} %{{VERSION}}-%{{RELEASE}}\\n' {_PACKAGES}"
DAEMONS = (
    "systemctl show --property=Id,LoadState,ActiveState,UnitFileState "
    "nvidia-fabricmanager.service nvidia-imex.service nvidia-persistenced.service docker.service"
)
FABRIC_MANAGER_VERSION = "nv-fabricmanager --version"
# Which of the paths that the CDI specs name are there. ls reports the others on stderr.
CDI_PATHS = _script(
    "ls", 'grep -rhsoE "/[A-Za-z0-9_./+:@-]+" /etc/cdi /var/run/cdi | sort -u | xargs -r ls -d -L'
)
NVLINKS = "nvidia-smi nvlink --status"
NVIDIA_LIBRARIES = (
    "find /usr/lib/x86_64-linux-gnu /usr/lib/aarch64-linux-gnu /usr/lib64 -maxdepth 1 "
    "-name libnvidia-ml.so.1 -exec readlink -f {} +"
)
AMD_METRICS = "amd-smi metric"
AMD_BAD_PAGES = "amd-smi bad-pages --json"
END = "end of log"
# The rest of the kernel's log is large, and has no place in a support bundle.
KERNEL_RING = _script(
    "dmesg", f'log=$(dmesg) || exit; printf "%s\\n" "$log" | grep -a "NVRM: Xid" | tail -n 5000; echo {END}'
)
KERNEL_JOURNAL = "journalctl --dmesg --quiet --no-pager --output cat --lines 5000 --grep 'NVRM: Xid'"
IMEX_NODES = "/etc/nvidia-imex/nodes_config.cfg"
IMEX_CONFIG = "/etc/nvidia-imex/config.cfg"
IMEX_LIST = "node list:"
TIMED_OUT = 124  # the status of `timeout`
# The unit may name another configuration, and that another node list.
_IMEX_CONFIG = (
    "config=$(systemctl show --property=ExecStart nvidia-imex.service 2>/dev/null | "
    r'sed -nE "s,.*nvidia-imex[^;]* (-c|--config)[ =](/[^ ;]+).*,\2,p" | tail -n 1); '
    f"config=${{config:-{IMEX_CONFIG}}}; "
)
IMEX_SETTINGS = _script(
    "nvidia-imex",
    _IMEX_CONFIG
    + rf"""text=$([ ! -e "$config" ] || cat "$config") || exit
settings=$(printf "%s\n" "$text" | grep -aoE "^[^[:alnum:]#]*IMEX_(NODE_CONFIG_FILE|CMD_ENABLED)[^#]*")
printf "%s\n" "$settings" "{IMEX_LIST}"
list=$(printf "%s\n" "$settings" | tr -d "\r\"\047" | sed -nE "s/.*_FILE\s*=\s*(.*\S)\s*/\1/p" | tail -n 1)
[ "$list" = {IMEX_NODES} ] || [ ! -e "$list" ] || head -c 65536 -- "$list" """,
)
# It asks every node of the list, and one that is down must not hold up the probe.
IMEX_TABLE = _script("nvidia-imex-ctl", _IMEX_CONFIG + 'exec timeout 5 nvidia-imex-ctl -N -c "$config"')
# A recording that was written by hand has these plain commands in place of the scripts above.
IMEX_CTL, DMESG = "nvidia-imex-ctl -N", "dmesg"
SHM_SPACE = "df -P -B1 /dev/shm"
CLOCK = "date +%s.%N"
RESOLVE_HOSTNAME = _script("getent", 'getent ahosts "$(uname -n)"')
PROCESSES = "ps -e -o pid= -o ppid="
# Only recordings up to 0.2.0 have this. It misses a recipe's other helpers.
DOCKER_PIDS = "docker container inspect --format '{{.State.Pid}}' k3prov-vllm k3prov-lmcache"
# Each container is named after its unit. An engine's may have outlived that.
DOCKER_UNIT_PIDS = _script(
    "docker",
    f"set -- k3prov-vllm k3prov-lmcache; for unit in {paths.UNITS}/k3prov-*.service; do unit=${{unit##*/}}; "
    'set -- "$@" "${unit%.service}"; done; exec docker container inspect --format "{{.State.Pid}}" "$@"',
)
PODMAN_PIDS = "pgrep -f '^[^ ]*conmon .* -n k3prov-'"
DOCKER_ROOT = "docker info --format '{{json .DockerRootDir}}'"
DOCKER_IMAGES = _script(
    "docker",
    "docker image ls -q | sort -u | xargs -r docker image inspect --format "
    '"{{.Architecture}}{{range .RepoTags}} {{.}}{{end}}{{range .RepoDigests}} {{.}}{{end}}"',
)
# Podman's storage is read without Podman. An image's configuration is named by the base64 of its digest.
_PODMAN_STORE = "/var/lib/containers/storage/overlay-images"
PODMAN_IMAGE_LIST = f"{_PODMAN_STORE}/images.json"
PODMAN_IMAGES = f"""grep -r -o -E --include '=c2hhMjU2*' '"architecture": ?"[a-z0-9]+"' {_PODMAN_STORE}"""
# These two print a row for each image: its ID and its names.
DOCKER_IDS = (
    "docker image ls --no-trunc --digests --format "
    "'{{.ID}} {{.Repository}}:{{.Tag}} {{.Repository}}@{{.Digest}}'"
)
# The usual store is read from its files. Podman is asked only about one that exists elsewhere,
# since it would create a store that does not.
_OTHER_STORE = r"""usual=/var/lib/containers/storage
root=$(sed -n 's/^ *graphroot *= *"\([^"]*\)".*/\1/p' /etc/containers/storage.conf 2>/dev/null)
for list in "${root:-$usual}"/*-images/images.json; do
  [ -e "$list" ] && [ "$list" != $usual/overlay-images/images.json ] || continue
  podman image ls -q | sort -u | xargs -r podman image inspect --format \
    "{{.Id}}{{range .RepoTags}} {{.}}{{end}}{{range .RepoDigests}} {{.}}{{end}}"
  exit
done"""
PODMAN_IDS = _script("podman", _OTHER_STORE)
IMAGE_FILES: tuple[str, ...] = ()
IMAGE_COMMANDS: tuple[str, ...] = (DOCKER_IDS, PODMAN_IDS)

INFINIBAND = "/sys/class/infiniband"
KFD_NODES = "/sys/class/kfd/kfd/topology/nodes"
DRM = "/sys/class/drm"
CDI_FOLDERS = ("/etc/cdi", "/var/run/cdi")
HOSTNAME = "/proc/sys/kernel/hostname"
KERNEL = "/proc/sys/kernel/osrelease"
NVIDIA_MODULE = "/proc/driver/nvidia/version"
PEERMEM = "/sys/module/nvidia_peermem/initstate"
AMDGPU_VERSION = "/sys/module/amdgpu/version"
ROCM_VERSION = "/opt/rocm/.info/version"
KFD_DEVICE = "/dev/kfd"
RDMA_DEVICES = "/dev/infiniband"
KFD_PROCESSES = "/sys/class/kfd/kfd/proc"
NUMA_NODES = "/sys/devices/system/node"
NVSWITCHES = "/proc/driver/nvidia-nvswitch/devices"
OS_RELEASE = "/etc/os-release"
MEMINFO = "/proc/meminfo"
MODULES = "/proc/modules"
MODULES_AT_BOOT = "/etc/modules-load.d"
MODPROBE_FOLDERS = ("/etc/modprobe.d", "/usr/lib/modprobe.d")
NVIDIA_PARAMETERS = "/proc/driver/nvidia/params"
LOGIN_LIMITS = "/proc/self/limits"
INIT_LIMITS = "/proc/1/limits"
INIT_STATUS = "/proc/1/status"
LIMITS_FILE = "/etc/security/limits.conf"
LIMITS_FOLDER = "/etc/security/limits.d"
# udev follows the first of these that exists.
NAMING_RULES = tuple(
    paths.NAMING_RULE.replace("/etc", root) for root in ("/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib")
)

DMI = "/sys/class/dmi/id"
UVERBS = "/sys/class/infiniband_verbs"
NCCL_CONF = "/etc/nccl.conf"
ENVIRONMENT = "/etc/environment"  # the probe returns only its lines about NCCL
VIRTUAL_TOPOLOGY = "/var/run/nvidia-topologyd/virtualTopology.xml"
LIBRARY_FOLDERS = ("/usr/lib/*-linux-gnu", "/usr/lib64")
NCCL_LIBRARIES = (
    *(pattern for plugin in PLUGINS for pattern in (*plugin.libraries, *plugin.needs)),
    *(f"{folder}/{name}" for p in PLUGINS for name in p.system_libraries for folder in LIBRARY_FOLDERS),
)
# Each file that NCCL's settings name and that exists, then a tab and its path with links resolved.
NCCL_FILES = _script(
    "realpath",
    f"""{{ echo {NCCL_CONF}; echo {VIRTUAL_TOPOLOGY}
  for file in {NCCL_CONF} {ENVIRONMENT}; do
    [ -r $file ] && tr -d '\\000\\r\\042\\047' < $file |
      sed -n -E 's/[[:space:]]+(#.*)?$//; s,^[^#=]*NCCL_[A-Z_]*(FILE|PATH)[[:space:]]*=[[:space:]]*/,/,p'
    echo
  done; }} | while read -r path; do
  [ -f "$path" ] && printf '%s\\t%s\\n' "$path" "$(realpath -- "$path")"
done
exit 0""",
)
_CLOUD_FILES = (
    *(f"{DMI}/{name}" for name in ("sys_vendor", "product_name", "chassis_asset_tag")),
    *(NCCL_CONF, ENVIRONMENT, VIRTUAL_TOPOLOGY, *NCCL_LIBRARIES),
    *(pattern for cloud in CLOUDS.values() for pattern in cloud.files),
    *(f"{UVERBS}/uverbs*/ibdev", f"{INFINIBAND}/*/tc/*/traffic_class"),
)


@dataclass(frozen=True)
class Manifest:
    """What one probe of a host reads."""

    files: tuple[str, ...]  # glob patterns
    commands: tuple[str, ...]


DEPLOYED = Manifest(
    (
        paths.DEPLOYMENT_FILE,
        f"{paths.UNITS}/k3prov-*.service",
        f"{paths.service_folder('*')}/*",
        f"{paths.STATE_DIR}/*.json",
        paths.NAMING_RULE,
    ),
    (UNITS, USER_ID, DROP_INS),
)

_FILES = (
    *(OS_RELEASE, MEMINFO, MODULES, NVIDIA_PARAMETERS),
    *(LOGIN_LIMITS, INIT_LIMITS, INIT_STATUS, LIMITS_FILE),
    *(f"{folder}/*.conf" for folder in (MODULES_AT_BOOT, *MODPROBE_FOLDERS, LIMITS_FOLDER)),
    HOSTNAME,
    KERNEL,
    NVIDIA_MODULE,
    PEERMEM,
    *(UFW_CONFIG, HIGH_PORTS),
    IMEX_NODES,
    f"{paths.IMEX_CHANNELS}/*",
    AMDGPU_VERSION,
    ROCM_VERSION,
    KFD_DEVICE,
    PODMAN_IMAGE_LIST,
    f"{NVSWITCHES}/*",
    *(f"{NUMA_NODES}/node*/{name}" for name in ("cpulist", "meminfo")),
    f"{KFD_PROCESSES}/*/vram_*",
    *(f"{KFD_NODES}/*/{name}" for name in ("properties", "gpu_id")),
    f"{KFD_NODES}/*/mem_banks/*/properties",
    f"{DRM}/renderD*/device/mem_info_vram_used",
    f"{RDMA_DEVICES}/uverbs*",
    *NAMING_RULES[1:],
    *(
        f"{INFINIBAND}/*/{name}"
        for name in ("board_id", "device/vpd", "device/uevent", "device/physfn/class")
    ),
    *(f"{INFINIBAND}/*/ports/*/{name}" for name in ("state", "phys_state", "rate", "link_layer")),
    *(f"{INFINIBAND}/*/ports/*/{name}/[0-9]" for name in ("gids", "gid_attrs/types", "gid_attrs/ndevs")),
    *_CLOUD_FILES,
    *(f"{folder}/*.{ending}" for folder in CDI_FOLDERS for ending in ("yaml", "json")),
)
_COMMANDS = (
    *(NCCL_FILES, COMPILE_CACHE),
    *(NVIDIA_SMI, IMEX_UNIT, AMD_SMI_VERSION, MACHINE),
    *(ADDRESSES, ROUTES, ROUTES_V6, LISTENERS),
    *(DOCKER_CLIENT, DOCKER_INFO, DOCKER_CDI, PODMAN, NVIDIA_HOOK, CDI_PATHS),
    *(DPKG, RPM, DAEMONS, FABRIC_MANAGER_VERSION),
    *(NVLINKS, NVIDIA_LIBRARIES, AMD_METRICS, AMD_BAD_PAGES, KERNEL_RING, KERNEL_JOURNAL),
    *(SHM_SPACE, CLOCK, RESOLVE_HOSTNAME, PROCESSES, DOCKER_UNIT_PIDS, PODMAN_PIDS),
    *(DOCKER_ROOT, DOCKER_IMAGES, PODMAN_IMAGES),
    *(WEIGHT_STATES, NFT, KEEPALIVED),
    *(IMEX_SETTINGS, IMEX_TABLE, MISSING_PROGRAMS, IPTABLES, IP6TABLES, FIREWALLD, SITE_TABLES),
)


def listing(folder: str, depth: int = 1) -> str:
    return shlex.join(["find", "-L", folder, "-maxdepth", str(depth), "-type", "f", "-printf", r"%s %f\n"])


def weights_location(model: str, model_path: str | None) -> str:
    name = paths.cached_model(model).rpartition("/")[2] if model_path else ""
    return shlex.join(["sh", "-c", _LOCATION, "sh", model_path or paths.cached_model(model), name, "findmnt"])


def snapshots(model: str) -> str:
    return f"{paths.cached_model(model)}/snapshots"


def journal(service: str, lines: int) -> str:
    return f"journalctl --unit {paths.unit(service)} --lines {lines} --all --output json --no-pager"


def services(log_lines: int = 0, of: Sequence[str] = paths.SERVICES) -> Manifest:
    """Reads the deployed services and their logs, and skips the slow hardware commands."""
    logs = [journal(service, log_lines) for service in of if log_lines]
    return Manifest(DEPLOYED.files, (*DEPLOYED.commands, *logs))


def full_manifest(model: str, model_path: str | None) -> Manifest:
    if model_path:
        config, weights = f"{glob.escape(model_path)}/config.json", [listing(model_path)]
    else:
        config = f"{glob.escape(snapshots(model))}/*/config.json"
        weights = [CACHE_SPACE, CACHE_USE, listing(snapshots(model), depth=2)]
    return Manifest(
        (*_FILES, *DEPLOYED.files, *IMAGE_FILES, config),
        (*_COMMANDS, *DEPLOYED.commands, *IMAGE_COMMANDS, *weights, weights_location(model, model_path)),
    )
