"""Says whether the staging roles can and need to run, and reports what each host has."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from ..plugin_utils.action import Action, Result
from ..plugin_utils.compile_cache import cache_results

# isort: split
from k3prov.checks import reachability
from k3prov.common.codec import decode
from k3prov.ops.stage import blocking_findings, compile_cache, image, weights
from k3prov.ops.stage.overlap import can_overlap
from k3prov.ops.stage.weights.coordinator import WeightsOutcome
from k3prov.report.compile_cache import with_compile_caches
from k3prov.report.stage import blocked_report, stage_report


class ActionModule(Action):
    ARGUMENTS: ClassVar[dict[str, Any]] = {
        "step": {"required": True, "choices": ["check", "pending", "report"]},
        "outcome": {},
        "changed": {"type": "bool", "default": False},
    }

    def work(self, arguments: Mapping[str, Any]) -> Result:
        cluster = self.cluster
        if arguments["step"] == "report":
            outcome = decode(arguments["outcome"]) if arguments["outcome"] else WeightsOutcome()
            outcome = replace(outcome, changed=outcome.changed or arguments["changed"])
            report = stage_report(cluster, outcome, not self.changes_hosts)
            return self.send_report(with_compile_caches(report, cache_results(self.vars)))
        if arguments["step"] == "check":
            # The hosts that answer are staged, and the report names the others.
            if findings := blocking_findings(cluster) if cluster.facts else list(reachability(cluster)):
                return self.send_report(blocked_report(findings))
            cluster.planned()
        pending = {"image": image.pending(cluster), "weights": weights.pending(cluster)}
        return pending | {
            "together": self.changes_hosts and all(pending.values()) and can_overlap(cluster),
            "caches": self.changes_hosts and compile_cache.pending(cluster),
        }
