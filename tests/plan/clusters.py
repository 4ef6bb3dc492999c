"""Builds inventories and sites for the planner's tests, and reads their plans."""

import json
import re
from dataclasses import replace

from k3prov.common.hardware import HARDWARE
from k3prov.inventory.model import Host, Inventory
from k3prov.inventory.settings import Settings
from k3prov.plan.planner import make_plan
from k3prov.plan.site import ModelFiles, Node, Site


def cluster(
    hardware="gb300",
    hosts=2,
    *,
    interconnect=None,
    groups=None,
    each=None,
    node=None,
    nodes=None,
    files=None,
    secrets=(),
    **settings,
):
    """`hosts` is a number (n1, n2, ...) or numbers by pool (p1, ..., d1, ...).

    `each` holds settings by pool or host, `node` facts for all hosts, and `nodes` facts by host.
    """
    counts = hosts if isinstance(hosts, dict) else {"vllm": hosts}
    members = {
        pool: tuple(f"{'n' if pool == 'vllm' else pool[0]}{n}" for n in range(1, count + 1))
        for pool, count in counts.items()
    } | (groups or {})
    each, nodes, known, found = each or {}, nodes or {}, {}, {}
    for group, names in members.items():
        for name in names:
            if name not in known:
                own = Settings(**{**settings, **each.get(group, {}), **each.get(name, {})})
                known[name] = Host(name, name, own, secrets=secrets)
                facts = Node(f"192.0.2.{len(known)}", "eth0")
                found[name] = replace(facts, **{**(node or {}), **nodes.get(name, {})})
    machine = HARDWARE[hardware]
    usual = "nvlink" if machine.nvl72 else "tcp" if hardware == "cpu" else "rdma"
    return Inventory(known, members), Site(machine, interconnect or usual, found, files or ModelFiles())


def plan(*args, **kwargs):
    return make_plan(*cluster(*args, **kwargs))


def flags(argv):
    """A command's flags by their spelling. It shares no code with the planner's own parser."""
    found, name = {}, None
    for word in argv:
        if word.startswith("-") and not word[1:].isdigit():
            name, equals, value = word.partition("=")
            found.setdefault(name, []).extend([value] if equals else [])
        elif name:
            found[name].append(word)
    return {name: " ".join(values) if values else True for name, values in found.items()}


def args(made, host="n1", service="vllm"):
    return flags(made.hosts[host][service].argv)


def env(made, host="n1"):
    return made.hosts[host]["vllm"].env


def config(made, name, host="n1"):
    return json.loads(args(made, host)[name])


def ids(made, status="fail"):
    return {finding.id for finding in made.findings if finding.status == status}


def finding(made, name):
    return next(item for item in made.findings if item.id == name)


def routed_to(made, host="n1"):
    """The engines in HAProxy's configuration, as ADDRESS:PORT."""
    (config,) = (
        text for service in made.hosts[host].values() if service.is_haproxy for text in service.files.values()
    )
    return re.findall(r"server \S+ (\S+) .* check ", config)
