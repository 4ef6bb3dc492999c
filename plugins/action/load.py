"""Starts one load test on the delegated host, or waits for it and saves its result."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar

from ..plugin_utils.action import Action, Result
from ..plugin_utils.remote import Remote

# isort: split
from k3prov.common.codec import decode, encode
from k3prov.common.text import count, printable
from k3prov.facts.recording import ReadError
from k3prov.inventory.secrets import redact
from k3prov.ops.capacity import chat
from k3prov.ops.capacity.load import (
    CONTAINER,
    KEY_FILE,
    LoadStep,
    command,
    counter_urls,
    dry_run_command,
    key_file,
    read_load,
)
from k3prov.ops.capacity.progress import load_progress
from k3prov.render.container import runtime_of
from k3prov.report import failure_report

_DRY_RUN_S = 180


class ActionModule(Action):
    ARGUMENTS: ClassVar[dict[str, Any]] = {
        "state": {"required": True, "choices": ["started", "finished", "absent", "checked", "counted"]},
        "key": {},
        "step": {},
        "last": {"type": "bool", "default": False},
        "seconds": {"type": "int", "default": 0},
    }

    def work(self, arguments: Mapping[str, Any]) -> Result:
        host = self._task.delegate_to
        remote, timeout = Remote(self, host), self.inventory.options.load_timeout
        if arguments["state"] == "absent":
            with suppress(ReadError):  # the next task on this host reports that it is unreachable
                remote.run("load", state="absent")
            return {}
        if arguments["state"] == "checked":
            return self._check(remote, host)
        if arguments["state"] == "counted":
            return self._count(remote, host)
        step: LoadStep = decode(arguments["step"])
        progress = load_progress(self.out)
        if progress is None or arguments["key"] in progress.finished:
            return {"done": True}  # a lower concurrency has failed
        running = {"done": False, "msg": f"concurrency {step.concurrency}, {count(step.requests, 'request')}"}
        try:
            if arguments["state"] == "started":
                self._start(remote, host, command(self.cluster, step), timeout)
                return running
            job = remote.run("load", state="finished", seconds=arguments["seconds"])
        except ReadError as error:
            job = {"done": True, "lost": f"{host}: {error.unavailable.reason}"}
        if not job["done"]:
            return running
        load = read_load(step, job, timeout)
        load = replace(load, error=load.error and redact(printable(load.error), remote.secrets))
        point, finished = progress.points[arguments["key"]], arguments["last"] or bool(load.error)
        point = replace(point, loads=(*point.loads, load))
        progress.with_point(arguments["key"], point, finished=finished).save(self.out)
        summary = load.error or f"{load.output_tokens_per_s or 0:,.1f} tokens/s"
        return {"done": True, "msg": f"concurrency {step.concurrency}: {summary}"}

    def _start(self, remote: Remote, host: str, argv: list[str], seconds: int) -> None:
        cleanup = [runtime_of(self.cluster, host).name, "rm", "--force", CONTAINER]
        key = key_file(remote.secrets) if KEY_FILE in argv else ""
        remote.run("load", state="started", argv=argv, cleanup=cleanup, seconds=seconds, key_file=key)

    def _check(self, remote: Remote, host: str) -> Result:
        """Only a missing generator stops the run. The load itself reports any other failure."""
        with suppress(ReadError):
            self._start(remote, host, dry_run_command(self.cluster), _DRY_RUN_S)
            if chat.lacks_generator(remote.run("load", state="finished", seconds=_DRY_RUN_S + 10)):
                problem = f"--workload chat cannot run: {chat.NO_GENERATOR}. No service was interrupted."
                return self.send_report(failure_report(problem))
        return {}

    def _count(self, remote: Remote, host: str) -> Result:
        page = ""
        with suppress(ReadError):  # the report says that the hit rate is unknown
            page = remote.run("load", state="counted", url=counter_urls(self.cluster)[host])["counters"]
        return {"counters": encode((host, page))}
