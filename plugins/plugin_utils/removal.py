"""The steps that the actions `prune` and `purge` share: read each host, select, remove, and report."""

import json
import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from .action import Result
from .rollout import RolloutAction

# isort: split
from k3prov.common.codec import decode, encode
from k3prov.common.text import count
from k3prov.facts.recording import Unavailable
from k3prov.ops.deploy.lock import LockHolder, holder_for_process
from k3prov.ops.prune.holdings import Holdings, host_request, parse_holdings
from k3prov.ops.prune.selection import Selection
from k3prov.report import Report
from k3prov.report.prune import Errors

_NOT_READ = Unavailable("it has left the play")


class RemovalAction(RolloutAction):
    def select(self) -> Selection:
        raise NotImplementedError

    def report_of(self, selection: Selection, errors: Errors, needs_yes: bool = False) -> Report:
        raise NotImplementedError

    @property
    def has_consent(self) -> bool:
        return True

    def work(self, arguments: Mapping[str, Any]) -> Result:
        host = str(self._task.delegate_to or self.vars["inventory_hostname"])
        if arguments["step"] == "read":
            return {"held": encode(self._read(host))}
        if arguments["step"] == "select":
            return self._select()
        if arguments["step"] == "remove":
            keys = self.vars["_prune_selection"]["items_by_host"].get(host, [])
            errors = self.remove(host, keys, decode(self.vars["_prune_held"]["held"])) if keys else {}
            return {"errors": errors, "changed": len(errors) < len(keys)}
        selection: Selection = decode(self.vars["_prune_selection"]["selection"])
        errors_by_host = {
            name: self._registered(name, "_prune_removal").get(
                "errors", dict.fromkeys(keys, _NOT_READ.reason)
            )
            for name, keys in selection.keys.items()
        }
        return self.send_report(self.report_of(selection, errors_by_host))

    @cached_property
    def this_run(self) -> LockHolder:
        return holder_for_process(os.getppid())

    @property
    def holdings(self) -> dict[str, Holdings | Unavailable]:
        """Of every host of the inventory."""
        results = {name: self._registered(name, "_prune_held") for name in self.vars["ansible_play_hosts"]}
        results |= {each["item"]: each for each in self.vars.get("_prune_excluded", {}).get("results", ())}
        return {
            name: decode(results[name]["held"]) if "held" in results.get(name, {}) else _NOT_READ
            for name in self.inventory.hosts
        }

    def remove(self, host: str, keys: list[str], held: Holdings) -> dict[str, str]:
        """Returns why not, for each item that is still there."""
        answer = self._ask(host, "remove", items=list(keys), expect_digest=held.digest)
        return dict.fromkeys(keys, answer["error"].rstrip(".")) if "error" in answer else answer["errors"]

    def _registered(self, host: str, name: str) -> Mapping[str, Any]:
        result: Mapping[str, Any] = self.vars["hostvars"][host].get(name, {})
        return result

    def _ask(self, host: str, operation: str, **more: Any) -> dict[str, Any]:
        result = self.call(host, "host_prune", **host_request(self.host(host), operation, **more))
        return result if "error" in result else dict(json.loads(result["answer"]))

    def _read(self, host: str) -> Holdings | Unavailable:
        if self.host(host).settings.recording:
            return Unavailable("it is recorded")
        return parse_holdings(self._ask(host, "read"))

    def _select(self) -> Result:
        is_recorded = all(host.settings.recording for host in self.inventory.hosts.values())
        selection = Selection({}) if is_recorded else self.select()
        keys = selection.keys
        if not (keys and self.changes_hosts and self.has_consent):
            errors: Errors = {} if self.changes_hosts and not keys else None
            report = self.report_of(selection, errors, needs_yes=bool(keys) and self.changes_hosts)
            return self.send_report(report) | {"idle": True, "changed": bool(keys) and self._task.check_mode}
        message = f"{count(sum(map(len, keys.values())), 'item')} to remove"
        return {"idle": False, "items_by_host": keys, "selection": encode(selection), "msg": message}
