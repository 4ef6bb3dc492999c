"""An engine of made-up hosts, each with the real watchdog, on a clock that the test turns."""

import itertools
from copy import copy

from k3prov.agent.http_client import NO_ANSWER
from k3prov.agent.watchdog.base import Probes
from k3prov.agent.watchdog.config import Config
from k3prov.agent.watchdog.engine import EngineProgress, PromptRequest
from k3prov.agent.watchdog.follower import FollowerWatchdog
from k3prov.agent.watchdog.head import HeadWatchdog
from k3prov.agent.watchdog.health import Health
from k3prov.agent.watchdog.status import SERVING, Status, parse_status
from k3prov.agent.watchdog.system import UnitsState

_IDS = map(str, itertools.count(1))
DEFAULTS = {"ready_timeout": 3600, "interval": 30, "stall": 180, "backoff": 5, "restarts": 5}


def config_of(host="n1", members=("n1",), **settings):
    plain = {"launch": "A", "port": 29700, "units": ["k3prov-vllm.service"], "model": "m", "server": None}
    files = {"note": "", "secrets": "", "logs": ""}
    named = [[name, f"address of {name}"] for name in members]
    return Config(host=host, **({"members": named} | plain | files | DEFAULTS | settings))


class Host:
    """Stands for HostSystem, and for the engine's server on this host."""

    def __init__(self, world, name):
        self.world, self.name, self.boot = world, name, next(_IDS)
        self.config = self.watchdog = self.met = self.status = None
        self.invocation = self.not_ready = ""
        self.up = self.queued = self.frozen = self.cut_off = False
        self.starts, self.kept, self.canaries = [], [], []
        self.stops_at, self.steps = None, 0
        self.changing, self.logged = False, []

    def rank(self):
        down = not (self.up or self.queued)
        return UnitsState("k3prov-vllm exited with status 0" * down, down, self.queued, self.invocation)

    def start(self):
        self.up, self.frozen, self.met, self.invocation = True, False, None, next(_IDS)
        self.starts.append(self.world.now)

    def stop(self):
        self.queued = False
        if self.up and self.stops_at is None:
            self.stops_at = self.world.now + (30 if self.frozen else 2)

    def kill(self):
        self.up, self.stops_at = False, None

    def save_logs(self, invocation):
        self.kept.append(invocation)
        return f"/logs/{invocation}"

    def is_changing(self):
        return self.changing

    def log_restart(self, restart_id, result, reason):
        self.logged.append((restart_id, result, reason))

    def reboot(self):
        self.kill()
        self.boot, self.invocation, self.queued = next(_IDS), "", True
        self.watch()
        if self.queued:
            self.queued = False
            self.start()

    def watch(self):
        """Start its watchdog, which has only the saved status to go by."""

        def health(status):
            memory = {"answered": status.state == SERVING, "sane": status.sane == status.launch}
            return Health(self.config, self, str, **memory) if self.config.server else None

        saved = self.status and (parse_status(self.status.dumps()) or Status())
        kind = HeadWatchdog if self.config.head == self.name else FollowerWatchdog
        self.watchdog = kind(self.config, Probes(self, health, lambda: self.not_ready), saved, self.world.now)
        self.status = copy(self.watchdog.status)

    @property
    def peers(self):
        return [self.world.hosts[name] for name in self.config.addresses]

    @property
    def works(self):
        """As in vLLM, ranks meet once, and all must go on."""
        whole = self.met == [peer.invocation for peer in self.peers]
        return whole and all(peer.up and not (peer.frozen or peer.cut_off) for peer in self.peers)

    def progress(self):
        return EngineProgress([str(self.steps)]) if self.up and self.met else None

    def send_prompt(self, _rank):
        self.canaries.append(PromptRequest())
        return self.canaries[-1]

    def tick(self):
        world = self.world
        if self.stops_at is not None and world.now >= self.stops_at:
            self.kill()
        if self.up and world.fails_to_load and not self.met:
            self.kill()
        fresh = all(peer.up and not peer.met and not peer.cut_off for peer in self.peers)
        if fresh and all(world.now - peer.starts[-1] >= world.load_s for peer in self.peers):
            for peer in self.peers:
                peer.met = [each.invocation for each in self.peers]
        self.steps += self.works and world.busy
        while self.canaries and (not (self.up and self.met) or (self.works and not world.busy)):
            canary = self.canaries.pop()
            canary.status, canary.text = world.answer if self.works else (NO_ANSWER, "refused")
            self.steps += canary.status == 200
        if self.watchdog:
            heard = [p for p in self.peers if p is not self and self.config.head in (p.name, self.name)]
            notes = {
                p.name: p.status if p.watchdog and not (p.cut_off or self.cut_off) else None for p in heard
            }
            self.watchdog.step(notes, world.now)
            self.status = copy(self.watchdog.status)


class World:
    def __init__(self):
        self.now, self.hosts = 0, {name: Host(self, name) for name in ("n1", "n2", "n3", "n4")}
        self.load_s, self.busy, self.fails_to_load = 10, False, False
        self.answer = (200, " Paris.")

    def apply(self, *members, hybrid=False, **settings):
        """As apply and restart do: the ranks, then their watchdogs."""
        hosts = [self.hosts[name] for name in members]
        for host in hosts:
            server = "server" if hybrid or host is hosts[0] else None
            host.config = config_of(host.name, members, server=server, **settings)
            host.changing = True
            host.kill()
            host.start()
            host.watch()
        return hosts

    def run(self, seconds):
        for _ in range(seconds):
            self.now += 1
            for host in self.hosts.values():
                if host.config:
                    host.tick()

    def serving(self, *members, **settings):
        hosts = self.apply(*members, **settings)
        self.run(self.load_s + 5)
        assert serves(hosts)
        for host in hosts:
            host.changing = False
        return hosts


def serves(hosts):
    return all(host.works and host.status.state == SERVING for host in hosts)


def starts(hosts):
    return [len(host.starts) for host in hosts]
