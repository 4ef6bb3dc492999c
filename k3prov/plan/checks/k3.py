"""Single checks for Kimi K3, by their released names. Each reports its rows of the known issues."""

from collections.abc import Callable

from k3prov.plan.checks.base import Findings
from k3prov.plan.checks.memory import states as states
from k3prov.plan.issues.findings import launch_issues
from k3prov.plan.issues.rows import issues
from k3prov.plan.launch import Launch

TP_SIZES = (1, 2, 4, 8, 16, 32)


def _check(*prefixes: str) -> Callable[[Launch], Findings]:
    return lambda launch: launch_issues(launch, *(name for name in issues() if name.startswith(prefixes)))


tp_size = _check("tp-size")
pipeline = _check("pp-")
fp8_cache = _check("fp8-")
nvfp4 = _check("nvfp4")
attention_backends = _check("tokenspeed-", "flashinfer-mla-")
expert_backends = _check("mega-moe", "all2all-", "tail-fusion")
lmcache = _check("lmcache-")
