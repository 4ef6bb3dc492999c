"""Checks of the address that a host's peers will use, and of the ports that it will listen on."""

import ipaddress
import re

from k3prov.checks.base import PREPARE, HostContext, Verdict, check, failed, passed, warned
from k3prov.common import paths
from k3prov.common.text import listed
from k3prov.facts import require
from k3prov.facts.deployed import Deployed
from k3prov.facts.network import Network
from k3prov.facts.recording import ReadError, Unavailable
from k3prov.plan.cluster import image_port, watchdog_port
from k3prov.plan.launch import DEFAULT_PORT
from k3prov.plan.model import UNKNOWN_INTERFACE
from k3prov.render.firewall import closed_ports

_IPROUTE = "Install iproute2 (iproute on RHEL), and check that `ip address` and `ss -l` answer."
_NFTABLES = f"Run {PREPARE}, or install the package nftables. Its own service need not be enabled."
_SET_ADDRESS = "Set k3prov_address or k3prov_interface for the host to a network that all hosts share."


@check(
    "net.address",
    need="an address of its own that its peers can route to",
    applies=lambda host: host.cluster.plan is not None,
    read_fix=_IPROUTE,
)
def address(host: HostContext) -> Verdict:
    network = require(host.facts.network)
    fix = _SET_ADDRESS
    present = listed(f"{a.ip} on {a.interface}" for a in network.addresses if a.routable) or "only loopback"
    interface = host.settings.interface
    if interface and all(a.interface != interface for a in network.addresses):
        return failed(f"no address on {interface}; the host has {present}", fix)
    local = network.find(host.address)
    if local is None:
        return failed(f"{host.address} is not on the host, which has {present}", fix)
    where = f"{local.ip} on {local.interface}"
    if interface and local.interface != interface:
        return failed(f"{where}, not on {interface}", fix)
    if not local.up:
        return failed(f"{where}, which is down", f"Bring it up with `ip link set {local.interface} up`.")
    others = [HostContext(name, host.cluster) for name in host.cluster.facts if name != host.name]
    if others and not local.routable:
        return failed(f"{where}, which no other host can reach", fix)
    if duplicates := [other.name for other in others if other.address == local.ip]:
        return failed(f"{where}, and on {listed(duplicates)} too", fix)
    target = ipaddress.ip_address(local.ip)
    networks = {peer.name: peer.facts.network for peer in host.peers if peer.name != host.name}
    no_route = [peer for peer, n in networks.items() if isinstance(n, Network) and not n.reaches(target)]
    found = f"{where}, to which {listed(no_route)} {'has' if len(no_route) == 1 else 'have'} no route"
    return failed(found, fix) if no_route else passed(where)


@check(
    "net.ports",
    need="the plan's ports free",
    applies=lambda host: bool(host.cluster.services(host.name)),
    read_fix=_IPROUTE,
)
def ports(host: HostContext) -> Verdict:
    services = host.cluster.services(host.name).values()
    # A redirect would take a port's connections from the process that holds it.
    planned = {port for service in services for port in (*service.ports, *(service.redirect or ()))}
    if watchdog := watchdog_port(host.cluster, host.name):
        if watchdog in planned:
            return failed(f"port {watchdog} planned for the watchdog too", "Change k3prov_watchdog_port.")
        planned.add(watchdog)
    deployed = _deployed_ports(host, planned)
    taken = {
        listener.port: listener.process or "another process"
        for listener in require(host.facts.listeners)
        if listener.port in planned - deployed
    }
    if taken:
        return failed(
            listed(f"port {port} held by {process}" for port, process in sorted(taken.items())),
            "Stop that process, or move the port with k3prov_port or k3prov_extra_args.",
        )
    staging = {host.cluster.inventory.settings.stage_port, image_port(host.cluster)}
    if len(host.cluster.inventory.gpu_hosts) > 1 and (shared := planned & staging):
        return warned(f"port {min(shared)} planned for staging too", "Change k3prov_stage_port.")
    held = " or held by this deployment" if planned & deployed else ""
    return passed(f"{listed(sorted(planned), most=8)} free{held}" if planned else "no fixed port needed")


def _deployed_ports(host: HostContext, planned: set[int]) -> set[int]:
    deployed = host.facts.deployed
    if not isinstance(deployed, Deployed):
        return set()
    running = [name for name, unit in deployed.units.items() if unit.has_processes]
    if deployed.state is None:
        return planned if running else set()
    services = deployed.state.services
    recorded = {port for name in running if name in services for port in services[name].ports}
    # An interrupted apply may have recorded new ports for a service that still runs on its old ones.
    return recorded | {port for name in running for port in _unit_ports(deployed, name)}


def _unit_ports(deployed: Deployed, name: str) -> set[int]:
    if name == paths.WATCHDOG:
        folder = paths.service_folder(name)
        configs = (text for path, text in deployed.files.items() if path.startswith(folder))
        return {int(port) for text in configs for port in re.findall(r'"port": ([0-9]{1,5})\b', text)}
    unit = deployed.files.get(paths.unit_file(name), "")
    numbers = {int(port) for port in re.findall(r"(?:[-_]port[ =]|k3prov\.listen=\S*:)([0-9]{1,5})\b", unit)}
    by_default = name == "vllm" and unit and not re.search(r"--port[ =]|--headless", unit)
    return numbers | {DEFAULT_PORT} if by_default else numbers


@check(
    "net.hostname",
    need="a way for Gloo to find the host's address other than a name that resolves to loopback",
    applies=lambda host: len(host.cluster.peers(host.name)) > 1,
    read_fix="Check that `getent ahosts $(hostname)` answers, or set k3prov_interface.",
)
def hostname(host: HostContext) -> Verdict:
    if interface := host.cluster.services(host.name)["vllm"].env.get("GLOO_SOCKET_IFNAME"):
        if interface == UNKNOWN_INTERFACE:
            raise ReadError("the host's interface was not found")
        if interface == "lo":
            return failed("GLOO_SOCKET_IFNAME=lo", "Take GLOO_SOCKET_IFNAME out of k3prov_extra_env.")
        return passed(f"the launch binds Gloo to {interface}")
    addresses = require(host.facts.hostname_addresses)
    if addresses and not ipaddress.ip_address(addresses[0]).is_loopback:
        return passed(f"a name that resolves to {addresses[0]}")
    fix = "Give the name the host's own address in /etc/hosts, or set GLOO_SOCKET_IFNAME in k3prov_extra_env."
    return failed(f"a name that resolves to {addresses[0] if addresses else 'nothing'}", fix)


@check(
    "net.firewall",
    need="nft, to close the HTTP ports behind a gateway",
    applies=lambda host: bool(closed_ports(host.cluster, host.name)),
    read_fix=_NFTABLES,
)
def firewall(host: HostContext) -> Verdict:
    nft = host.facts.nft
    if isinstance(nft, Unavailable) and nft.absent:
        # A recording may be from before the probe asked for nft.
        maybe_old = host.settings.recording and not host.settings.recorded_with_key
        return warned("no nft in the recording", _NFTABLES) if maybe_old else failed("no nft", _NFTABLES)
    return passed(require(nft))


CHECKS = (address, ports, hostname, firewall)
