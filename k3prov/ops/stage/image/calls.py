"""Host calls that read a host's images and store its pins. One that fails raises UnreadError."""

import re
from dataclasses import dataclass, field

from k3prov.artifacts.image_names import KEEP_REPOSITORY
from k3prov.artifacts.images import HostImages
from k3prov.common.text import grouped, listed
from k3prov.facts import manifest, require, try_read
from k3prov.facts.deployed import read_deployed
from k3prov.facts.image_devices import NOTE
from k3prov.facts.images import architecture_of, read_image_store
from k3prov.facts.manifest import Manifest
from k3prov.facts.pins import Pins, pins_file, pins_on
from k3prov.facts.recording import ReadError, Recording
from k3prov.ops.stage import Calls, HostCall
from k3prov.ops.stage.image.flags import file_access_options, python_request
from k3prov.plan.cluster import Cluster

STORE = Manifest(
    (manifest.PODMAN_IMAGE_LIST, *manifest.IMAGE_FILES),
    (manifest.DOCKER_IMAGES, manifest.PODMAN_IMAGES, *manifest.IMAGE_COMMANDS),
)
_STORE_AND_PINS = Manifest(
    (*STORE.files, *manifest.DEPLOYED.files), (*STORE.commands, *manifest.DEPLOYED.commands, manifest.MACHINE)
)
_MAX_EXCLUDED_HOSTS = 3
# Importing vLLM would take many seconds, and may need a GPU.
_PRINT_VERSION = """\
import importlib.util, runpy
folder = importlib.util.find_spec("vllm").submodule_search_locations[0]
print("vllm", runpy.run_path(folder + "/_version.py")["__version__"])"""


class ImageStagingError(Exception):
    """A host that the launch needs cannot get its images."""


@dataclass
class HostErrors:
    """The first error on each host. Only one on a host that the launch needs is fatal."""

    warnings: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)  # by host
    _notes: list[tuple[str, str]] = field(default_factory=list)
    _fatal: bool = False

    def add(self, host: HostImages, problem: str) -> None:
        self.failed.setdefault(host.name, problem)
        self._fatal |= host.required

    def note(self, host: HostImages, text: str) -> None:
        """Something that is no error, for `warn_of_notes`."""
        self._notes.append((text, host.name))

    def warn_of_notes(self) -> None:
        self.warnings += [f"{listed(names)} {text}." for text, names in grouped(self._notes).items()]
        self._notes.clear()

    def lines(self) -> list[str]:
        hosts = grouped((problem, host) for host, problem in self.failed.items())
        return [f"{listed(names)}: {problem}" for problem, names in hosts.items()]

    def stop_if_fatal(self) -> None:
        if self._fatal:
            raise ImageStagingError("\n".join(self.lines()))


def refresh_images(host: HostImages) -> Calls[None]:
    recording = yield HostCall(host.name, STORE, f"reading the images on {host.name}")
    store = require(try_read("the image store", lambda: read_image_store(recording)))
    host.images = store.engines[host.runtime]


def read_excluded_hosts(cluster: Cluster) -> Calls[list[HostImages]]:
    """Reads a few of the hosts that --limit leaves out, which may be the only ones to have the pins."""
    in_play, hosts = {*cluster.facts, *cluster.unreachable}, []
    for name in [name for name in cluster.inventory.hosts if name not in in_play][:_MAX_EXCLUDED_HOSTS]:
        try:
            recording = yield HostCall(name, _STORE_AND_PINS, f"reading the pins on {name}")
            hosts.append(_from_recording(cluster, name, recording))
        except ReadError:
            continue
    return hosts


def _from_recording(cluster: Cluster, name: str, recording: Recording) -> HostImages:
    deployed = require(try_read("what is deployed", lambda: read_deployed(recording)))
    store = require(try_read("the image store", lambda: read_image_store(recording)))
    in_use = (runtime for runtime, images in store.engines.items() if images)
    runtime = deployed.state.runtime if deployed.state else next(in_use, "docker")
    architecture = architecture_of(recording.output(manifest.MACHINE).strip())
    settings, images = cluster.inventory.hosts[name].settings, store.engines.get(runtime, ())
    mirror = cluster.inventory.settings.registry
    return HostImages(name, runtime, architecture, settings, deployed, images, mirror=mirror)


def read_vllm_version(host: HostImages, reference: str) -> Calls[str]:
    """The version of vLLM in an image. Empty if it cannot be read, and then the image's tag is used."""
    options = list(file_access_options(host.settings.container_args))
    container = python_request(host.runtime, reference, options, _PRINT_VERSION)
    request = {"operation": "run", "name": "version", **container}
    try:
        reply = yield HostCall(host.name, request, f"reading vLLM's version on {host.name}")
    except ReadError:
        return ""
    match = re.search(r"^vllm ([\w.+!-]{1,100})$", reply["output"], re.MULTILINE)
    return match[1] if match else ""


def store_pins(host: HostImages, pins: Pins, errors: HostErrors) -> Calls[bool]:
    """Writes the pins, and tags each pinned image against `image prune`. Returns whether the host changed."""
    pinned = {image: pin for image in host.needs if (pin := host.pin(image, pins))}
    tags = {pin.keep_tag: host.reference(image, pin) for image, pin in pinned.items()}
    new_tags = {tag: reference for tag, reference in tags.items() if not host.named(tag)}
    if not new_tags and pins_on(host.deployed, "image") == pins:
        return False
    request = {
        "operation": "pin",
        "runtime": host.runtime,
        "tags": new_tags,
        "untag": [tag for tag in _unused_tags(host) if tag not in tags],
        "path": pins_file("image"),
        "text": pins.dumps(),
    }
    try:
        yield HostCall(host.name, request, f"storing the pins on {host.name}")
    except ReadError as error:
        errors.add(host, f"cannot store the pins: {error.unavailable.reason}.")
    return True


def _unused_tags(host: HostImages) -> list[str]:
    """Those of k3prov's own tags whose image is in no unit, and in no revision that is saved for rollback."""
    notes = (text for name, text in host.deployed.state_files.items() if name not in ("image-pins", NOTE))
    in_use = "\n".join((*host.deployed.files.values(), *notes))
    return [
        name
        for image in host.images
        if not any(sha in in_use for sha in (image.id, *(n.split("@")[1] for n in image.names if "@" in n)))
        for name in image.names
        if name.startswith(f"{KEEP_REPOSITORY}:")
    ]
