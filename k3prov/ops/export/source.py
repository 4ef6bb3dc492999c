"""The cluster that `export` plans for, which it learns of without connecting to a host."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from k3prov.checks import validate_input
from k3prov.common.errors import InputError
from k3prov.facts import read_facts
from k3prov.facts.recording import load_recording
from k3prov.inventory.model import GROUPS, Inventory
from k3prov.inventory.read import Variables, read_inventory
from k3prov.inventory.secrets import API_KEY
from k3prov.inventory.settings import PREFIX
from k3prov.plan.cluster import Cluster, build_cluster
from k3prov.plan.gateway import has_shared_key
from k3prov.recipes import load_recipe

LOCALHOST = "localhost"


def export_inventory(
    groups: Mapping[str, Sequence[str]], variables_of: Callable[[str], Variables], source: str
) -> Inventory:
    """Without hosts, k3prov_nodes makes some up, which all have the variables of localhost."""
    if any(map(groups.get, GROUPS)):
        inventory = read_inventory(groups, variables_of, source)
        if inventory.options.nodes:
            raise InputError("--nodes (k3prov_nodes) stands in for an inventory. Give only one of them.")
        return inventory
    variables = {name: value for name, value in variables_of(LOCALHOST).items() if name != "ansible_host"}
    if not variables.get(f"{PREFIX}nodes"):
        return read_inventory(groups, variables_of, source)
    nodes = read_inventory({"vllm": ["node-1"]}, lambda _: variables, "--nodes").options.nodes or 1
    names = [f"node-{number}" for number in range(1, nodes + 1)]
    return read_inventory({"vllm": names}, lambda _: variables, "--nodes")


def export_cluster(inventory: Inventory) -> Cluster:
    """A host with a recording is planned as `plan` would, and any other as `plan --offline` would."""
    options, settings = inventory.options, inventory.settings
    if not (options.to and options.out):
        raise InputError("export needs k3prov_to, which is slurm or kubernetes, and the folder k3prov_out.")
    validate_input(inventory)
    model = load_recipe(settings.recipe).checkpoint(settings.variant)
    facts = {
        name: read_facts(load_recording(host.settings.recording), model, host.settings.model_path)
        for name, host in inventory.hosts.items()
        if host.settings.recording and not options.offline
    }
    return build_cluster(_with_key_named(inventory), facts)


def _with_key_named(inventory: Inventory) -> Inventory:
    """`record` leaves the key out of its inventory, and the files must ask for one all the same."""
    if not has_shared_key(inventory):
        return inventory
    hosts = {
        name: replace(host, secrets=tuple(sorted({*host.secrets, API_KEY})))
        for name, host in inventory.hosts.items()
    }
    return replace(inventory, hosts=hosts)
