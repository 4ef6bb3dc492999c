"""Decides which hosts pass an engine's image to which, in place of a pull from the registry on each."""

import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from k3prov.agent.peer.networks import PeerAddress
from k3prov.artifacts.images import HostImages
from k3prov.facts.recording import ReadError
from k3prov.ops.stage import Calls, HostCall
from k3prov.ops.stage.image.calls import HostErrors
from k3prov.ops.stage.image.jobs import SPACE_PER_BYTE, ImageJob, StoreState, parse_store_state
from k3prov.ops.stage.image.resolve import RegistryImage
from k3prov.ops.stage.peers import peer_addresses
from k3prov.plan.cluster import Cluster, image_port

# Each costs two host calls, and `save` rewrites the whole image on a host that may be serving.
_MAX_HOLDERS = 3


@dataclass(frozen=True)
class MissingImage:
    """An image that some hosts of one architecture lack."""

    jobs: list[ImageJob]
    repository: str
    remote: RegistryImage
    holders: list[HostImages]  # the hosts that have it


class SpreadPlanner:
    """A host has one port for images, so it takes part in one chain."""

    def __init__(self, cluster: Cluster, stores: Mapping[str, StoreState], errors: HostErrors) -> None:
        self._cluster, self._stores, self._errors = cluster, dict(stores), errors
        self._port = image_port(cluster)
        self._in_chain: set[str] = set()

    def plan(self, image: MissingImage) -> Calls[list[ImageJob]]:
        """The image's jobs, in the order in which to start them. A host that only serves is started here."""
        jobs = [job for job in image.jobs if job.host.name not in self._errors.failed]
        new = [job for job in jobs if not job.present and job.name not in self._stores[job.host.name].running]
        if not new or (len(new) == 1 and not image.holders):
            return jobs
        members = []
        for job in new:
            if obstacle := self._obstacle(job.host, image):
                self._errors.note(job.host, f"pulled the image from the registry: {obstacle}")
            else:
                members.append(job)
        chained = (yield from self._from_holders(image, members)) if members else []
        if not chained and len(members) > 1:
            chained = self._chain(image, members)
        return [*chained, *(job for job in jobs if all(job.host is not other.host for other in chained))]

    def _obstacle(self, host: HostImages, image: MissingImage) -> str | None:
        if not image.remote.manifest:
            return "only the container runtime can reach it"
        # The layers wait on the store's filesystem until the later hosts have them.
        if self._stores[host.name].spare < sum(image.remote.layers.values()):
            return "the image store has no room for a second copy of the layers"
        return self._port_obstacle(host)

    def _port_obstacle(self, host: HostImages) -> str | None:
        if host.name in self._in_chain:
            return "the host already passes on another image"
        if any(self._port in service.ports for service in self._cluster.services(host.name).values()):
            return f"port {self._port} is planned for a service"
        return None if self._addresses(host.name) else "the host has no address in k3prov_stage_network"

    def _addresses(self, host: str) -> list[PeerAddress]:
        store = self._stores[host]
        main = store.address or self._cluster.detected_site().nodes[host].address
        return peer_addresses(self._cluster, main, store.addresses)

    def _from_holders(self, image: MissingImage, members: Sequence[ImageJob]) -> Calls[list[ImageJob]]:
        """Empty unless hosts that have the image can supply all the members.

        containerd's store has the registry's own layer files, which suit every runtime. The other stores can
        only `save`. After `load`, only Docker's classic store knows that the pull has no layer left to fetch.
        """
        holders = [host for host in image.holders if host.name not in self._errors.failed][:_MAX_HOLDERS]
        can_load = len(members) <= len(holders)
        can_load &= all(self._stores[job.host.name].kind == "classic" for job in members)
        savers = []
        for holder in holders if can_load else [host for host in holders if host.runtime == "docker"][:1]:
            store = yield from self._read_store(holder, members[0])
            if store and store.kind == "containerd":
                return (yield from self._served_by(holder, image, members))
            if store and can_load and store.spare >= SPACE_PER_BYTE * sum(image.remote.layers.values()):
                savers.append(holder)
            if len(savers) == len(members):
                jobs = []
                for saver, job in zip(savers, members, strict=True):
                    jobs += yield from self._served_by(saver, image, [job], saved=True)
                return jobs
        if holders:
            why = "no host that has it can pass it on"
            self._errors.note(members[0].host, f"took the image from the registry: {why}")
        return []

    def _read_store(self, holder: HostImages, member: ImageJob) -> Calls[StoreState | None]:
        """None if the host cannot serve."""
        request = replace(member, host=holder).request("measure", names=[], archives=[])
        # A host outside --limit is known only by the name that SSH uses.
        if holder.name not in self._cluster.facts and not holder.settings.address:
            request["route_to"] = self._addresses(member.host.name)[0].ip
        try:
            reply = yield HostCall(holder.name, request, f"asking {holder.name} for the image")
        except ReadError:
            return None
        store = parse_store_state(reply)
        self._stores.setdefault(holder.name, store)
        return None if store.serving or self._port_obstacle(holder) else store

    def _served_by(
        self, holder: HostImages, image: MissingImage, members: Sequence[ImageJob], saved: bool = False
    ) -> Calls[list[ImageJob]]:
        serving, *jobs = self._chain(image, [replace(members[0], host=holder), *members], saved)
        request = serving.start_request
        request["spread"] = request["spread"] | {"serve_only": True}
        with suppress(ReadError):  # the members then find it unreachable, and say so
            yield HostCall(holder.name, request, f"serving the image from {holder.name}")
        return jobs

    def _chain(self, image: MissingImage, jobs: Sequence[ImageJob], saved: bool = False) -> list[ImageJob]:
        remote, addresses = image.remote, {job.host.name: self._addresses(job.host.name) for job in jobs}
        self._in_chain |= addresses.keys()
        rows = {host: [list(address) for address in addresses[host]] for host in addresses}
        options = {"secret": secrets.token_hex(32), "timeout": self._cluster.inventory.settings.stage_timeout}

        def spec(host: str) -> dict[str, Any]:
            return {
                "access": {"host": host, "port": self._port, "addresses": rows},
                "chain": list(addresses),
                "repository": image.repository,
                "manifest": remote.manifest,
                "sizes": remote.documents | remote.layers,
                "folder": self._stores[host].folder,
                "saved_id": remote.pin.id if saved and remote.pin else None,
            }

        return [replace(job, spread=options | {"spread": spec(job.host.name)}) for job in jobs]
