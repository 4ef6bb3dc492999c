"""NVIDIA's driver: the version that a host has or gets, and its packages."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from k3prov.facts import Facts
from k3prov.facts.nvidia import Nvidia
from k3prov.facts.recording import Unavailable
from k3prov.facts.software import at_least
from k3prov.ops.prepare import kernel
from k3prov.ops.prepare.context import PrepareContext
from k3prov.ops.prepare.model import AFTER_DRIVER, AFTER_REBOOT, Repair
from k3prov.ops.prepare.setup import DRIVER_PIN

OLDEST = "580.65.06"
# One fixed version, so that hosts prepared on different days can form an engine.
DEFAULT = "580.178.04"

# Packages that are configured only once the kernel module is in place.
_MODULE_PACKAGE = re.compile(
    r"nvidia-open(-[0-9]+)?|cuda-drivers(-[0-9]+)?|nvidia-driver(-[0-9]+.*)?|nvidia-(dkms|headless)-.*"
    r"|nvidia-.*kernel.*-dkms|kmod-nvidia-.*"
)
_ALL_DRIVER_PACKAGES = "*nvidia* libnv* libcuda* cuda-drivers* libxnvctrl*"


@dataclass(frozen=True)
class Driver:
    version: str  # that the host runs when it is prepared
    install: bool = False
    reboot: bool = False
    blocker: str | None = None  # to installing it
    wait: str | None = None  # why it will not work yet when this run ends


def version_of(package_version: str) -> str | None:
    match = re.match(r"(?:[0-9]+:)?([0-9]{3}(?:\.[0-9]{1,4}){1,2})", package_version)
    return match[1] if match else None


def _on_disk(facts: Facts) -> str | None:
    packages = facts.packages if isinstance(facts.packages, dict) else {}
    versions = [version_of(version) for name, version in packages.items() if _MODULE_PACKAGE.fullmatch(name)]
    return max(filter(None, versions), key=_numbers, default=None)


def _numbers(version: str) -> list[int]:
    return [*map(int, version.split("."))]


def _running(facts: Facts) -> str | None:
    return facts.nvidia.driver if isinstance(facts.nvidia, Nvidia) else None


def _supported(version: str | None) -> str | None:
    return version if version and at_least(version, OLDEST) else None


def driver_of(host: PrepareContext) -> Driver:
    running, facts = _running(host.facts), host.facts.nvidia
    options = host.cluster.inventory.options
    # Only maintenance replaces a driver that passes check.
    wanted = host.versions.nvidia if host.in_maintenance and options.drivers else None
    passes = _supported(running) or "driver.version" not in host.failed_checks
    if running and passes and wanted in (None, running):
        return Driver(running)
    after_reboot = None if options.reboot else AFTER_REBOOT
    loaded, on_disk = _supported(host.setup.nvidia_loaded), _supported(_on_disk(host.facts))
    if wanted and wanted != (on_disk or loaded):
        return _to_install(host, wanted, after_reboot)
    if on_disk and on_disk != loaded:
        return Driver(on_disk, reboot=True, wait=after_reboot)
    if loaded:
        if isinstance(facts, Unavailable) and "version mismatch" in facts.reason:
            return Driver(loaded, reboot=True, wait=after_reboot)
        return Driver(loaded, wait="needs an nvidia-smi that answers")
    return _to_install(host, host.versions.nvidia or _version_of_peers(host) or DEFAULT, after_reboot)


def _to_install(host: PrepareContext, version: str, after_reboot: str | None) -> Driver:
    blocker, old = _cuda_blocker(host, version), _on_disk(host.facts) or _running(host.facts)
    if old and _supported(old) and _numbers(old) > _numbers(version):
        blocker = "prepare does not downgrade a driver: change prepare_nvidia_driver, or do it by hand"
    if "nvidia-uninstall" in host.setup.programs:
        blocker = "the old driver came from a .run file: remove it with `nvidia-uninstall` first"
    return Driver(version, True, True, blocker, wait=AFTER_DRIVER if blocker else after_reboot)


def _version_of_peers(host: PrepareContext) -> str | None:
    """The hosts of an engine must agree, so they count before the rest of the cluster."""
    for hosts in ([peer.facts for peer in host.peers], host.cluster.facts.values()):
        versions = Counter(filter(None, (_supported(_running(f)) or _supported(_on_disk(f)) for f in hosts)))
        if versions and host.in_maintenance:
            return max(versions, key=_numbers)  # half way through an upgrade, most still have the old one
        if versions:
            return versions.most_common(1)[0][0]
    return None


def _cuda_blocker(host: PrepareContext, version: str) -> str | None:
    if host.system.version == "13":
        return "NVIDIA has no r580 packages for Debian 13: install it by hand"
    if not _supported(version):
        return "its package has another name before r580: install it by hand"
    return host.needs_drivers_flag


def repairs(host: PrepareContext, driver: Driver) -> Iterator[Repair]:
    headers = kernel.missing_headers(host)
    if driver.install:
        yield _install(host, driver, headers)
    elif driver.reboot and headers and "dkms" in host.packages:
        what = "install the kernel's headers, from which DKMS builds the driver"
        yield Repair("headers", "driver", what, held=host.needs_drivers_flag, packages=headers)


def _install(host: PrepareContext, driver: Driver, headers: tuple[str, ...]) -> Repair:
    names = ("nvidia-open",) if host.system.apt else ("nvidia-driver-cuda", "kmod-nvidia-open-dkms")
    if host.system.name == "amzn":
        headers += tuple(p for name in kernel.kernels(host) for p in host.system.extra_modules(name))
    old = _on_disk(host.facts) or _running(host.facts)
    what = f"install NVIDIA's open driver {driver.version}" + (f", removing {old}" if old else "")
    repair = from_cuda(host, driver, Repair("driver", "driver", what), names)
    unread = [name for name in host.cluster.peers(host.name) if name not in host.cluster.facts]
    notes = [kernel.secure_boot_note(host)]
    if unread and not host.versions.nvidia:
        notes.append(f"{unread[0]} was not read: if its driver differs, set prepare_nvidia_driver.")
    return replace(
        repair,
        note=" ".join(filter(None, notes)) or None,
        repositories=(*repair.repositories, *host.to_add(*kernel.dkms_source(host))),
        packages=(*headers, *repair.packages),
        may_remove=bool(old),
    )


def from_cuda(host: PrepareContext, driver: Driver, repair: Repair, names: tuple[str, ...]) -> Repair:
    """Complete a repair that takes these packages, at the driver's version, from the CUDA repository."""
    # This package adds Amazon's own copy of the repository, which has no module streams.
    from_amazon = host.system.name == "amzn" and "nvidia-release" in host.packages
    sources = () if from_amazon else host.to_add(host.repos.cuda())
    repair = replace(
        repair,
        held=driver.blocker or _cuda_blocker(host, driver.version),
        repositories=sources,
        packages=tuple(host.system.exact(name, driver.version) for name in names),
    )
    if host.system.apt:
        return replace(repair, files={DRIVER_PIN: _pin(host, driver, names, added=bool(sources))})
    if from_amazon or (not driver.install and _on_disk(host.facts)):
        return repair
    # dnf hides the packages of every stream but the enabled one.
    module = ("dnf", "--assumeyes", "module")
    stream = f"nvidia-driver:{driver.version.partition('.')[0]}-open"
    return replace(repair, before=((*module, "reset", "nvidia-driver"), (*module, "enable", stream)))


def _pin(host: PrepareContext, driver: Driver, names: tuple[str, ...], added: bool) -> str:
    """Stops upgrades from moving the libraries past the loaded module. Below 1000, apt never downgrades."""
    pins_all = driver.install or _ALL_DRIVER_PACKAGES in host.setup.driver_pin
    pin = f"Package: {_ALL_DRIVER_PACKAGES if pins_all else ' '.join(names)}\n"
    pin += f"Pin: version {driver.version}-*\nPin-Priority: 990\n"
    if added and not pins_all:
        # The driver came from elsewhere, and the new repository must not replace it at the next upgrade.
        pin += "\nPackage: *\nPin: release l=NVIDIA CUDA\nPin-Priority: 50\n"
    return pin
