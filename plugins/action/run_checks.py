"""Runs one role's checks on the probed hosts, or those of all roles for the role preflight."""

import os
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from ansible.utils.display import Display

from ..plugin_utils.action import Action, Result

# isort: split
from k3prov.checks import ROLES, reachability, run_checks
from k3prov.common.codec import decode, encode
from k3prov.common.errors import InputError
from k3prov.common.findings import Finding
from k3prov.facts.cluster_record import DrainMark
from k3prov.ops.deploy.lock import holder_for_process
from k3prov.ops.deploy.maintenance import resume_request
from k3prov.ops.deploy.spares import use_spares
from k3prov.plan.cluster import Cluster, build_cluster
from k3prov.report import REPORT_FILE_VARIABLE
from k3prov.report.findings import check_report


class ActionModule(Action):
    ARGUMENTS: ClassVar[dict[str, Any]] = {
        "role": {"choices": list(ROLES)},
        "defer": {"type": "bool", "default": False},
    }

    def work(self, arguments: Mapping[str, Any]) -> Result:
        if "_probe_host" not in self.vars:
            raise InputError("The hosts were not read. Run without --skip-tags always or --start-at-task.")
        if arguments["role"] is None:
            cluster = self._cluster_to_check()
            encoded = {role: encode(run_checks(cluster, role)) for role in ROLES}
            return {"encoded": encoded, "maintenance": cluster.request.for_apply and encode(cluster.request)}
        findings = self.findings_of(arguments["role"])
        if self.vars.get("_preflight_running"):
            return self._summarise(findings)
        result: Result = {}
        if not arguments["defer"]:
            findings += [finding for finding in reachability(self.cluster) if finding.blocks]
            result = self.send_report(check_report(self.cluster, findings))
        return result | {"findings": list(map(vars, findings))}

    def _cluster_to_check(self) -> Cluster:
        """`resume` and `--use-spares` change which hosts are in service, and so the plan."""
        replan = partial(build_cluster, self.inventory, self.probed)
        cluster = replan()
        if not (self.vars.get("_vllm_applies") and cluster.plan):
            return cluster
        if self.vars.get("_vllm_resume"):
            cluster = replan(resume_request(cluster))
        elif self.inventory.options.use_spares:
            mark = DrainMark(holder_for_process(os.getppid()).who, time.time())
            cluster = replan(use_spares(cluster, replan, mark))
        return replace(cluster, request=replace(cluster.request, for_apply=True))

    def findings_of(self, role: str) -> list[Finding]:
        """preflight runs all checks in one task, since each task would decode the facts and plan again."""
        if self.vars.get("_preflight_running"):
            return list(decode(self.vars["_preflight_checks"]["encoded"][role]))
        return run_checks(self.cluster, role)

    def _summarise(self, findings: list[Finding]) -> Result:
        """Never fails, so that the other roles still run and one report has every failure."""
        tally = Counter(finding.status for finding in findings)
        summary = ", ".join(f"{total} {status}" for status, total in tally.items()) or "No check applies."
        if not os.environ.get(REPORT_FILE_VARIABLE):
            Display().display(summary)
        return {"msg": summary, "findings": [vars(f) for f in findings if f.status != "pass"]}
