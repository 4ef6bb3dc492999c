"""The ids of the plan's findings, and helpers to create them."""

from collections.abc import Iterator

from k3prov.common.findings import Finding
from k3prov.plan.launch import Launch

Findings = Iterator[Finding]

FINDING_IDS = frozenset(
    f"plan.{name}"
    for name in (
        *("fit", "hardware", "strategy", "minimum", "feature", "offload", "placeholder"),
        *("parallel", "interconnect", "setting", "uniform", "ports", "router", "api_key", "groups"),
        *("tp_size", "pp_image", "dspark_pp", "offload_pp", "fp8_kv", "backend", "certificate"),
        *("version", "unverified", "nixl_pp", "headroom", "aiter", "autotune", "frontend"),
        *("nccl", "traffic_class", "prefix_cache", "gateway"),
    )
)


def fail(name: str, found: str, need: str, fix: str) -> Finding:
    return Finding(None, name, "fail", found, need, fix)


def warn(name: str, found: str, need: str, fix: str) -> Finding:
    return Finding(None, name, "warn", found, need, fix)


def removal_fix(launch: Launch, key: str) -> str:
    """How to remove a flag or variable, depending on who set it."""
    if key in launch.user_keys or any(name.startswith(key + ".") for name in launch.user_keys):
        return f"Remove {key} from k3prov_extra_{'args' if key.startswith('-') else 'env'}."
    if launch.settings.verbatim:
        return "Unset k3prov_verbatim, so that the site rules apply."
    return f"Override {key} in k3prov_extra_{'args' if key.startswith('-') else 'env'}."
