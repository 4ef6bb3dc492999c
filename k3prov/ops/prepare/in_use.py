"""Whether a host is in use, and so must not be changed. In doubt, it counts as in use."""

from k3prov.common import paths
from k3prov.common.text import listed
from k3prov.facts.amd import Amd
from k3prov.facts.gpu import Gpu
from k3prov.facts.nvidia import Nvidia
from k3prov.facts.recording import Unavailable
from k3prov.ops.prepare.context import PrepareContext

# Lower than what a launch tolerates: a small job is still a job. An idle AMD GPU shows about 300 MiB.
_IDLE_MIB = 1024


def in_use_reason(host: PrepareContext, as_if_drained: bool = False) -> str | None:
    facts = host.facts
    if isinstance(facts.deployed, Unavailable):
        return f"k3prov cannot tell whether this deployment runs there ({facts.deployed.reason})"
    outlast_a_drain = (*paths.FRONT, paths.FIREWALL) if host.in_maintenance else ()
    running = [name for name, unit in facts.deployed.units.items() if unit.running]
    if not as_if_drained and (running := [name for name in running if name not in outlast_a_drain]):
        return f"this deployment runs {listed(running)} there"
    if isinstance(facts.packages, Unavailable) and not facts.packages.absent:
        return f"its packages cannot be listed ({facts.packages.reason})"
    if as_if_drained:
        return None
    nvidia_loaded = bool(host.setup.nvidia_loaded) or "nvidia" in host.modules.loaded
    amd_loaded = "amdgpu" in host.modules.loaded
    return _in_use(host, facts.nvidia, nvidia_loaded) or _in_use(host, facts.amd, amd_loaded)


def _in_use(host: PrepareContext, vendor: Nvidia | Amd | Unavailable, loaded: bool) -> str | None:
    if not isinstance(vendor, Unavailable):
        return _busy(vendor.gpus)
    no_driver = vendor.absent or "couldn't communicate with the NVIDIA driver" in vendor.reason
    if no_driver and not loaded:
        return None
    # Between a driver's upgrade and the reboot nvidia-smi cannot answer, but the kernel still can.
    users = host.setup.gpu_users
    if users is not None and (vendor.absent or "version mismatch" in vendor.reason):
        return f"its GPUs are open in process {listed(users)}" if users else None
    return f"its GPUs cannot be shown to be idle ({vendor.reason})"


def _busy(gpus: tuple[Gpu, ...]) -> str | None:
    if busy := [gpu for gpu in gpus if gpu.processes or (gpu.used_mib or 0) > _IDLE_MIB]:
        users = listed(dict.fromkeys(process for gpu in busy for process in gpu.processes))
        return f"GPU {listed(gpu.index for gpu in busy)} is in use" + (f" by {users}" if users else "")
    if hidden := [gpu.index for gpu in gpus if gpu.used_mib is None]:
        return f"its GPUs cannot be shown to be idle (the memory of GPU {listed(hidden)} cannot be read)"
    return None
