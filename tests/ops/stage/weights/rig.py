"""Hosts on loopback addresses, each a folder. The jobs and Hugging Face's client are the real ones.

Stood in for: SSH (a call), systemd (a process group) and the container (a script that runs Python).
"""

import json
import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from k3prov.agent.weights.agent import WeightsAgent
from k3prov.agent.weights.base import HostPaths
from k3prov.artifacts.models import models_of
from k3prov.artifacts.weights import verified_entry
from k3prov.common import paths
from k3prov.common.stepper import Stepper
from k3prov.facts import manifest, read_facts
from k3prov.inventory.read import read_inventory
from k3prov.ops.stage.weights import coordinator, pending
from k3prov.ops.stage.weights.calls import with_secrets
from k3prov.plan.cluster import build_cluster
from tests import lab
from tests.scenarios import closed_port
from tests.support import prefixed
from tools.machines import address_of, machine

MODEL = lab.MODEL_ID
ENGINE = """#!/bin/sh
[ "$1" = run ] || exit 0
while [ "$1" != -c ]; do shift; done
PYTHONPATH={packages} HF_HOME={home} exec {python} "$@"
"""


class Group:
    def __init__(self, log):
        self.process, self._log = None, log
        self.fault = ""  # from faults.py

    def start(self, order, argv):
        job = Path(argv[2])
        job.write_text(f"{self.fault}\n{job.read_text()}")
        self._private = job.parent
        with self._log.open("a") as log:
            self.process = subprocess.Popen(argv, stdout=log, stderr=log, start_new_session=True)

    def is_running(self):
        if self.process and self.process.poll() is not None:
            shutil.rmtree(self._private, ignore_errors=True)  # its RuntimeDirectory
            self.process = None
        return self.process is not None

    def stop(self):
        if self.process:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.process = None


class Host:
    def __init__(self, folder, number):
        self.folder, self.address = folder, f"127.0.0.{number}"
        self.home = HostPaths(*(str(folder / name) for name in ("notes", "cache", "run")))
        (folder / "run").mkdir(parents=True)
        self.unit = Group(folder / "journal")
        self.agent = WeightsAgent(self.home, self.unit)
        self.is_up, self.settings = True, {}

    def progress(self):
        return self.agent.poll()["progress"]

    def shell(self, command):
        command = command.replace(paths.STATE_DIR, self.home.state).replace(paths.HF_CACHE, self.home.cache)
        done = subprocess.run(command, shell=True, capture_output=True, text=True, env={"PATH": os.defpath})
        return {"rc": done.returncode, "stdout": done.stdout, "stderr": done.stderr}


class Rig:
    def __init__(self, folder, count, **settings):
        self.hosts = {f"n{number}": Host(folder / f"n{number}", number) for number in range(1, count + 1)}
        self.settings = {
            "hardware": "cpu",
            "recipe": str(lab.RECIPE),
            "image": lab.STANDIN_IMAGE,
            "replicas": count,
        }
        self.settings |= {"stage_port": closed_port(), "hf_endpoint": f"http://127.0.0.1:{closed_port()}"}
        self.settings |= settings
        self.secrets, self.notes, self.calls = {}, [], []

    def __getitem__(self, name):
        return self.hosts[name]

    def close(self):
        for host in self.hosts.values():
            host.unit.stop()

    def cluster(self, limit=None, **settings):
        def variables(name):
            own = self[name].settings
            return {"ansible_host": address_of(int(name[1:]))} | prefixed(self.settings | own | settings)

        inventory = read_inventory({"vllm": list(self.hosts)}, variables, "hosts.yml")
        cluster = build_cluster(
            inventory, {name: self._facts(name, inventory) for name in limit or self.hosts}
        )
        nodes = {name: replace(node, address=self[name].address) for name, node in cluster.site.nodes.items()}
        hosts = {
            name: replace(host, settings=replace(host.settings, address=self[name].address))
            for name, host in inventory.hosts.items()
        }
        return replace(
            cluster, inventory=replace(inventory, hosts=hosts), site=replace(cluster.site, nodes=nodes)
        )

    def _facts(self, name, inventory):
        host, made = self[name], machine("cpu", name, int(name[1:]))
        path = inventory.hosts[name].settings.model_path
        for note in (host.folder / "notes").glob("*.json"):
            made.files[f"{paths.STATE_DIR}/{note.name}"] = note.read_text()
        for command in (
            manifest.WEIGHT_STATES,
            manifest.weights_location(MODEL, path),
            *[manifest.listing(path or "")] * bool(path),
        ):
            made.commands[command] = host.shell(command)
        if path and os.path.exists(f"{path}/config.json"):
            made.files[f"{path}/config.json"] = "{}"
        return read_facts(made.recording, MODEL, path)

    def stage(self, meanwhile=None, limit=None, **settings):
        """`meanwhile` is given each call before it is made. If it returns true, the controller goes away."""
        return self.answer(coordinator.stage_weights(self.cluster(limit, **settings)), meanwhile)

    def answer(self, calls, meanwhile=None):
        stepper, self.calls = Stepper(calls), []
        while call := stepper.request:
            if meanwhile and meanwhile(call):
                return None
            self.notes.append(call.message)
            self.calls.append((call.host, call.request["operation"]))
            request = json.loads(json.dumps(with_secrets(call.request, self.secrets)))
            host = self[call.host]
            answer = host.agent.answer(request) if host.is_up else {"error": "refused", "lost": True}
            stepper.send(json.loads(json.dumps(answer)))
        return stepper.result

    def leave(self, **settings):
        """Start the jobs, and close the laptop."""
        assert self.stage(lambda call: call.request["operation"] == "poll", **settings) is None

    def staged(self, *arguments, **settings):
        outcome = self.stage(*arguments, **settings)
        assert (outcome.error, outcome.errors) == (None, {}), f"{outcome}\n{self.journals()}"
        kept = {name: value for name, value in settings.items() if name not in ("verify", "upgrade")}
        assert not pending(self.cluster(**kept))
        until(lambda: not any(h.unit.is_running() or h.home.private.exists() for h in self.hosts.values()), 5)
        return outcome

    def entry(self, name, index=0, **settings):
        cluster = self.cluster(**settings)
        return verified_entry(cluster, name, models_of(cluster, name)[index])

    def holds(self, name, files, index=0, **settings):
        folder = self.entry(name, index, **settings).folder
        return all(_bytes(f"{folder}/{file}") == content for file, content in files.items())

    def journals(self):
        logs = (path for host in self.hosts.values() for path in host.folder.glob("journal"))
        return "".join(path.read_text() for path in logs)


def _bytes(path):
    with open(path, "rb") as file:
        return file.read()


def on_first_poll(action):
    """For `meanwhile`. By then, every job has started."""
    left = [action]

    def meanwhile(call):
        if left and call.request["operation"] == "poll":
            left.pop()()

    return meanwhile


def total(outcome, name):
    return sum(sums[name] for sums in outcome.byte_counts.values())


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def rot(path):
    """Flip the last byte, and leave the size and mtime as they were."""
    state = os.stat(path)
    with open(path, "r+b") as file:
        file.seek(-1, os.SEEK_END)
        last = file.read(1)
        file.seek(-1, os.SEEK_END)
        file.write(bytes([last[0] ^ 1]))
    os.utime(path, ns=(state.st_atime_ns, state.st_mtime_ns))


def until(condition, seconds=120):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "it never came to pass"
        time.sleep(0.05)
