"""One step of `prune`."""

from dataclasses import asdict
from typing import Any, ClassVar

from ..plugin_utils.removal import RemovalAction

# isort: split
from k3prov.facts.recording import Unavailable
from k3prov.ops.deploy.failure import host_refused
from k3prov.ops.deploy.lock import LEASE_S
from k3prov.ops.prune.holdings import Holdings
from k3prov.ops.prune.selection import Selection, select_unneeded
from k3prov.report import Report
from k3prov.report.prune import Errors, prune_report


class ActionModule(RemovalAction):
    ARGUMENTS: ClassVar[dict[str, Any]] = {
        "step": {"required": True, "choices": ["read", "select", "remove", "report"]}
    }

    @property
    def has_consent(self) -> bool:
        return self.inventory.options.yes

    def select(self) -> Selection:
        # A host that the probe missed is missing from the plan's facts.
        missed = {host: Unavailable(reason) for host, reason in self.cluster.unreachable.items()}
        return select_unneeded(self.cluster, self.holdings | missed, self.probed, self.this_run.token)

    def remove(self, host: str, keys: list[str], held: Holdings) -> dict[str, str]:
        """Under the host's lock, so that no rollout begins to use what is being removed."""
        lock = asdict(self.this_run)
        stale = [held.lock.token] if held.lock and held.lock.has_exited else []
        try:
            result = self.call(host, "services", lock=lock, lease=LEASE_S, stale_locks=stale)
            if "refused" in result:
                return dict.fromkeys(keys, host_refused(host, result["refused"]).headline.rstrip("."))
            # A disk too full for the lock is too full for a rollout, and is when prune is needed most.
            if "error" in result and not any(text in result["error"] for text in ("No space", "quota")):
                return dict.fromkeys(keys, result["error"])
            return super().remove(host, keys, held)
        finally:
            self.call(host, "services", lock=lock, unlock=True)

    def report_of(self, selection: Selection, errors: Errors, needs_yes: bool = False) -> Report:
        return prune_report(selection, errors, needs_yes, self.inventory.recorded and not selection.blockers)
