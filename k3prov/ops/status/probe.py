"""What `status` reads from a host: its services, and the facts that a plan depends on."""

from k3prov.common import paths
from k3prov.facts import manifest
from k3prov.facts.observe import SERVERS, ProbeRequest
from k3prov.facts.recording import Recording

UPTIME = "/proc/uptime"
LOG_LINES = 20

# Only checks read these, and several take seconds on a busy host.
FOR_CHECKS = frozenset(
    (
        *(manifest.DPKG, manifest.RPM, manifest.DAEMONS, manifest.FABRIC_MANAGER_VERSION),
        *(manifest.NVLINKS, manifest.NVIDIA_LIBRARIES, manifest.CDI_PATHS),
        *(manifest.AMD_METRICS, manifest.AMD_BAD_PAGES, manifest.KERNEL_RING, manifest.KERNEL_JOURNAL),
        *(manifest.CACHE_USE, manifest.SHM_SPACE, manifest.CLOCK, manifest.RESOLVE_HOSTNAME),
        *(manifest.LISTENERS, manifest.PROCESSES, manifest.PODMAN_PIDS, manifest.KEEPALIVED),
        manifest.COMPILE_CACHE,
    )
)


def status_request(model: str, model_path: str | None) -> ProbeRequest:
    """Without a model there will be no plan, so only the services are read."""
    needed = manifest.full_manifest(model, model_path) if model else manifest.DEPLOYED
    commands = tuple(command for command in needed.commands if command not in FOR_CHECKS)
    files = (*needed.files, UPTIME, paths.KEY_USAGE)
    commands += (manifest.LAUNCH_LOG,)
    return ProbeRequest(files, commands, servers=SERVERS, wait_if_busy=False, log_lines=LOG_LINES)


def uptime_of(recording: Recording) -> float | None:
    try:
        return float((recording.value(UPTIME) or "").partition(" ")[0])
    except ValueError:
        return None
