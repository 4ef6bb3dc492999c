"""Clusters of made-up hosts, in this process or on disk, and the ways to run k3prov on them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import yaml

from k3prov import checks
from k3prov.facts import read_facts
from k3prov.inventory.read import read_inventory
from k3prov.plan.cluster import build_cluster
from k3prov.recipes import load_recipe
from tests.shared import ROOT
from tools.machines import address_of, machine

BIN = Path(sys.executable).parent


def machines(hardware, count, **options):
    """Healthy hosts n1, n2, ..., for a test to break."""
    return {
        f"n{number}": machine(hardware, f"n{number}", number, **options) for number in range(1, count + 1)
    }


def prefixed(settings):
    return {f"k3prov_{name}": value for name, value in settings.items()}


def inventory_of(hosts, groups=None, **settings):
    """Settings are variables less their prefix."""
    own = {name: {"ansible_host": address_of(number)} for number, name in enumerate(hosts, start=1)}
    return read_inventory(
        groups or {"vllm": list(hosts)}, lambda name: own[name] | prefixed(settings), "hosts.yml"
    )


def facts_of(inventory, made):
    model = load_recipe(inventory.settings.recipe).checkpoint(inventory.settings.variant)
    return read_facts(made.recording, model, inventory.settings.model_path)


def cluster_of(hosts, groups=None, **settings):
    """The Cluster that a run on these machines would have."""
    inventory = inventory_of(hosts, groups, **settings)
    return build_cluster(inventory, {name: facts_of(inventory, made) for name, made in hosts.items()})


def findings_of(cluster):
    """Every role's findings, by host and id."""
    return {
        (found.host, found.id): found for role in checks.ROLES for found in checks.run_checks(cluster, role)
    }


def recorded_inventory(folder, hosts, groups=None, **settings):
    """Save the machines as recordings, and return the path of the inventory that replays them."""
    folder.mkdir(parents=True, exist_ok=True)
    own = {}
    for number, (name, made) in enumerate(hosts.items(), start=1):
        (folder / f"{name}.json").write_text(made.recording.dumps())
        own[name] = {"ansible_host": address_of(number), "k3prov_recording": f"{name}.json"}
    return write_inventory(folder / "hosts.yml", own, groups, **settings)


def write_inventory(path, hosts, groups=None, **settings):
    """`hosts` has each host's variables. A group is a list of hosts, or a pair of that and its settings."""
    children = {}
    for name, group in (groups or {"vllm": list(hosts)}).items():
        members, own = group if isinstance(group, tuple) else (group, {})
        children[name] = {"hosts": dict.fromkeys(members), "vars": prefixed(own)}
    document = {"all": {"hosts": hosts, "vars": prefixed(settings), "children": children}}
    path.write_text(yaml.safe_dump(json.loads(json.dumps(document, default=str)), sort_keys=False))
    return path


def run(*argv, expect=0, cwd=ROOT, env=None, stdin="", timeout=600):
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"} | (env or {})
    result = subprocess.run(
        list(map(str, argv)),
        cwd=cwd,
        env=environment,
        input=stdin,
        timeout=timeout,
        capture_output=True,
        text=True,
    )
    assert expect in (None, result.returncode), f"exit {result.returncode}\n{result.stdout}\n{result.stderr}"
    return result


def k3prov(*arguments, **options):
    result = run(BIN / "k3prov", *arguments, **options)
    assert "Traceback" not in result.stderr, result.stderr
    return result


def k3prov_json(*arguments, **options):
    document = json.loads(k3prov(*arguments, "--json", **options).stdout)
    assert document["format"] == 1
    return document


def playbook(name, inventory, *arguments, **options):
    return run(
        BIN / "ansible-playbook", "-i", inventory, ROOT / "playbooks" / f"{name}.yml", *arguments, **options
    )


def molecule(scenario, folder):
    environment = {"MOLECULE_EPHEMERAL_DIRECTORY": str(folder), "NO_COLOR": "1", "COLUMNS": "200"}
    result = run(BIN / "molecule", "test", "-s", scenario, env=environment, timeout=1200)
    return (result.stdout + result.stderr).replace(" ➜ ", " ")
