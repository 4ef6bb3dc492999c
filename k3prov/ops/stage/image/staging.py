"""Resolves each image name, pulls or loads the images, and only then stores the pins.

So a run that fails or is interrupted leaves the pins as they were.
"""

from collections.abc import Sequence
from dataclasses import replace

from k3prov.artifacts.image_names import ImagePin, short_digest
from k3prov.artifacts.images import HostImages, all_host_images
from k3prov.common.text import count
from k3prov.facts.pins import pins_on, version_key
from k3prov.facts.recording import ReadError
from k3prov.ops.stage import Calls
from k3prov.ops.stage.image import calls, resolve
from k3prov.ops.stage.image.calls import HostErrors, ImageStagingError
from k3prov.ops.stage.image.jobs import ImageJob, check_space, run_jobs, start_and_poll
from k3prov.ops.stage.image.resolve import RegistryImage, pin_from_hosts, query_registry
from k3prov.ops.stage.image.spread import MissingImage, SpreadPlanner
from k3prov.plan.cluster import Cluster, current_pins

_ONLY_LOCAL = (
    "It was pinned from a local copy on a host. Load that image here, as with k3prov_image_archive, "
    "or pin another with --upgrade."
)


class ImageStaging:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._upgrade = cluster.inventory.options.upgrade
        self._hosts = all_host_images(cluster)
        self._excluded: list[HostImages] = []
        self._pins = current_pins(cluster, "image")
        self._registry_images: dict[ImagePin, RegistryImage] = {}
        self.errors = HostErrors()
        self.changed = False

    def run(self) -> Calls[str]:
        """Returns a one-line summary of the pins. Raises ImageStagingError."""
        self._excluded = yield from calls.read_excluded_hosts(self.cluster)
        copies = (self._pins, *(pins_on(host.deployed, "image") for host in self._excluded))
        self._pins = max(copies, key=lambda pins: pins.serial)
        yield from self._run_jobs([job for host in self._hosts for job in self._loads(host)])
        groups: dict[str, tuple[str, list[HostImages]]] = {}
        for host in self._hosts:
            for image in host.needs:
                groups.setdefault(host.key(image), (image, []))[1].append(host)
        chosen, missing = {}, []
        for key, (image, members) in groups.items():
            if hosts := self._without_errors(members):
                try:
                    chosen[key] = yield from self._resolve(image, hosts)
                    if pull := (yield from self._missing(image, chosen[key], hosts)):
                        missing.append((image, pull))
                except ReadError as error:
                    self.errors.add(hosts[0], error.unavailable.reason)
                self.errors.stop_if_fatal()
        yield from self._pull(missing)
        self._pins = self._pins.updated({key: str(pin) for key, pin in chosen.items()})
        self._check_images()
        yield from self._read_versions()
        for host in self._without_errors(self._hosts):
            self.changed |= yield from calls.store_pins(host, self._pins, self.errors)
        self.errors.stop_if_fatal()
        pinned = ", ".join(f"{groups[key][0]} is {short_digest(pin.value)}" for key, pin in chosen.items())
        return f"{count(len(self._without_errors(self._hosts)), 'host')}: {pinned}"

    def engine_references(self) -> dict[str, str]:
        """After `run`, the engine's image on each host that has it."""
        return {
            host.name: host.reference(host.engine_image, pin)
            for host in self._without_errors(self._hosts)
            if host.engine_image and (pin := host.pin(host.engine_image, self._pins))
        }

    def _without_errors(self, hosts: Sequence[HostImages]) -> list[HostImages]:
        return [host for host in hosts if host.name not in self.errors.failed]

    def _run_jobs(self, jobs: Sequence[ImageJob]) -> Calls[None]:
        self.changed |= bool(jobs)
        yield from run_jobs(jobs, self.errors)

    def _pull(self, missing: Sequence[tuple[str, MissingImage]]) -> Calls[None]:
        """Only the engines' images are worth spreading. The others are small, and few hosts run them."""
        self.changed |= bool(missing)
        stores = yield from check_space([job for _, pull in missing for job in pull.jobs], self.errors)
        planner, jobs = SpreadPlanner(self.cluster, stores, self.errors), []
        engine_images = {self.cluster.services(host)["vllm"].image for host in self.cluster.engines}
        for image, pull in missing:
            jobs += (yield from planner.plan(pull)) if image in engine_images else pull.jobs
        yield from start_and_poll(jobs, self.errors)
        self.errors.warn_of_notes()

    def _is_running(self, image: str) -> bool:
        return any(host.runs(image) for host in (*self._hosts, *self._excluded))

    def _loads(self, host: HostImages) -> list[ImageJob]:
        def is_present(image: str) -> bool:
            pin = host.pin(image, self._pins)
            return bool(host.has(image, pin) if pin else host.tagged(image) and self._is_running(image))

        if not host.settings.image_archive or (all(map(is_present, host.needs)) and not self._upgrade):
            return []
        return [ImageJob(host, "load", path) for path in dict.fromkeys(host.settings.image_archive)]

    def _resolve(self, image: str, hosts: Sequence[HostImages]) -> Calls[ImagePin]:
        first, name = hosts[0], hosts[0].source(image)
        old_pin = first.pin(image, self._pins)
        if old_pin and (name.digest or not self._upgrade):
            return old_pin
        all_hosts = [*hosts, *(host for host in self._excluded if host.architecture == first.architecture)]
        loaded = [host for host in hosts if host.settings.image_archive]
        from_hosts = pin_from_hosts(image, all_hosts)
        if from_hosts and (name.digest or (self._is_running(image) and not self._upgrade)):
            return from_hosts
        if loaded and (from_archive := pin_from_hosts(image, loaded)):
            return from_archive
        if from_hosts and resolve.is_only_local(image, all_hosts):
            return from_hosts
        remote = yield from query_registry(first, name)
        if remote.pin:
            self._registry_images[remote.pin] = remote
            return remote.pin
        if remote.architectures:
            built = ", ".join(remote.architectures)
            raise ReadError(f"{name} is built for {built}, not {first.architecture}. Name another image.")
        try:
            return (yield from self._pull_by_name(image, first))
        except ReadError as error:
            if from_hosts is None or (old_pin and not old_pin.local):
                raise
            self.errors.warnings.append(f"{image} is pinned to the hosts' local copy: {error}")
            return from_hosts

    def _pull_by_name(self, image: str, host: HostImages) -> Calls[ImagePin]:
        """The container engine resolves the name, with the proxies, mirrors and logins that only it knows."""
        name, errors = host.source(image), HostErrors()
        self.changed = True
        try:
            yield from run_jobs([ImageJob(host, "pull", str(name), name.registry)], errors)
        except ImageStagingError:
            raise ReadError(errors.failed[host.name]) from None
        pin = None if errors.failed else resolve.pin_after_pull(image, host)
        if pin is None:
            other = f"{name} is not built for {host.architecture}. Name another image."
            raise ReadError(errors.failed.get(host.name, other))
        return pin

    def _missing(self, image: str, pin: ImagePin, hosts: Sequence[HostImages]) -> Calls[MissingImage | None]:
        missing = [host for host in hosts if not host.has(image, pin)]
        if not missing:
            return None
        name = missing[0].source(image)
        remote = self._registry_images.get(pin)
        if remote is None:
            try:
                remote = yield from query_registry(missing[0], replace(name, digest=pin.digest))
            except ReadError:
                remote = RegistryImage()
        # An image that came with no digest can be fetched for as long as its tag has not moved.
        digest = pin.digest or (remote.pin.digest if remote.pin and remote.pin.id == pin.id else None)
        if digest is None:
            return None
        job = ImageJob(missing[0], "pull", name.at(digest), name.registry, remote.layers)
        advice = _ONLY_LOCAL if pin.local else ""
        jobs = [replace(job, host=h, present=bool(h.by_id(pin)), advice=advice) for h in missing]
        alike = (h for h in (*self._hosts, *self._excluded) if h.architecture == missing[0].architecture)
        # One that runs no engine is asked first.
        holders = sorted((h for h in alike if h.has(image, pin)), key=lambda host: host.runs(image))
        return MissingImage(jobs, name.path, remote, holders)

    def _read_versions(self) -> Calls[None]:
        """Reads each image on one host only. --upgrade retries a version that could not be read."""
        done = set()
        for host in self._without_errors(self._hosts):
            image = host.engine_image
            if image and (pin := host.pin(image, self._pins)) and pin.id not in done:
                done.add(pin.id)
                known = self._pins.values.get(version_key(pin.id))
                if known is None or (self._upgrade and not known):
                    version = yield from calls.read_vllm_version(host, host.reference(image, pin))
                    self._pins = self._pins.updated({version_key(pin.id): version})

    def _check_images(self) -> None:
        for host in self._without_errors(self._hosts):
            for image in host.needs:
                pin = host.pin(image, self._pins)
                if pin is None:
                    self.errors.add(host, f"{image} was not resolved for {host.architecture}.")
                elif not host.has(image, pin):
                    other = host.tagged(image)
                    detail = f"is {short_digest(other.id)} here" if other else "is not here"
                    advice = _ONLY_LOCAL if pin.local else "Run stage again."
                    pinned = short_digest(pin.value)
                    self.errors.add(host, f"{image} {detail}, and its pin is {pinned}. {advice}")
        self.errors.stop_if_fatal()
