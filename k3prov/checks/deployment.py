"""Checks of what k3prov has stored on a host."""

from k3prov.checks.base import HostContext, Verdict, check, failed, passed, warned
from k3prov.common.text import listed
from k3prov.facts import require
from k3prov.facts.cluster_record import other_owner, stored_record
from k3prov.facts.deployed import Deployed


def _is_deployed(host: HostContext) -> bool:
    deployed = host.facts.deployed
    return isinstance(deployed, Deployed) and bool(deployed.units)


@check("deployment.owner", need="no deployment of another name", applies=_is_deployed, read_fix="")
def owner(host: HostContext) -> Verdict:
    deployed, inventory = require(host.facts.deployed), host.cluster.inventory
    if other := other_owner(inventory, deployed):
        ours = inventory.settings.name
        return failed(
            f"the deployment {other}",
            f"If this inventory is {other}, set k3prov_name: {other}. Otherwise run `k3prov down` with that "
            "one's inventory, or take the host out of this one. To rename it, waive this check once.",
            f"the deployment {ours}" if ours else "a deployment without a name, as k3prov_name is not set",
        )
    record = stored_record(deployed)
    return passed(f"the deployment {record.name}" if record and record.name else "no name")


@check("deployment.files", need="k3prov's state files whole", applies=_is_deployed, read_fix="")
def files(host: HostContext) -> Verdict:
    if damaged := require(host.facts.deployed).damaged:
        return warned(f"damage in {listed(damaged)}", "Run `k3prov apply`. It restarts nothing for that.")
    return passed("no damage")


CHECKS = (owner, files)
