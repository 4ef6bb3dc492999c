"""Checks that look at more than one host."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from math import ceil

from k3prov.common.text import count, listed
from k3prov.inventory.model import Inventory
from k3prov.plan.balancer import BALANCER
from k3prov.plan.checks.base import Findings, fail, warn
from k3prov.plan.fit.options import context_limit
from k3prov.plan.gateway import GATEWAY, has_api_key, tls
from k3prov.plan.issues.findings import pool_issues
from k3prov.plan.launch import RUST, Launch, uses_rust
from k3prov.plan.router import RANKS_FLAG, flags_against_balancer, wrong_ranks
from k3prov.plan.services import Engines, Rendering, servers_of
from k3prov.recipes import offers

_SHARED_FLAGS = (
    *("--tensor-parallel-size", "--pipeline-parallel-size", "--data-parallel-size"),
    "--enable-expert-parallel",
    *("--decode-context-parallel-size", "--max-model-len", "--kv-cache-dtype", "--data-parallel-hybrid-lb"),
    *("--master-addr", "--master-port", "--data-parallel-address", "--data-parallel-rpc-port"),
)
_EXPIRY_WARNING = timedelta(days=14)
_LOOPBACK = ("127.", "localhost", "::1")


def uniform(engines: Engines) -> Findings:
    fix = "Give all these hosts the same k3prov_extra_args."
    for name, launches in engines.items():
        for key in _SHARED_FLAGS if len(launches) > 1 else ():
            if len({(launch.is_on(key), launch.value(key)) for launch in launches}) > 1:
                yield fail("plan.uniform", f"{key} differs within {name}", "one value in an engine", fix)
        if len(set(map(uses_rust, launches))) > 1:
            found = f"{RUST} differs within {name}"
            advice = "Set k3prov_rust_frontend for the pool, in place of the variable."
            yield fail("plan.uniform", found, "one frontend in an engine", advice)
        addresses = [rank.env.get("VLLM_HOST_IP") for rank in launches if "VLLM_HOST_IP" in rank.user_keys]
        if len(set(addresses)) < len(addresses):
            found = f"one VLLM_HOST_IP on several hosts of {name}"
            yield fail("plan.uniform", found, "each host's own address", "Set k3prov_address in its place.")
    names = {server.served_model for server in servers_of(engines)}
    if len(names) > 1:
        found = f"the model is served as {' and '.join(sorted(names))}"
        yield fail("plan.uniform", found, "one --served-model-name behind an endpoint", fix)


def pools_agree(engines: Engines) -> Findings:
    """Decode uses prefill's cache unchanged, so their settings must agree."""
    heads = [launches[0] for launches in engines.values() if launches[0].placement.disaggregated]
    yield from pool_issues(heads)
    lengths = sorted({length for head in heads if (length := context_limit(head))})
    if len(lengths) > 1:
        found = f"contexts of {lengths[0]:,} and {lengths[-1]:,} tokens"
        need = "one in prefill and decode, or the shorter is the limit"
        yield warn("plan.uniform", found, need, "Set k3prov_max_model_len for both pools.")


def groups(inventory: Inventory) -> Findings:
    for name, expected in inventory.near_misses.items():
        fix = f"If its hosts are meant for k3prov, rename the group to {expected}."
        yield warn("plan.groups", f"the group {name}, which k3prov ignores", f"the name {expected}", fix)


def ports(inventory: Inventory, final: Rendering) -> Findings:
    fix = "Change k3prov_port, or the port in k3prov_extra_args or k3prov_router_args."
    for host, services in final.hosts.items():
        counts = Counter(port for service in services.values() for port in service.ports)
        for port in (port for port, uses in counts.items() if uses > 1):
            owners = " and ".join(name for name, service in services.items() if port in service.ports)
            found = f"port {port} is taken twice, by {owners}"
            yield replace(fail("plan.ports", found, "a port for each listener", fix), host=host)
    configured = inventory.settings.port
    if not inventory.settings.verbatim and not final.endpoint.endswith(f":{configured}/v1"):
        need = f"k3prov_port, which is {configured}"
        yield warn("plan.ports", f"the endpoint is {final.endpoint}", need, fix)


def router(engines: Engines, final: Rendering) -> Findings:
    routers = [host for host, services in final.hosts.items() if "router" in services]
    if len(routers) == 1:
        found = f"one router (on {routers[0]})"
        fix = "Put two hosts in the group router, with k3prov_virtual_address or a load balancer before them."
        yield warn("plan.router", found, "two or more in production, to outlive a failed host", fix)
    for server in servers_of(engines) if routers else ():
        host = server.placement.host.name
        if (server.value("--host") or "").startswith(_LOOPBACK) and routers != [host]:
            found, need = "an engine that listens only on loopback", "an address that routers reach"
            yield fail("plan.router", found, need, "Remove --host from k3prov_extra_args.")
    for host in routers[:1]:
        if (command := final.commands.get((host, "router"))) is None:
            continue
        if BALANCER not in final.hosts[host]:
            found = "vllm-router alone, which drops tools[].function.strict and ignores conversations"
            flags = flags_against_balancer(servers_of(engines)[0].settings, GATEWAY in final.hosts[host])
            cause = f"{listed(flags)} from k3prov_router_args" if flags else "k3prov_verbatim"
            yield warn("plan.router", found, "the balancer in front of it", f"Remove {cause}.")
        if why := wrong_ranks(command, servers_of(engines)):
            found = f"{RANKS_FLAG} {command.value(RANKS_FLAG)}, so the router names a rank that {why}"
            fix = f"Add {RANKS_FLAG}=1 to k3prov_router_args."
            yield (fail if RANKS_FLAG in command.user_keys else warn)("plan.router", found, "1", fix)


def api_key(inventory: Inventory) -> Findings:
    if not has_api_key(inventory):
        found, need = "no k3prov_api_key", "one, or all who can reach the hosts can use the model"
        yield warn("plan.api_key", found, need, "Set k3prov_api_keys, from Ansible Vault.")


def certificate(inventory: Inventory) -> Findings:
    identity, now = tls.load(inventory.settings), datetime.now(UTC)
    if identity is None:
        return
    need = f"one that is valid for {_EXPIRY_WARNING.days} more days"
    fix = "Put a new one where k3prov_tls_certificate points, and apply. No engine restarts for it."
    if now < identity.starts:
        found = f"a certificate from {identity.starts:%Y-%m-%d %H:%M} UTC on"
        yield fail("plan.certificate", found, need, fix)
    elif identity.ends - now < _EXPIRY_WARNING:
        found = f"a certificate until {identity.ends:%Y-%m-%d %H:%M} UTC"
        yield (fail if now > identity.ends else warn)("plan.certificate", found, need, fix)


def minimum_size(engines: Engines) -> Findings:
    heads = [launches[0] for launches in engines.values()]
    if len({head.placement.pool for head in heads}) == len(heads) and all(map(_at_minimum, heads)):
        gpus = sum(head.placement.size for head in heads) * heads[0].ctx.hardware.gpus
        found = f"{count(gpus, 'GPU')} (the recipe's minimum)"
        fix = "Add hosts, and set k3prov_replicas to 2 or more."
        yield warn("plan.minimum", found, "more in production, to outlive a failed host", fix)


def _at_minimum(head: Launch) -> bool:
    ctx = head.ctx
    floor = offers.min_gpus(ctx.recipe, head.placement.layout, ctx.profile)
    if not floor or not ctx.profile.gpu_gb:
        return False
    gpus = max(floor, ctx.variant.vram_gb / ctx.profile.gpu_gb)
    return head.placement.size == ceil(gpus / ctx.hardware.gpus)
