"""The ids of the planner's findings, and how a check states one."""

from collections.abc import Iterator

from k3prov.findings import Finding

Findings = Iterator[Finding]

FINDING_IDS = frozenset(
    f"plan.{name}"
    for name in (
        *("fit", "hardware", "strategy", "minimum", "feature", "offload", "placeholder"),
        *("parallel", "interconnect", "setting", "uniform", "ports", "router", "api_key", "groups"),
        *("tp_size", "pp_image", "dspark_pp", "offload_pp", "fp8_kv", "backend", "certificate"),
    )
)


def fail(name: str, found: str, need: str, fix: str) -> Finding:
    return Finding(None, name, "fail", found, need, fix)


def warn(name: str, found: str, need: str, fix: str) -> Finding:
    return Finding(None, name, "warn", found, need, fix)
