"""Stand-ins for NVIDIA's packages. Like the real driver, theirs takes effect only at the next boot."""

import platform
from dataclasses import dataclass, field

from k3prov.facts import manifest
from k3prov.ops.prepare.nvidia import DEFAULT
from tools.machines import DRIVER, machine

OLD, NEWEST = "570.86.15", "595.91.07"
_ARM = platform.machine() == "aarch64"
CUDA = f"cuda/debian12/{'sbsa' if _ARM else 'x86_64'}"
TOOLKIT = f"toolkit/stable/deb/{'arm64' if _ARM else 'amd64'}"
KEYS = (f"{CUDA}/3bf863cc.pub", "toolkit/gpgkey")

# A test writes the name of the host's hardware here, and makes the other file to occupy its GPUs.
HARDWARE, BUSY = "/etc/standin-hardware", "/etc/standin-busy"
LOAD = "/usr/sbin/standin-load"

_LOAD = """\
#!/bin/sh -e
mountpoint -q /proc/driver || mount -t tmpfs tmpfs /proc/driver
mkdir -p /proc/driver/nvidia
echo 'NVRM version: NVIDIA UNIX Open Kernel Module  {version}' > /proc/driver/nvidia/version
if grep -rqs NVreg_CreateImexChannel0=1 /etc/modprobe.d; then
    mkdir -p /dev/nvidia-caps-imex-channels && : > /dev/nvidia-caps-imex-channels/channel0
fi
"""
_SMI = """\
#!/bin/sh
if [ ! -e /proc/driver/nvidia/version ]; then
    echo "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver."; exit 9
elif ! grep -qF {version} /proc/driver/nvidia/version; then
    echo "Failed to initialize NVML: Driver/library version mismatch"; exit 18
fi
used=0
[ ! -e {busy} ] || used=70000
hardware=$(cat {hardware})
state=Completed
[ "$hardware" != h200 ] || systemctl is-active --quiet nvidia-fabricmanager || state='In Progress'
sed "s/<used>0 MiB/<used>$used MiB/g; s/Completed/$state/g" "/usr/share/standin/$hardware.xml"
"""
_CTK = """\
#!/bin/sh -e
[ "$1 $2" = "cdi generate" ]
nvidia-smi > /dev/null
spec=${3#--output=}
mkdir -p "${spec%/*}"
library=$(ls /usr/lib/libcuda.so.*)
cat > "$spec" <<END
cdiVersion: 0.5.0
kind: nvidia.com/gpu
devices: [{name: all, containerEdits: {env: [STANDIN=1]}}]
containerEdits: {mounts: [{hostPath: $library, containerPath: $library, options: [ro, bind]}]}
END
"""


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    files: dict = field(default_factory=dict)
    relations: str = ""


def _unit(name, command, after="standin-module.service"):
    service = f"[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart={command}\n"
    text = f"[Unit]\nAfter={after}\n{service}[Install]\nWantedBy=multi-user.target\n"
    return {f"usr/lib/systemd/system/{name}.service": text}


def _driver(version):
    libraries = {
        "usr/bin/nvidia-smi": _SMI.format(version=version, busy=BUSY, hardware=HARDWARE),
        f"usr/lib/libcuda.so.{version}": "",
    }
    for hardware in ("gb300", "h200"):
        report = machine(hardware, "n1", 1).commands[manifest.NVIDIA_SMI]["stdout"]
        libraries[f"usr/share/standin/{hardware}.xml"] = report.replace(DRIVER, version)
    module = _unit("standin-module", LOAD, after="local-fs.target") | {
        LOAD.lstrip("/"): _LOAD.format(version=version),
        "DEBIAN/postinst": "#!/bin/sh\nsystemctl enable standin-module.service\n",
    }
    loaded = f"grep -qF {version} /proc/driver/nvidia/version"
    manager = _unit("nvidia-fabricmanager", loaded) | {
        "usr/bin/nv-fabricmanager": f"#!/bin/sh\necho 'Fabric Manager version is : {version}'\n"
    }
    imex = _unit("nvidia-imex", f"sh -c '{loaded} && test -s {manifest.IMEX_NODES}'")
    # Each branch has its own name for the libraries, and only a pin keeps apt from the newest module.
    branch, release = version.partition(".")[0], f"{version}-1"
    one_only = "Provides: libnvidia-compute\nConflicts: libnvidia-compute\nReplaces: libnvidia-compute\n"
    needs = f"Depends: libnvidia-compute-{branch}, nvidia-dkms-open (>= {release})\n"
    return [
        Package("nvidia-open", release, relations=needs),
        Package(f"libnvidia-compute-{branch}", release, libraries, one_only),
        Package("nvidia-dkms-open", release, module),
        Package("nvidia-fabricmanager", release, manager),
        Package("nvidia-imex", release, imex),
    ]


def offered():
    """The packages of each repository, by its folder."""
    toolkit = {
        "usr/bin/nvidia-ctk": _CTK,
        "usr/bin/nvidia-container-runtime-hook": "#!/bin/sh\necho 'Hook version 1.18.0'\n",
    }
    return {
        # Lab hosts run this machine's kernel, and cannot load an AppArmor profile into it.
        "debian": [Package(f"linux-headers-{platform.release()}", "1"), Package("apparmor", "1")],
        CUDA: [package for version in (OLD, DEFAULT, NEWEST) for package in _driver(version)],
        TOOLKIT: [Package("nvidia-container-toolkit", "1.18.0-1", toolkit)],
    }
