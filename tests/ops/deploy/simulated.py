"""Hosts in memory that run the real module `services`, driven by the real RolloutState."""

import fnmatch
import json
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from unittest import mock

from ansible_collections.k3prov.cluster.plugins.module_utils import host_files
from ansible_collections.k3prov.cluster.plugins.modules import services

from k3prov.common import paths
from k3prov.facts import manifest
from k3prov.facts.answer import Answer
from k3prov.facts.cluster_record import DrainMark
from k3prov.facts.deployed import read_deployed
from k3prov.facts.observe import SERVERS, Observation
from k3prov.facts.recording import Unavailable
from k3prov.facts.renames import with_current_names
from k3prov.inventory.secrets import secrets_of
from k3prov.inventory.settings import Options
from k3prov.ops.deploy import routers
from k3prov.ops.deploy.failure import Failure
from k3prov.ops.deploy.initial_state import init_from_hosts, init_from_plan, init_teardown
from k3prov.ops.deploy.lock import LockHolder
from k3prov.ops.deploy.maintenance import resume_request
from k3prov.ops.deploy.rollback import HostSnapshot, SavedRevision
from k3prov.ops.deploy.rollout import plan_rollout
from k3prov.ops.deploy.rollout_state import RolloutState
from k3prov.ops.deploy.spares import use_spares
from k3prov.plan.cluster import build_cluster
from k3prov.render.secret_files import secret_files
from k3prov.report.status import status_report
from tests.ops.deploy.support import set_units
from tests.support import facts_of, inventory_of, machines, prefixed
from tools.machines import address_of

BAD = "--bad"  # a rank whose unit has this exits


class KilledError(Exception):
    pass


class Host:
    def __init__(self, machine):
        self.machine, self.disk, self.running, self.starts, self.workers = machine, {}, {}, [], set()
        self.broken, self.disabled, self.events = False, set(), []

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
            read_json=lambda path: json.loads(self.disk.get(path) or "{}"),
            _read=lambda *patterns: {
                p: self.disk[p] for glob in patterns for p in fnmatch.filter(self.disk, glob)
            },
            glob=mock.Mock(glob=lambda pattern: fnmatch.filter(self.disk, pattern)),
            remove_empty_folders=lambda: None,
            log_change=self.events.append,
        )
        with fakes, mock.patch.object(services, "systemctl", self._systemctl):
            yield

    def _systemctl(self, verb, *_, units=(), lenient=False):
        for name in map(paths.service_of, units):
            text = self.disk.get(paths.unit_file(name), "")
            if verb == "stop":
                self.running.pop(name, None)
            elif verb in ("enable", "disable"):
                self.disabled = self.disabled - {name} | ({name} if verb == "disable" else set())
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
        states = {name: "active" if name in self.running else "inactive" for name in units}
        set_units(self.machine, disabled=self.disabled, **states)
        self.machine.answers(manifest.LISTENERS)
        if self.running.keys() & SERVERS:
            del self.machine.commands[manifest.LISTENERS]
        return self.machine


class Hosts(dict):
    def __init__(self, count, groups=None, kind="b300", **settings):
        super().__init__({name: Host(machine) for name, machine in machines(kind, count).items()})
        self.groups, self.settings, self.secrets = groups, settings, {}
        self.requests_left, self.kill_at, self.after_request = None, None, lambda: None
        self.canary_passes, self.steps, self.dead = True, [], set()
        self.outside = set()  # hosts that the inventory does not have
        self.while_draining = self.while_waiting = lambda: None
        self.fewest_serving = len(self)  # at any time, of the engines in the first router's rotation

    @property
    def alive(self):
        return {name: host for name, host in self.items() if name not in self.dead | self.outside}

    def inventory(self, **settings):
        return inventory_of(self, self.groups, **self.settings | settings)

    def probe(self, inventory):
        self.files = {h: secret_files(entry, self.secrets) for h, entry in inventory.hosts.items()}
        found = dict.fromkeys(self.dead, Unavailable("no route to host"))
        for name, host in self.alive.items():
            found[name] = replace(
                facts_of(inventory, host.show()),
                answers=self._answers(host),
                secrets_current=host.disk.get(paths.SECRETS) == self.files[name][paths.SECRETS],
                stale_secrets=tuple(p for p, text in self.files[name].items() if host.disk.get(p) != text),
            )
        return {name: found[name] for name in inventory.hosts}

    def _answers(self, host):
        answers = {service: Answer("answered", "Paris") for service in host.running}
        if "router" in answers:
            unhealthy = tuple(url for url in host.workers if not self.works(url))
            answers["router"] = Answer("answered", "Paris", workers=tuple(host.workers), unhealthy=unhealthy)
        return answers

    def works(self, url):
        name = {address_of(n): name for n, name in enumerate(self, 1)}.get(routers.address_of(url))
        return name is None or (name not in self.dead and "vllm" in self[name].running)

    def cluster(self, **settings):
        self.secrets = secrets_of(prefixed(self.settings | settings))
        inventory = self.inventory(**settings)
        return build_cluster(inventory, self.probe(inventory))

    def snapshots(self):
        return {
            name: HostSnapshot(read_deployed(host.show().recording), host.revisions(), self._answers(host))
            for name, host in self.alive.items()
        }

    def command(self, goal, resume=False, matched=(), **settings):
        """The state of a command before its first step, as the action plugins make it."""
        self.secrets = secrets_of(prefixed(self.settings | settings))
        inventory = replace(self.inventory(**settings), matched_hosts=matched)
        state = RolloutState(LockHolder("op", "m", 1)).for_next_rollout(goal, inventory, dry_run=False)
        if goal == "present":
            self.planned = build_cluster(
                inventory, self.probe(inventory), self.request_for(inventory, resume)
            )
            init_from_plan(state, self.planned)
        elif goal == "absent":
            observed = {name: Observation(s.deployed, True, {}, {}) for name, s in self.snapshots().items()}
            init_teardown(state, observed, inventory)
        else:
            state.snapshots = self.snapshots()
            init_from_hosts(state, inventory)
        return state

    def request_for(self, inventory, resume=False):
        replan = partial(build_cluster, inventory, self.probe(inventory))
        if inventory.options.use_spares:
            return use_spares(replan(), replan, DrainMark("op", 0))
        return resume_request(replan()) if resume else None

    def do(self, goal, **arguments):
        """Runs a command that must succeed."""
        state = self.command(goal, **arguments)
        assert not state.needs_outage
        assert (state if state.idle and goal != "absent" else self.drive(state)).errors == []
        return state

    def status(self, **settings):
        inventory = self.inventory(**settings)
        probed = self.probe(inventory)
        deployed = with_current_names({name: probed[name].deployed for name in self.alive})
        observed = {
            name: Observation(deployed[name], True, {}, self._server_answers(facts), facts=facts)
            if name in deployed
            else facts
            for name, facts in probed.items()
        }
        return status_report(inventory, observed)

    @staticmethod
    def _server_answers(facts):
        services = facts.deployed.state.services if facts.deployed.state else {}
        return {
            name: one for name, one in facts.answers.items() if name in services and services[name].http_port
        }

    def rename(self, **names):
        renamed = {names.get(name, name): host for name, host in self.items()}
        self.clear()
        self.update(renamed)

    def apply(self, **settings):
        return self.run(plan_rollout(self.cluster(**settings)))

    def state(self, rollout, pid=1, **options):
        hosts = {name: read_deployed(host.show().recording) for name, host in self.alive.items()}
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
        elif step.name in ("guard", "recheck"):
            self._guard(state, step.name, name)
        elif step.name == "wait":
            (phase,) = (phase for phase in state.batch.phases if phase.name == step.phase)
            if not host.running.keys() >= set(phase.services[name]):
                state.failures[name] = Failure("exited", "exited")
        elif step.name == "drain":
            state.guard.drained.add(name)
            self.while_draining()
        else:
            if self.requests_left == 0:
                self.requests_left = None
                raise KilledError
            self.requests_left = self.requests_left and self.requests_left - 1
            secret_paths = state.secrets_to_send(name) if step.name == "write" else ()
            secrets = {path: self.files[name][path] for path in secret_paths}
            state.record(step.name, name, host.run(state.request(step.name, name, step.phase), secrets))
            self.after_request()
        if lists := [host.workers for host in self.alive.values() if "router" in host.running]:
            self.fewest_serving = min(self.fewest_serving, sum(map(self.works, lists[0])))

    def _guard(self, state, step, name):
        host = self[name]
        for waited in (0, 1, state.timeout):
            pools = []
            for pool in state.guard_request(name)["pools"]:
                host.workers |= set(filter(self.works, pool["rejoin"]))
                routed = set(filter(self.works, host.workers))
                pools.append({"routed": routed & {*pool["leaving"]}, "serving": routed & {*pool["others"]}})
            then = state.record_guard(step, name, {"pools": pools}, waited)
            leave = set(state.batch.routing[name].leave)
            host.workers = host.workers | leave if then == "register" else host.workers
            host.workers = host.workers - leave if then == "deregister" else host.workers
            if then in ("go on", "deregister"):
                return
            self.while_waiting()

    def starts(self, service="vllm"):
        """The hosts that have started it since the last call."""
        found = [name for name, host in self.items() if service in host.starts]
        for host in self.values():
            host.starts = [name for name in host.starts if name != service]
        return found

    def having(self, word):
        return [name for name, host in self.items() if word in host.running.get("vllm", "")]
