"""What k3prov's action plugins share: the values of earlier tasks, and the way to report."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from ansible.playbook.task import Task
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from . import package  # noqa: F401

# isort: split
from k3prov.common.codec import decode
from k3prov.common.errors import InputError
from k3prov.common.text import printable
from k3prov.facts.observe import Observation
from k3prov.facts.renames import with_current_names
from k3prov.inventory.model import Host, Inventory
from k3prov.inventory.secrets import secrets_of
from k3prov.inventory.variables import resolve
from k3prov.plan.cluster import Cluster, build_cluster
from k3prov.report import DONE, REPORT_FILE_VARIABLE, Report, wrong_input

Result = dict[str, Any]


class Action(ActionBase):  # type: ignore[misc]
    _requires_connection = False
    ARGUMENTS: ClassVar[dict[str, Any]] = {}

    def work(self, arguments: Mapping[str, Any]) -> Result:
        raise NotImplementedError

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Result:
        self.vars = task_vars or {}
        super().run(tmp, task_vars)
        _, arguments = self.validate_argument_spec(self.ARGUMENTS)
        try:
            result = self.work(arguments)
        except InputError as error:
            result = self.send_report(wrong_input(str(error)))
        # A trip through JSON leaves plain strings, which Ansible never templates.
        plain: Result = json.loads(json.dumps({"changed": False} | result))
        return plain

    def send_report(self, report: Report) -> Result:
        """Hand a report to the CLI, or without one show it."""
        if report_path := os.environ.get(REPORT_FILE_VARIABLE):
            report.save(report_path)
        elif report.text != report.headline:
            Display().display(f"\n{printable(report.text)}\n")
        return {"failed": report.status != DONE, "msg": printable(report.headline)}

    def warn(self, warning: str | None) -> Result:
        """Hand a warning to the CLI's progress output, or without one show it."""
        if warning and not os.environ.get(REPORT_FILE_VARIABLE):
            Display().warning(printable(warning))
        return {"warning": printable(warning)} if warning else {}

    def tags_select(self, *tags: str) -> bool:
        """Whether --tags and --skip-tags would run this task if these were its own tags."""
        task = Task(block=self._task._parent, role=self._task._role)
        task.tags = list(tags)
        return bool(
            task.evaluate_tags(self.vars["ansible_run_tags"], self.vars["ansible_skip_tags"], self.vars)
        )

    def variables_of(self, host: str) -> dict[str, Any]:
        """Unlike hostvars, these include what the play and its roles set."""
        manager = self._task.get_variable_manager()
        variables = manager.get_vars(self._task.get_play(), manager._inventory.get_host(host), self._task)
        return resolve(host, variables, self._loader)

    def secrets_of(self, host: str) -> dict[str, str]:
        is_current = host == self.vars["inventory_hostname"]
        return secrets_of(resolve(host, self.vars, self._loader) if is_current else self.variables_of(host))

    def host(self, name: str) -> Host:
        """For a task that runs on every host, where decoding the whole inventory would be quadratic."""
        hosts = self.vars["_probe_inventory"]["hosts"]
        if name not in hosts:
            raise InputError(
                f"{name} is in none of k3prov's groups. Add it to vllm, or leave it out of the play."
            )
        host: Host = decode(hosts[name])
        return host

    @cached_property
    def inventory(self) -> Inventory:
        validated = self.vars["_probe_inventory"]
        inventory: Inventory = decode(validated["inventory"])
        return replace(inventory, hosts={name: self.host(name) for name in validated["hosts"]})

    @cached_property
    def probed(self) -> dict[str, Any]:
        """What the probe found, for each host that the play covers."""
        in_play = set(self.vars["ansible_play_hosts_all"])
        found = {
            host: decode(result["found"])
            for host in self.inventory.hosts
            if host in in_play and "found" in (result := self.vars["hostvars"][host].get("_probe_host", {}))
        }
        deployed = {
            host: result.deployed for host, result in found.items() if isinstance(result, Observation)
        }
        return found | {h: replace(found[h], deployed=one) for h, one in with_current_names(deployed).items()}

    @cached_property
    def cluster(self) -> Cluster:
        request = self.vars.get("_preflight_checks", {}).get("maintenance")
        return build_cluster(self.inventory, self.probed, decode(request) if request else None)

    @property
    def changes_hosts(self) -> bool:
        return not (self.inventory.recorded or self._task.check_mode)

    @property
    def spares(self) -> tuple[str, ...]:
        return self.cluster.inventory.groups.get("spare", ())

    @property
    def out(self) -> Path:
        return Path(self.inventory.options.out or "k3prov-out").expanduser().absolute()

    acts, deliver = changes_hosts, send_report  # their released names
