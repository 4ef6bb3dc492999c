"""Stages the images and the weights on the hosts.

Staging does no I/O. It is a generator that yields a HostCall, and an action plugin sends back the answer.
"""

from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from k3prov import checks
from k3prov.common.findings import Finding
from k3prov.plan.cluster import Cluster

_REQUIRED = (
    *("host.root", "host.systemd", "runtime.engine", "weights.mount", "weights.path", "disk.space"),
    "deployment.owner",  # new pins would change that deployment's next launch
)


@dataclass(frozen=True)
class HostCall:
    host: str
    request: Any  # a module's request, answered with its reply; or a Manifest, answered with a Recording
    message: str  # the progress line that is shown meanwhile
    registry: str | None = None  # the one that the request contacts, which may need a login


_Result = TypeVar("_Result")
Calls = Generator[HostCall, Any, _Result]


def blocking_findings(cluster: Cluster) -> list[Finding]:
    """The failed checks that prevent staging. A driver or a fabric that is not ready yet does not."""
    findings = [f for role in ("host", "container_runtime") for f in checks.run_checks(cluster, role)]
    if not cluster.inventory.recorded:
        # For a check, a user other than root is only a warning.
        findings = [
            replace(f, status="fail") if f.id == "host.root" and f.status != "pass" else f for f in findings
        ]
    return [finding for finding in findings if finding.id in _REQUIRED and finding.blocks]
