"""Runs each step of the capacity curve on the controller, and saves the results."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from ..plugin_utils.action import Action, Result

# isort: split
from k3prov.common.codec import decode, encode
from k3prov.common.errors import InputError
from k3prov.common.text import count, duration, listed, printable
from k3prov.inventory.model import Inventory
from k3prov.ops.capacity import chat, load
from k3prov.ops.capacity.progress import CapacityProgress, delete_progress, load_progress
from k3prov.ops.capacity.trials import LengthTrial, at_length, preflight_findings, trials_of
from k3prov.ops.deploy.lock import live_holder, locked_message
from k3prov.ops.smoke.session import SmokeOutcome
from k3prov.report import DONE, capacity, failure_report
from k3prov.report.acceptance.inputs import check_inputs
from k3prov.report.findings import check_report

_STEPS = ["preflight", "plan", "choose", "launched", "tested", "counted", "report", "admit"]


class ActionModule(Action):
    ARGUMENTS: ClassVar[dict[str, Any]] = {
        "step": {"required": True, "choices": _STEPS},
        "original": {},
        "length": {"type": "int"},
        "key": {},
        "keys": {"type": "list", "elements": "str"},
        "outcome": {"type": "dict"},
        "tested": {},
        "concurrency": {"type": "int"},
        "before": {"type": "list", "elements": "str"},
        "after": {"type": "list", "elements": "str"},
    }

    def work(self, arguments: Mapping[str, Any]) -> Result:
        match arguments["step"]:
            case "preflight" | "admit":
                return self._preflight()
            case "choose":
                return self._choose(decode(arguments["original"]), arguments["length"])
            case "plan":
                return self._plan(trials_of(self.cluster, decode(arguments["original"])))
        progress = load_progress(self.out)
        if progress is None:
            raise InputError(f"The progress in {self.out} was removed during the run.")
        match arguments["step"]:
            case "launched":
                return self._launched(progress, arguments["key"], arguments["outcome"])
            case "tested":
                return self._tested(progress, arguments["key"], decode(arguments["tested"]))
            case "counted":
                return self._counted(progress, arguments)
        points, restored = [progress.points[key] for key in arguments["keys"]], arguments["outcome"]
        report = capacity.curve_report(self.cluster, progress.started, points, restored, self.out)
        result = self.send_report(report)
        if not capacity.restore_error(restored) and (self.out / "capacity.json").is_file():
            delete_progress(self.out)
        return result

    def _preflight(self) -> Result:
        """Runs every check that can refuse the run, before any host is changed."""
        options, cluster = self.inventory.options, self.cluster
        if options.only_engine:
            raise InputError("k3prov_only_engine does not apply to capacity, which measures the endpoint.")
        if drained := [host for host in cluster.engines if host in cluster.maintenance.drained]:
            message = f"capacity measures every engine, and {listed(drained)} is drained. Resume it first."
            return self.send_report(failure_report(message))
        dry_run = not self.changes_hosts
        check_inputs(options if dry_run else replace(options, out=str(self.out)), "capacity")
        saved = None if options.fresh or dry_run else load_progress(self.out)
        trials = trials_of(cluster, self.inventory) if cluster.site else []
        viable = [trial for trial in trials if not trial.refusal]
        # If no length can launch, the shortest one shows what is wrong.
        first = next(iter(viable or trials), LengthTrial(0, cluster))
        verdict = check_report(first.cluster, preflight_findings(cluster, first), before_apply=True)
        if verdict.status != DONE:
            return self.send_report(verdict)
        if dry_run:
            estimates = capacity.estimates_report(cluster, trials, CapacityProgress().started)
            return self.send_report(estimates) | {"go": False}
        if not options.take_over and (holder := live_holder(map(cluster.deployed, cluster.facts))):
            return self.send_report(
                failure_report(f"{locked_message(holder)}\nNo host was changed.", locked_by=holder.who)
            )
        lengths = [trial.length for trial in viable]
        warnings = capacity.prompt_warnings(options, lengths)
        if not options.yes and (hosts := capacity.serving_hosts(cluster)):
            return self.send_report(capacity.consent_report(hosts, lengths, warnings))
        (saved or CapacityProgress()).save(self.out)
        run = {"go": True, "original": encode(self.inventory), "first": first.length}
        return run | self.warn(" ".join(warnings))

    def _choose(self, original: Inventory, length: int) -> Result:
        """The inventory at one length, to be registered in place of the original."""
        chosen = at_length(original, length)
        return dict(self.vars["_probe_inventory"]) | {
            "inventory": encode(replace(chosen, hosts={})),
            "hosts": {name: encode(host) for name, host in chosen.hosts.items()},
            "msg": f"max-model-len {length:,}",
        }

    def _plan(self, trials: list[LengthTrial]) -> Result:
        progress, keys = load_progress(self.out) or CapacityProgress(), [trial.key for trial in trials]
        if not progress.points.keys() & keys:
            progress = replace(progress, started=CapacityProgress().started)
        for key, trial in zip(keys, trials, strict=True):
            if key not in progress.points or trial.refusal:
                progress = progress.with_point(key, trial.point)
        progress.save(self.out)
        todo = [
            {"length": trial.length, "key": key}
            for key, trial in zip(keys, trials, strict=True)
            if key not in progress.finished and not trial.refusal
        ]
        msg = f"{count(len(todo), 'length')} to measure"
        counted = list(load.counter_urls(self.cluster)) if self.inventory.options.workload == "chat" else []
        hosts = {"host": load.load_host(self.cluster), "cache_hosts": counted}
        return {"keys_in_order": keys, "trials": todo, "msg": msg} | hosts

    def _launched(self, progress: CapacityProgress, key: str, outcome: Mapping[str, Any]) -> Result:
        point = progress.points[key]
        if "locked_by" in outcome["report"]:
            return self.send_report(
                failure_report(outcome["msg"])
            )  # a lock conflict says nothing about the length
        if not outcome["ok"]:
            reason = printable(capacity.why_not_started(outcome))
            progress.with_point(key, replace(point, error=reason), finished=True).save(self.out)
            return {"started": False, "msg": f"{point.max_model_len:,} does not start: {reason}"}
        # An interrupted launch is repeated with the files already cached, so keep the first time.
        seconds = point.startup_s or round(float(outcome["seconds"]), 1)
        progress.with_point(key, replace(point, started=True, startup_s=seconds)).save(self.out)
        return {"started": True, "msg": f"{point.max_model_len:,} starts in {duration(seconds)}"}

    def _tested(self, progress: CapacityProgress, key: str, outcome: SmokeOutcome) -> Result:
        point = replace(
            progress.points[key],
            smoke=outcome.run,
            kv_tokens=outcome.memory.kv_tokens,
            weights_gib_per_gpu=outcome.memory.weights_gib_per_gpu,
        )
        todo = load.steps(self.cluster, point.max_model_len, point.kv_tokens)[len(point.loads) :]
        progress.with_point(key, point, finished=not todo).save(self.out)
        loads = [{"concurrency": s.concurrency, "step": encode(s), "last": s is todo[-1]} for s in todo]
        return {"loads": loads}

    def _counted(self, progress: CapacityProgress, arguments: Mapping[str, Any]) -> Result:
        before, after = (dict(map(decode, arguments[name])) for name in ("before", "after"))
        point = progress.points[arguments["key"]]
        loads = tuple(
            chat.with_hit_rate(result, before, after)
            if result.concurrency == arguments["concurrency"]
            else result
            for result in point.loads
        )
        progress.with_point(arguments["key"], replace(point, loads=loads)).save(self.out)
        return {}
