"""Whether a launch meets a row's conditions. known.yaml explains how they are written."""

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from k3prov.plan import configs, images
from k3prov.plan.fit.blocks import blocks_of
from k3prov.plan.fit.estimate import SHORTEST_CONTEXT, estimate
from k3prov.plan.fit.options import context_limit, options_of
from k3prov.plan.launch import Launch
from k3prov.recipes.flags import canonical

_COMPARISON = re.compile(r"([<>])([0-9.]+)")


class Condition(NamedTuple):
    subject: str  # one of FACTS, a flag, a key in a flag's JSON, or a variable
    patterns: tuple[str, ...]  # of which one must match

    def holds(self, launch: Launch) -> bool:
        return _matches_any(self.patterns, values_of(launch, self.subject))


def all_hold(conditions: Iterable[Condition], launch: Launch) -> bool:
    return all(condition.holds(launch) for condition in conditions)


def attention_backend(launch: Launch) -> str:
    named = launch.value("--attention-backend") or configs.read(launch, "--attention-config").get("backend")
    return str(named or "").upper()


def _attention_backends(launch: Launch) -> tuple[object, ...]:
    return (
        attention_backend(launch),
        configs.read(launch, "--attention-config").get("mla_prefill_backend"),
        launch.speculative_config.get("attention_backend"),
    )


def _draft(launch: Launch) -> str:
    """The method of speculative decoding and its model, as far as the flags name them."""
    config = launch.speculative_config
    named = (config.get(key) or launch.value(f"--spec-{key}") for key in ("method", "model"))
    return " ".join(str(name) for name in named if name)


def _connectors(launch: Launch) -> tuple[object, ...]:
    """A MultiConnector holds others."""
    config = configs.read(launch, "--kv-transfer-config")
    inner = configs.lookup(config, "kv_connector_extra_config.connectors")
    entries = [config, *(inner if isinstance(inner, list) else ())]
    return tuple(entry.get("kv_connector") for entry in entries if isinstance(entry, dict))


def _gpu(launch: Launch) -> tuple[object, ...]:
    hardware = launch.ctx.hardware
    return hardware.name, hardware.gfx, hardware.generation, hardware.brand


def _block_over_batch(launch: Launch) -> int | None:
    """The tokens of a cache block, if a batch holds fewer."""
    options = options_of(launch)
    if options is None:
        return None
    tokens = blocks_of(options).tokens // options.parallel.dcp
    return tokens if tokens > options.batch else None


def _fits_with_prefixes(launch: Launch) -> bool | None:
    options = options_of(launch)
    if options is None:
        return None
    return estimate(options._replace(prefix_caching=True)).longest >= (options.context or SHORTEST_CONTEXT)


# Each gives a value, or several names for one.
FACTS: dict[str, Callable[[Launch], object]] = {
    "model": lambda launch: launch.ctx.family,
    "weights": lambda launch: launch.ctx.precision,
    "weights_path": lambda launch: launch.settings.model_path or launch.ctx.variant.checkpoint,
    "gpu": _gpu,
    "image": lambda launch: launch.ctx.image,
    "build": lambda launch: images.kind_of(launch.ctx.build),
    "pool": lambda launch: launch.placement.pool,
    "link": lambda launch: launch.placement.link,
    "fabric": lambda launch: launch.placement.node.fabric if launch.placement.link == "rdma" else None,
    "layout": lambda launch: str(launch.parallel),
    "serves_http": lambda launch: launch.serves_http,
    "tp": lambda launch: launch.parallel.tp,
    "pp": lambda launch: launch.parallel.pp,
    "dcp": lambda launch: launch.parallel.dcp,
    "dep": lambda launch: launch.parallel.ep and launch.parallel.dp > 1,
    "tp_spans_hosts": lambda launch: launch.parallel.tp > launch.ctx.hardware.gpus,
    "context": context_limit,
    "cache_type": lambda launch: launch.value("--kv-cache-dtype") or "auto",
    "attention": attention_backend,
    "any_attention": _attention_backends,
    "draft": _draft,
    "connector": _connectors,
    "block_over_batch": _block_over_batch,
    "fits_with_prefixes": _fits_with_prefixes,
    "verbatim": lambda launch: launch.settings.verbatim,
    "user_sets": lambda launch: tuple(sorted(launch.user_keys)),
}
# No site rule changes these, and the hosts of a pool have them in common.
FIXED_FACTS = ("model", "weights", "gpu", "pool", "link", "layout", "tp", "pp", "dep", "tp_spans_hosts")


def is_subject(name: str) -> bool:
    return name in FACTS or name.isupper() or (name.startswith("--") and canonical(name) == name)


def values_of(launch: Launch, subject: str) -> tuple[str, ...]:
    """Empty where the subject is not set."""
    if subject in FACTS:
        value = FACTS[subject](launch)
    else:
        value = _flag(launch, subject) if subject.startswith("-") else launch.env.get(subject)
    if isinstance(value, tuple):
        return tuple(str(item) for item in value if item not in (None, ""))
    return () if value in (None, "") else (str(value),)


def _flag(launch: Launch, name: str) -> object:
    key, _, path = name.partition(".")
    if key not in launch.base_keys:
        return None
    if path:
        return configs.lookup(configs.read(launch, key), path)
    item = launch.find(key)
    return True if item is None else item.values[0] if item.values else not item.negated


@cache
def _matches_any(patterns: tuple[str, ...], values: tuple[str, ...]) -> bool:
    return any(_matches(pattern, values) for pattern in patterns)


def _matches(pattern: str, values: tuple[str, ...]) -> bool:
    if pattern in ("set", "unset"):
        return bool(values) == (pattern == "set")
    if pattern in ("on", "off"):
        return any(configs.is_true(value) == (pattern == "on") for value in values)
    if pattern.startswith("not "):
        return bool(values) and not any(_matches(other, values) for other in pattern.split()[1:])
    if bound := _COMPARISON.fullmatch(pattern):
        numbers = (float(value) for value in values if re.fullmatch(r"[0-9]*\.?[0-9]+|[0-9]+\.", value))
        return any(n > float(bound[2]) if bound[1] == ">" else n < float(bound[2]) for n in numbers)
    return any(fnmatchcase(value.lower(), pattern.lower()) for value in values)
