"""Validates the inventory's plan settings before any host is read."""

from k3prov.common import templates
from k3prov.common.addresses import ip_of
from k3prov.common.errors import InputError, unknown
from k3prov.common.hardware import HARDWARE
from k3prov.inventory.model import Inventory
from k3prov.inventory.settings import Settings
from k3prov.plan import engines, images, strategies
from k3prov.plan.configs import parse_value
from k3prov.plan.gateway import tls
from k3prov.plan.numbers import check_numbers
from k3prov.plan.router import user_flags
from k3prov.recipes import Recipe, load_recipe, offers
from k3prov.recipes.flags import Flag, parse_flags
from k3prov.recipes.model import Strategy, Variant
from k3prov.recipes.offers import AUTO

_SET_ELSEWHERE = {
    "--api-key": "would show the key to every user of the host. Set k3prov_api_key",
    "--hf-token": "would show the token to every user of the host. Set k3prov_hf_token",
    "--model": "cannot change the checkpoint. Set k3prov_variant, k3prov_recipe or k3prov_model_path",
}
_JSON_FLAGS = ("--attention-config", "--kv-transfer-config", "--speculative-config", "--compilation-config")


def validate(inventory: Inventory) -> None:
    validate_choices(inventory)
    recipe = load_recipe(inventory.settings.recipe)
    for pool in inventory.pools:
        _check_layout(inventory, recipe, pool)


def validate_choices(inventory: Inventory) -> None:
    """Validate everything except the layout."""
    settings = inventory.settings
    recipe = load_recipe(settings.recipe)
    variant = recipe.variant(settings.variant)
    _check_accelerator(recipe, variant)
    _check_images(recipe, variant, settings)
    _check_features(recipe, settings.features or ())
    _check_arguments(settings.router_args, "k3prov_router_args")
    tls.load(settings)
    _check_virtual_address(inventory)
    for name, setting in templates.SETTINGS.items():
        templates.validate(name, getattr(settings, setting))
    seen = set()
    for host in inventory.hosts.values():
        if host.settings.extra_args not in seen:
            seen.add(host.settings.extra_args)
            _check_arguments(host.settings.extra_args, f"k3prov_extra_args of {host.name}")
    for pool in inventory.pools:
        strategies.check_name(recipe, inventory.pool_settings(pool).strategy)
    if settings.kv_offload and "vllm" not in inventory.pools:
        raise InputError(
            "k3prov_kv_offload: prefill and decode use the KV connector for their own transfer. Unset it."
        )
    if settings.kv_offload and settings.kv_offload not in recipe.catalog.offloads:
        raise unknown("k3prov_kv_offload", settings.kv_offload, recipe.catalog.offloads)


def _check_virtual_address(inventory: Inventory) -> None:
    address = inventory.settings.virtual_address
    if not (ip := ip_of(address)):
        return
    if ip.is_loopback or ip.is_multicast or ip.is_unspecified or ip.is_link_local:
        raise InputError(f"k3prov_virtual_address: clients cannot connect to {address}.")
    if "router" not in inventory.groups:
        raise InputError(
            "k3prov_virtual_address moves between the hosts of the group router. Add that group."
        )
    for host in inventory.hosts.values():
        if ip in (ip_of(host.ssh_host), ip_of(host.settings.address)):
            raise InputError(f"k3prov_virtual_address is {host.name}'s own address. Choose a free one.")
    if user_flags(inventory.settings).bound:
        raise InputError("k3prov_virtual_address needs all addresses. Remove --host from k3prov_router_args.")


def _check_accelerator(recipe: Recipe, variant: Variant) -> None:
    gpus = [hardware for hardware in HARDWARE.values() if hardware.brand != "cpu"]
    ruled_out = all(
        offers.unsupported_reason(recipe, variant, offers.profile_of(recipe, gpu)) for gpu in gpus
    )
    brands = {*recipe.images, *variant.images}
    for_cpu = "cpu" in variant.only_hardware or recipe.hardware_status.get("cpu") == "verified"
    verified = [name for name, status in recipe.hardware_status.items() if status == "verified"]
    foreign_image = brands == {"tpu"} and not set(verified) & set(HARDWARE)
    if (ruled_out and not for_cpu) or foreign_image:
        unnamed = "TPUs" if foreign_image else "other hardware"
        target = ", ".join(variant.only_hardware or verified) or unnamed
        raise InputError(
            f"{recipe.name}: variant {variant.name} is for {target}, and k3prov plans only for "
            f"{', '.join(HARDWARE)}. Choose another k3prov_variant or k3prov_recipe."
        )


def _check_images(recipe: Recipe, variant: Variant, settings: Settings) -> None:
    if settings.image:
        images.refuse_typo(settings.image, "k3prov_image")
        return
    for image in (*recipe.images.values(), *variant.images.values()):
        images.refuse_typo(image, f"{recipe.name}: docker_image")


def _check_features(recipe: Recipe, choices: tuple[str, ...]) -> None:
    for choice in choices:
        name, _, mode = choice.partition(":")
        if not recipe.features:
            raise InputError(f"k3prov_features: {recipe.name} has no features, so {name!r} is not known.")
        if name not in recipe.features:
            raise unknown("k3prov_features", name, recipe.features)
        modes = recipe.features[name].modes
        if mode and mode not in modes:
            raise unknown("k3prov_features", choice, [name, *(f"{name}:{other}" for other in modes)])


def _check_arguments(words: tuple[str, ...], where: str) -> None:
    try:
        flags = parse_flags(words)
    except ValueError as error:
        raise InputError(f"{where} {error}.") from None
    check_numbers(flags, where)
    for item in flags:
        problem = _SET_ELSEWHERE.get(item.key) or _malformed(item)
        if problem:
            raise InputError(f"{where}: {item.name} {problem}.")


def _malformed(item: Flag) -> str | None:
    if ("." in item.key or item.key in _JSON_FLAGS) and len(item.values) != 1:
        return "takes one value. Put quotes around a value that has spaces"
    if item.key in _JSON_FLAGS and parse_value(item) is None:
        return f"must be a JSON object, with its double quotes kept, not {item.values[0][:80]!r}"
    if item.key == "--served-model-name" and not any(item.values):
        return "needs a name"
    return None


def _check_layout(inventory: Inventory, recipe: Recipe, pool: str) -> None:
    settings = inventory.pool_settings(pool)
    engines.check_assignment(inventory, pool)
    if settings.strategy != AUTO:
        size = len(inventory.groups[pool]) // (engines.fixed_replicas(inventory, pool) or 1)
        _check_offload(recipe, settings, strategies.resolve(recipe, pool, settings.strategy, size)[0])


def _check_offload(recipe: Recipe, settings: Settings, strategy: Strategy) -> None:
    allowed = recipe.catalog.offloads[settings.kv_offload].strategies if settings.kv_offload else ()
    if allowed and strategy.name not in allowed:
        raise InputError(
            f"k3prov_kv_offload: {settings.kv_offload} works only with {', '.join(allowed)}, and the plan is "
            f"{strategy.name}. Choose another kind of offload, or one host an engine."
        )
