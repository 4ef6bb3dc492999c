"""Hosts in memory that run the real module `services`, driven by the real RolloutState."""

import fnmatch
import json
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

from ansible_collections.k3prov.cluster.plugins.module_utils import host_files
from ansible_collections.k3prov.cluster.plugins.modules import services

from k3prov.common import paths
from k3prov.facts import manifest
from k3prov.facts.answer import Answer
from k3prov.facts.deployed import read_deployed
from k3prov.inventory.secrets import secrets_of
from k3prov.inventory.settings import Options
from k3prov.ops.deploy import routers
from k3prov.ops.deploy.failure import Failure
from k3prov.ops.deploy.lock import LockHolder
from k3prov.ops.deploy.rollback import HostSnapshot, SavedRevision
from k3prov.ops.deploy.rollout import plan_rollout
from k3prov.ops.deploy.rollout_state import RolloutState
from k3prov.render.secret_files import secret_files
from tests.ops.deploy.support import set_units
from tests.support import cluster_of, machines, prefixed

BAD = "--bad"  # a rank whose unit has this exits


class KilledError(Exception):
    pass


class Host:
    def __init__(self, machine):
        self.machine, self.disk, self.running, self.starts, self.workers = machine, {}, {}, [], set()
        self.broken = False

    def run(self, request, secrets=None, holder=None):
        if self.broken:
            return {"error": "disk full"}
        lock = {"lock": {"who": "op", "machine": "m", "pid": holder}, "lease": 900} if holder else {}
        with self._in_place():
            return services.apply_request(json.loads(json.dumps(request | lock)), secrets or {})

    def revisions(self):
        with self._in_place():
            return {serial: SavedRevision(**saved) for serial, saved in services.read_revisions().items()}

    @contextmanager
    def _in_place(self):
        fakes = mock.patch.multiple(
            host_files,
            write=lambda path, text, private=False: self.disk.__setitem__(path, text),
            remove=lambda path: self.disk.pop(path, None),
            read_json=lambda path: json.loads(self.disk.get(path, "{}")),
            _read=lambda *patterns: {
                p: self.disk[p] for glob in patterns for p in fnmatch.filter(self.disk, glob)
            },
            glob=mock.Mock(glob=lambda pattern: fnmatch.filter(self.disk, pattern)),
            remove_empty_folders=lambda: None,
        )
        with fakes, mock.patch.object(services, "systemctl", self._systemctl):
            yield

    def _systemctl(self, verb, *_, units=(), lenient=False):
        for name in map(paths.service_of, units):
            text = self.disk.get(paths.unit_file(name), "")
            if verb == "stop":
                self.running.pop(name, None)
            elif verb == "reload" and name == "router":
                self.workers = set(routers.workers(self.disk))
            elif verb == "start" and name not in self.running:
                self.starts.append(name)
                if BAD not in text:
                    self.running[name] = text
                if name == "router":
                    self.workers = set(routers.workers(self.disk))

    def show(self):
        """Let the probe find all that."""
        ours = (paths.CONFIG, paths.STATE_DIR, paths.UNITS, paths.NAMING_RULE)
        self.machine.files = {
            path: text for path, text in self.machine.files.items() if not path.startswith(ours)
        }
        self.machine.files |= self.disk
        units = map(paths.service_of, fnmatch.filter(self.disk, paths.unit_file("*")))
        set_units(self.machine, **{name: "active" if name in self.running else "inactive" for name in units})
        self.machine.commands.pop(manifest.LISTENERS, None)
        return self.machine


class Hosts(dict):
    def __init__(self, count, groups=None, **settings):
        super().__init__({name: Host(machine) for name, machine in machines("b300", count).items()})
        self.groups, self.settings, self.secrets = groups, settings, {}
        self.requests_left, self.kill_at, self.after_request = None, None, lambda: None
        self.canary_passes, self.steps = True, []

    def cluster(self, **settings):
        settings = self.settings | settings
        self.secrets = secrets_of(prefixed(settings))
        cluster = cluster_of({name: host.show() for name, host in self.items()}, self.groups, **settings)
        self.files = {h: secret_files(entry, self.secrets) for h, entry in cluster.inventory.hosts.items()}
        for name, facts in cluster.facts.items():
            host = self[name]
            answers = {service: Answer("answered", "Paris") for service in host.running}
            if "router" in answers:
                answers["router"] = Answer("answered", "Paris", workers=tuple(host.workers))
            current = host.disk.get(paths.SECRETS) == self.files[name][paths.SECRETS]
            stale = tuple(path for path, text in self.files[name].items() if host.disk.get(path) != text)
            cluster.facts[name] = replace(
                facts, answers=answers, secrets_current=current, stale_secrets=stale
            )
        return cluster

    def snapshots(self):
        return {
            name: HostSnapshot(read_deployed(host.show().recording), host.revisions())
            for name, host in self.items()
        }

    def apply(self, **settings):
        return self.run(plan_rollout(self.cluster(**settings)))

    def state(self, rollout, pid=1, **options):
        hosts = {name: read_deployed(host.show().recording) for name, host in self.items()}
        holder, spares = LockHolder("op", "m", pid), tuple((self.groups or {}).get("spare", ()))
        goal = "trial" if rollout.trial else "present"
        return RolloutState(holder, goal, rollout, hosts, Options(**options), 60, spares)

    def run(self, rollout):
        """With no automatic rollback. Returns the batch that failed, if one did."""
        state = self.drive(self.state(rollout, no_rollback=True))
        assert all(failure.text == "exited" for failure in state.errors), state.errors
        return state.batch if state.failures else None

    def drive(self, state):
        """As the role does. The order of the steps is the state's."""
        self.steps = []
        for _ in range(state.max_iterations):
            for step in state.next_steps():
                self.steps.append(step)
                if (step.name, state.batch_number) == self.kill_at:
                    self.kill_at = None
                    raise KilledError
                if step.name == "canary" and not (state.failures or self.canary_passes):
                    state.failures["smoke"] = Failure("noise", "noise")
                for host in step.hosts:
                    if not state.skips(step.name, host):
                        self._step(state, step, host)
        assert state.next_steps() == []
        return state

    def _step(self, state, step, name):
        host = self[name]
        if step.name == "read_revisions":
            state.snapshots[name] = self.snapshots()[name]
        elif step.name in ("deregister", "register"):
            request = state.router_request(step.name, name)
            host.workers = host.workers - set(request.get("leave", ())) | set(request.get("join", ()))
        elif step.name == "wait":
            (phase,) = (phase for phase in state.batch.phases if phase.name == step.phase)
            if not host.running.keys() >= set(phase.services[name]):
                state.failures[name] = Failure("exited", "exited")
        elif step.name != "drain":
            if self.requests_left == 0:
                self.requests_left = None
                raise KilledError
            self.requests_left = self.requests_left and self.requests_left - 1
            secret_paths = state.secrets_to_send(name) if step.name == "write" else ()
            secrets = {path: self.files[name][path] for path in secret_paths}
            state.record(step.name, name, host.run(state.request(step.name, name, step.phase), secrets))
            self.after_request()

    def starts(self, service="vllm"):
        """The hosts that have started it since the last call."""
        found = [name for name, host in self.items() if service in host.starts]
        for host in self.values():
            host.starts = [name for name in host.starts if name != service]
        return found

    def having(self, word):
        return [name for name, host in self.items() if word in host.running.get("vllm", "")]
