"""Builds a validated Inventory from Ansible's groups and variables."""

import ipaddress
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar

from k3prov.common.errors import InputError, nearest
from k3prov.inventory import addresses, api_keys, secrets, values
from k3prov.inventory.model import GROUPS, POOLS, Host, Inventory, as_deployment_name
from k3prov.inventory.settings import PREFIX, Options, SecretVariables, Settings
from k3prov.inventory.sources import inspect_source
from k3prov.recipes import BUILT_IN, Recipe, load_recipe
from k3prov.recipes.offers import strategy_names

# The variables that k3prov reads besides its own.
ANSIBLE_VARIABLES = (
    "ansible_connection",
    "ansible_host",
    "ansible_port",
    "ansible_ssh_host",
    "ansible_user",
    "inventory_dir",
    "inventory_file",
)
VARIABLES = tuple(
    PREFIX + field.name for kind in (Settings, Options, SecretVariables) for field in fields(kind)
)

MAX_HOSTS = 10_000
_EXAMPLE_NETWORK = ipaddress.ip_network("192.0.2.0/24")
_NEAR_PREFIX = re.compile(r"^\s*(k3[_-]?[prov]{3,5}|k[0-9]?prov|3kprov)[_.-]", re.IGNORECASE)
_USUAL_FILE_NAMES = ("hosts", "inventory", "inventories", "main")
_Values = TypeVar("_Values", Settings, Options)
Variables = Mapping[str, Any]


def read_inventory(
    groups: Mapping[str, Sequence[str]], variables_of: Callable[[str], Variables], source: str
) -> Inventory:
    members = _read_groups(groups, source)
    variables = {name: variables_of(name) for hosts in members.values() for name in hosts}
    _inspect_files(groups, {host_vars.get("inventory_file") for host_vars in variables.values()})
    hosts = {name: _read_host(name, host_vars) for name, host_vars in variables.items()}
    first = next(iter(variables))
    near_misses = {
        name: intended
        for name, group_hosts in groups.items()
        if group_hosts
        and name not in GROUPS
        and (intended := nearest(name, GROUPS, cutoff=0.8))
        and intended not in members
    }
    inventory = Inventory(hosts, members, _read_values(Options, first, variables[first]), near_misses)
    inventory = replace(inventory, name=inventory.settings.name or _inventory_name(variables[first]))
    _require_agreement(inventory)
    addresses.require_distinct(hosts.values())
    _require_one_api_key(inventory, variables)
    return inventory


def looks_like_k3prov_variable(name: str) -> bool:
    """If the prefix is misspelt, the rest must be a known name, so a site's own k3s_port is left alone."""
    near = _NEAR_PREFIX.match(name)
    return near is not None and (
        near[0].lower() == PREFIX or PREFIX + name[near.end() :].replace("-", "_").lower() in VARIABLES
    )


def require_known_names(host: str, variables: Variables) -> None:
    for variable in variables:
        if looks_like_k3prov_variable(variable) and variable not in VARIABLES:
            known = [name.removeprefix(PREFIX) for name in VARIABLES]
            intended = nearest(_NEAR_PREFIX.sub("", variable), known, cutoff=0)
            raise InputError(
                f"{variable} (on {host}) is not a k3prov variable. Did you mean {PREFIX}{intended}?"
            )


def is_recipe_path(recipe: str) -> bool:
    return "/" in recipe or recipe.endswith((".yaml", ".yml"))


def move_length_list(variables: Variables) -> dict[str, Any]:
    """Move a list in k3prov_max_model_len, the variable of `capacity --max-model-len`, to k3prov_lengths."""
    moved = dict(variables)
    lengths = moved.get("k3prov_max_model_len")
    if isinstance(lengths, list | tuple) or (
        isinstance(lengths, str) and re.search(r"[,\[]|\S\s+\S", lengths)
    ):
        del moved["k3prov_max_model_len"]
        if moved.get("k3prov_lengths") in (None, ""):
            moved["k3prov_lengths"] = lengths
    return moved


def refuse_example_address(host: Host, variables: Variables) -> None:
    """Reject the shipped inventories' addresses, which are reserved for documentation."""
    if host.settings.recording or variables.get("ansible_connection") == "local":
        return
    try:
        example = ipaddress.ip_address(host.ssh_host) in _EXAMPLE_NETWORK
    except ValueError:
        return
    if example:
        raise InputError(
            f"{host.name} has the example address {host.ssh_host}. Edit {variables.get('inventory_file')}, "
            "or a copy of its folder, and put in your hosts' addresses. `k3prov plan --offline` needs none."
        )


def _read_groups(groups: Mapping[str, Sequence[str]], source: str) -> dict[str, tuple[str, ...]]:
    members = {name: tuple(map(values.text, groups[name])) for name in GROUPS if groups.get(name)}
    grouped = {host for hosts in members.values() for host in hosts}
    if len(grouped) > MAX_HOSTS:
        raise InputError(
            f"{source} has {len(grouped):,} hosts in k3prov's groups, and the limit is {MAX_HOSTS:,}."
        )
    for name, hosts in groups.items():
        # A site's inventory may hold unrelated groups, such as its network's `routers`.
        intended = None if name in GROUPS or "vllm" in members else nearest(name, POOLS, cutoff=0.7)
        if intended and intended not in members and set(hosts) - grouped:
            raise InputError(f"{source}: group {name!r} is not one of k3prov's. Did you mean {intended}?")
    pools = [name for name in POOLS if name in members]
    if pools not in (["vllm"], ["prefill", "decode"]):
        problem = f"has hosts in {' and '.join(pools)}" if pools else "has no hosts to serve on"
        raise InputError(f"{source} {problem}. Put the hosts in group vllm, or in both prefill and decode.")
    group_of: dict[str, str] = {}
    for group in (*pools, "spare"):
        for host in members.get(group, ()):
            if group_of.setdefault(host, group) != group:
                raise InputError(f"{source}: {host} is in both {group_of[host]} and {group}. Choose one.")
    if both := set(members.get("router", ())) & set(members.get("spare", ())):
        raise InputError(f"{source}: {min(both)} is in both router and spare, and a spare runs nothing.")
    return members


def _inspect_files(groups: Mapping[str, Sequence[str]], files: set[str | None]) -> None:
    used = [name for name in (*GROUPS, "all") if groups.get(name)]
    for source in sorted(filter(None, files)):
        for name, file in inspect_source(Path(source)).items():
            if not groups.get(name) and name not in GROUPS and (intended := nearest(name, used, cutoff=0.8)):
                raise InputError(
                    f"{file} has variables for {name!r}, which has no hosts. Did you mean {intended}?"
                )


def _read_host(name: str, variables: Variables) -> Host:
    if "/" in name or name.startswith((".", " ")):
        raise InputError(f"The host name {name!r} cannot name a file. Choose a plainer one.")
    require_known_names(name, variables)
    settings = _read_values(Settings, name, variables)
    _refuse_secret_arguments(name, settings)
    folder = Path(variables.get("inventory_dir") or ".")
    secret_env = secrets.environment_of(secrets.secrets_of(variables))
    settings = replace(
        settings,
        recipe=_resolve_path(settings.recipe, folder) if is_recipe_path(settings.recipe) else settings.recipe,
        extra_env={key: text for key, text in settings.extra_env.items() if key not in secret_env},
    )
    port = str(variables.get("ansible_port") or "")
    return Host(
        name,
        ssh_host=addresses.ssh_host(name, variables),
        settings=with_canonical_names(settings),
        ssh_user=str(variables.get("ansible_user") or "") or None,
        ssh_port=int(port) if port.isdecimal() else None,
        secrets=tuple(sorted(secret_env)),
        key_owners=tuple(api_keys.read_api_keys(variables.get(api_keys.VARIABLE))),
    )


def with_canonical_names(settings: Settings) -> Settings:
    """Spell names as the recipe does. An unknown name stays as typed, and the planner rejects it."""
    settings = replace(settings, recipe=values.canonical_name(settings.recipe, BUILT_IN))
    if settings.strategy or settings.features or settings.variant != Settings.variant:
        # Commands that need no plan must work without the recipe's file.
        with suppress(InputError):
            return _with_recipe_names(load_recipe(settings.recipe), settings)
    return settings


def _with_recipe_names(recipe: Recipe, settings: Settings) -> Settings:
    modes = [f"{name}:{mode}" for name, feature in recipe.features.items() for mode in feature.modes]
    features = (
        values.canonical_name(choice, [*recipe.features, *modes]) for choice in settings.features or ()
    )
    return replace(
        settings,
        strategy=settings.strategy and values.canonical_name(settings.strategy, strategy_names(recipe)),
        variant=values.canonical_name(settings.variant, recipe.variants),
        features=settings.features and tuple(dict.fromkeys(features)),
    )


def _read_values(kind: type[_Values], host: str, variables: Variables) -> _Values:
    parsed = {}
    for field in fields(kind):
        value = variables.get(PREFIX + field.name)
        # An empty value means the default, but empty features means none, and an empty engine is an error.
        if value is None or (value == "" and field.name not in ("features", "only_engine", "only_hosts")):
            continue
        try:
            parsed[field.name] = field.metadata["read"](value)
        except ValueError as error:
            message = f"{PREFIX}{field.name} (on {host}) {error}"
            raise InputError(message if message.endswith("?") else f"{message}.") from None
        if field.metadata.get("on_controller") and parsed[field.name]:
            parsed[field.name] = _resolve_path(
                parsed[field.name], Path(variables.get("inventory_dir") or ".")
            )
    return kind(**parsed)


def _resolve_path(path: str, folder: Path) -> str:
    """Resolve from the inventory's folder, or from the current one if the file is only there, as after -e."""
    typed = Path(path).expanduser()
    located = typed if typed.exists() and not (folder / typed).exists() else folder / typed
    return str(located.resolve())


def _refuse_secret_arguments(host: str, settings: Settings) -> None:
    for name in ("extra_args", "router_args"):
        for argument in getattr(settings, name):
            flag = argument.partition("=")[0].replace("_", "-")
            if flag in secrets.FLAGS:
                raise InputError(
                    f"{PREFIX}{name} (on {host}) holds {flag}, which every user of the host could read in "
                    f"the process list. Set {secrets.FLAGS[flag]} instead."
                )
    for argument in settings.container_args:
        name, _, value = argument.removeprefix("--env=").removeprefix("-e").partition("=")
        if value and secrets.is_secret(name, value):
            raise InputError(
                f"{PREFIX}container_args (on {host}) holds the secret {name}, which every user of the host "
                f"could read in the process list. Put it in {PREFIX}extra_env instead."
            )


def _require_agreement(inventory: Inventory) -> None:
    for field in fields(Settings):
        scope = field.metadata["scope"]
        if scope == "host":
            continue
        # A host that only routes need not repeat a setting, but must not contradict it.
        routers = [
            name
            for name in inventory.groups.get("router", ())
            if getattr(inventory.hosts[name].settings, field.name) != field.default
        ]
        groups = inventory.pools if scope == "pool" else {"all": (*inventory.gpu_hosts, *routers)}
        for group, (first, *others) in groups.items():
            expected = getattr(inventory.hosts[first].settings, field.name)
            for name in others:
                value = getattr(inventory.hosts[name].settings, field.name)
                if value != expected:
                    raise InputError(
                        f"{PREFIX}{field.name} is {_display(expected)} on {first} but {_display(value)} "
                        f"on {name}. Set it once, for the group {group}."
                    )


def _display(value: object) -> str:
    return "not set" if value in (None, ()) else repr(value)


def _require_one_api_key(inventory: Inventory, variables: Mapping[str, Variables]) -> None:
    def keys(host: str) -> dict[str, object]:
        return {
            "k3prov_api_key": secrets.secrets_of(variables[host]).get(secrets.API_KEY),
            api_keys.VARIABLE: api_keys.read_api_keys(variables[host].get(api_keys.VARIABLE)),
        }

    first, *others = inventory.hosts
    expected = keys(first)
    for name in others:
        for variable, value in keys(name).items():
            if value != expected[variable]:
                raise InputError(f"{variable} differs between {first} and {name}. Set it once for all hosts.")


def _inventory_name(variables: Variables) -> str:
    """The last part of its path that is not a usual name, such as hosts."""
    parts = Path(str(variables.get("inventory_file") or "hosts")).with_suffix("").parts
    name = next((part for part in reversed(parts) if part not in _USUAL_FILE_NAMES), "")
    return as_deployment_name(name)
