"""Finds the root cause of a failure in the journals of all hosts."""

from collections.abc import Mapping
from typing import Any

from ..plugin_utils.action import Action, Result

# isort: split
from k3prov.common.codec import decode
from k3prov.common.text import count
from k3prov.facts.observe import Observation
from k3prov.ops.deploy.current import out_of_service
from k3prov.ops.diagnose.hosts import diagnose_hosts
from k3prov.plan.maintenance import stored_maintenance
from k3prov.plan.spares import with_planned_spares
from k3prov.report.diagnosis import diagnosis_report
from k3prov.report.findings import RECORDED


class ActionModule(Action):
    def work(self, arguments: Mapping[str, Any]) -> Result:
        hostvars = self.vars["hostvars"]
        journals = {host: decode(hostvars[host]["_diagnose_journals"]["found"]) for host in self.probed}
        spares = with_planned_spares(self.inventory, self.probed).groups.get("spare", ())
        deployed = {
            host: found.deployed for host, found in self.probed.items() if isinstance(found, Observation)
        }
        drained = out_of_service(deployed, stored_maintenance(self.inventory, deployed))
        diagnosis = diagnose_hosts(self.probed, journals, spares, drained)
        if self.inventory.settings.interconnect == "tcp":
            diagnosis.causes = [m for m in diagnosis.causes if m.is_failure or m.signature.kind != "slow"]
        if self.inventory.recorded:
            diagnosis.remarks.append(RECORDED)
        return self.send_report(diagnosis_report(diagnosis, f"the logs of {count(len(journals), 'host')}"))
