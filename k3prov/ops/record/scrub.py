"""Removes what identifies a site from its inventory and recordings, and changes no check's result."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from k3prov.common import paths
from k3prov.common.addresses import ip_of
from k3prov.common.clouds import CLOUDS
from k3prov.facts import cluster_record, manifest
from k3prov.facts.deployed import SAVED_STATE
from k3prov.facts.images import normalized_name
from k3prov.facts.imex import PARALLELCLUSTER, node_file_in
from k3prov.facts.nccl import settings_only
from k3prov.facts.packet_filter.iptables import filter_table
from k3prov.facts.recording import Recording
from k3prov.inventory.model import Host, Inventory
from k3prov.ops.record.aliases import Aliases

_SERIAL = re.compile(r"(<\w*(?:serial|guid|pdi)\w*>|^(?:unique_id|hive_id) )([^<\n]*)", re.IGNORECASE | re.M)
# A version may have four parts, like an address.
_VERSIONS = (manifest.DPKG, manifest.RPM, manifest.AMD_SMI_VERSION, manifest.AMDGPU_VERSION, manifest.KERNEL)
# A host may be called gpu, router or eth0, so a name without a dot is replaced only where names belong.
_NAMED = (
    manifest.HOSTNAME,
    manifest.IMEX_NODES,
    manifest.IMEX_SETTINGS,
    manifest.IMEX_TABLE,
    manifest.IMEX_CTL,
    manifest.RESOLVE_HOSTNAME,
    paths.UNITS,
    paths.CONFIG,
    paths.STATE_DIR,
)
_COMMENTED = (*manifest.MODPROBE_FOLDERS, manifest.MODULES_AT_BOOT, manifest.IMEX_CONFIG, manifest.UFW_CONFIG)
_IMEX_PATH = re.compile(rf"(?!{manifest.IMEX_NODES})(?<![\w/.-])({PARALLELCLUSTER}|/).*")
_NFT_TEXT = re.compile(r'("(?:comment|prefix)": )"(?:[^"\\]|\\.)*"')
_REGISTRY = "registry.example"
# How the command that locates the weights starts, whatever the path.
_LOCATE = manifest.weights_location("", "/").partition(" sh / ")[0]
# It is keyed by a hash of the site's paths, so it would say nothing of the scrubbed ones.
_LEFT_OUT = f"{paths.STATE_DIR}/weights.json"


class Scrubber:
    def __init__(self, inventory: Inventory, recordings: Mapping[str, Recording]) -> None:
        self._aliases, self._name = Aliases(), inventory.settings.name
        self._node_files = {manifest.IMEX_NODES, *map(node_file_in, recordings.values())}
        self.hosts = {name: f"host-{number:02}" for number, name in enumerate(inventory.hosts, start=1)}
        self._names = {name: alias for name, alias in self.hosts.items() if not ip_of(name)}
        self._names = {name.partition(".")[0]: alias for name, alias in self._names.items()} | self._names
        for name in _other_names(inventory, recordings):
            if name and name not in self._names and name != "localhost" and not ip_of(name):
                # IMEX may know a tray by its name with or without the domain.
                label, dot, _ = name.partition(".")
                short = self._names.setdefault(label, f"name-{len(self._names) + 1}")
                self._names.setdefault(name, f"{short}{dot}site-{len(self._names)}.example")
        folders = dict.fromkeys(filter(None, (host.settings.model_path for host in inventory.hosts.values())))
        self._folders = {folder: f"/models/weights-{n}" for n, folder in enumerate(folders, start=1)}
        archives = dict.fromkeys(
            path for host in inventory.hosts.values() for path in host.settings.image_archive
        )
        self._paths = self._folders | {path: f"/images/archive-{n}.tar" for n, path in enumerate(archives, 1)}
        self._registry = inventory.settings.registry
        self._paths |= {self._registry: _REGISTRY} if self._registry else {}
        self._images = {normalized_name(image) for h in inventory.hosts.values() for image in _images(h)}
        self._any_name = _words(list(self._names))
        self._dotted_name = _words([name for name in self._names if "." in name])

    def text(self, text: str, names: bool = True) -> str:
        for place in sorted(self._paths, key=len, reverse=True):
            text = re.sub(rf"(?<![\w/]){re.escape(place)}(?![\w.-])", self._paths[place], text)
        text = (self._any_name if names else self._dotted_name).sub(lambda name: self._names[name[0]], text)
        return self._aliases.replace(re.sub(r"/home/[^/\s<]+", "/home/user", text))

    def inventory(self, inventory: Inventory) -> Inventory:
        return replace(
            inventory,
            hosts={self.hosts[name]: self._host(host) for name, host in inventory.hosts.items()},
            groups={
                group: tuple(map(self.hosts.__getitem__, names)) for group, names in inventory.groups.items()
            },
        )

    def _host(self, host: Host) -> Host:
        original = host.settings
        settings = replace(
            original,
            address=original.address and self.text(original.address),
            engine=original.engine and self.text(original.engine),
            interface=original.interface and self._aliases.replace(original.interface),
            image=original.image and self.text(original.image, names=False),
            router_image=original.router_image and self.text(original.router_image, names=False),
            gateway_image=original.gateway_image and self.text(original.gateway_image, names=False),
            balancer_image=original.balancer_image and self.text(original.balancer_image, names=False),
            virtual_address=original.virtual_address and self.text(original.virtual_address),
            name=self._deployment(original.name),
            model_path=original.model_path and self._folders[original.model_path],
            extra_env={name: self.text(value) for name, value in original.extra_env.items()},
            extra_args=tuple(map(self.text, original.extra_args)),
            router_args=tuple(map(self.text, original.router_args)),
            container_args=tuple(map(self.text, original.container_args)),
            mirrors={},
            slurm_account=None,
            slurm_partition=None,
            slurm_router_partition=None,
            slurm_options=(),
            slurm_router_options=None,
            slurm_images={},
            kubernetes_namespace=None,
            kubernetes_weights_claim=None,
            registry=original.registry and _REGISTRY,
            registry_username=None,
            hf_endpoint=None,
            image_archive=tuple(map(self._paths.__getitem__, original.image_archive)),
        )
        return replace(host, name=self.hosts[host.name], ssh_host=self.text(host.ssh_host), settings=settings)

    def recording(self, recording: Recording) -> Recording:
        keys = {manifest.listing(old): manifest.listing(new) for old, new in self._folders.items()}
        keys |= {f"{old}/config.json": f"{new}/config.json" for old, new in self._folders.items()}
        for command in recording.commands:
            if command.startswith(_LOCATE):
                keys[command] = shlex.join(self._folders.get(arg, arg) for arg in shlex.split(command))
        files = {
            keys.get(path, path): self._content(path, content) if isinstance(content, str) else content
            for path, content in recording.files.items()
            if path != _LEFT_OUT
        }
        commands = {
            keys.get(command, command): result
            | {"stdout": self._content(command, result.get("stdout", ""))}
            | {"stderr": self.text(result.get("stderr", ""))}
            for command, result in recording.commands.items()
        }
        return Recording(files, commands)

    def _content(self, source: str, text: str) -> str:
        if source in _VERSIONS:
            return text
        if source.endswith("/device/vpd"):
            return "SMDL=SW_MNG" if "SW_MNG" in text else text and "scrubbed"
        if source == f"{manifest.DMI}/chassis_asset_tag":
            return (
                text if any(text.strip() in cloud.dmi.values() for cloud in CLOUDS.values()) else "scrubbed"
            )
        if source == cluster_record.FILE:
            text = self._record(text)
        if source in (paths.DEPLOYMENT_FILE, SAVED_STATE, manifest.PODMAN_IMAGE_LIST):
            return self._json(source, text)
        if source.startswith((manifest.LIMITS_FILE, manifest.LIMITS_FOLDER)):
            text = re.sub(r"(?m)^(?!\*|root\s).*\n?", "", text)
        elif source.startswith(_COMMENTED) or source in self._node_files:
            text = re.sub(r"#.*", "", text)
        elif source == manifest.IMEX_SETTINGS:
            text = _IMEX_PATH.sub(r"\1imex/nodes_config.cfg", re.sub(r"#.*", "", text))
        elif source in (manifest.IPTABLES, manifest.IP6TABLES):
            text = filter_table(text)
        elif source == manifest.FIREWALLD:
            text = _NFT_TEXT.sub(r'\1""', text)
        elif source in (manifest.NCCL_CONF, manifest.ENVIRONMENT):
            text = settings_only(text)
        elif source.startswith(_LOCATE):
            text = re.sub(r"(?m)^((?:un)?mounted) /.+$", r"\1 /volume", text)
        elif source.startswith("df "):
            text = re.sub(r"(?m)^.*?((?: +[0-9]+){3} +\S+) .*$", r"volume\1 /", text)
        elif source in (manifest.DOCKER_IMAGES, *manifest.IMAGE_COMMANDS):
            rows = [line.split() for line in text.splitlines() if line.strip()]
            text = "".join(
                f"{row[0]} {name}\n" for row in rows for name in row[1:] if self._is_relevant(name)
            )
        text = _SERIAL.sub(lambda match: match[1] + self._aliases.number(match[2]), text)
        return self.text(text, names=source.startswith(_NAMED) or source in self._node_files)

    def _deployment(self, name: str | None) -> str | None:
        return name and ("deployment" if name == self._name else "other-deployment")

    def _record(self, text: str) -> str:
        if (record := cluster_record.parse_record(text)) is None:
            return "?"
        drained = record.maintenance.drained.items()
        marks = {host: cluster_record.DrainMark("user", mark.since) for host, mark in drained}
        maintenance = replace(record.maintenance, drained=marks)
        return replace(record, name=self._deployment(record.name), maintenance=maintenance).dumps()

    def _is_relevant(self, image: str) -> bool:
        name = normalized_name(image.removeprefix(f"{self._registry}/") if self._registry else image)
        return name.startswith(("vllm/", "nginx:")) or name in self._images

    def _json(self, source: str, text: str) -> str:
        """A file that cannot be parsed is replaced by other text that cannot be parsed."""
        try:
            if source != manifest.PODMAN_IMAGE_LIST:
                return json.dumps(self._values(json.loads(text)), indent=2)
            names = {
                image["id"]: filter(self._is_relevant, image.get("names") or ()) for image in json.loads(text)
            }
            images = [{"id": key, "names": list(tags)} for key, tags in names.items()]
            return self.text(json.dumps(images), names=False)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return "?"

    def _values(self, value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: self._values(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self._values(item, key) for item in value]
        return self.text(value, key not in ("runtime", "image")) if isinstance(value, str) else value


def _images(host: Host) -> Iterator[str]:
    settings = host.settings
    return filter(
        None, (settings.image, settings.router_image, settings.gateway_image, settings.balancer_image)
    )


def _other_names(inventory: Inventory, recordings: Mapping[str, Recording]) -> Iterator[str | None]:
    for host in inventory.hosts.values():
        settings = host.settings
        yield from (host.ssh_host, settings.address)
        for image in _images(host):
            yield from re.findall(r"^(?!docker\.io/)([\w-]+\.[\w.-]+)[:0-9]*/", image)
        arguments = *settings.extra_args, *settings.router_args, *settings.container_args
        yield from re.findall(r"://([\w.-]+)", " ".join([*settings.extra_env.values(), *arguments]))
    for recording in recordings.values():
        yield recording.value(manifest.HOSTNAME)
        elsewhere = (recording.try_output(manifest.IMEX_SETTINGS) or "").partition(manifest.IMEX_LIST)[2]
        lists = (recording.value(path) or "" for path in {manifest.IMEX_NODES, node_file_in(recording)})
        yield from re.sub(r"#.*", "", "\n".join([*sorted(lists), elsewhere])).split()
        yield from re.findall(r"STREAM +(\S+)", recording.try_output(manifest.RESOLVE_HOSTNAME) or "")


def _words(names: list[str]) -> re.Pattern[str]:
    either = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?<![\w-])(?:{either})(?![\w-])")
