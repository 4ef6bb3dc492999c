"""The real HAProxy, nginx and vllm-router on loopback, as a plan configures them, with no lab host.

K3PROV_HAPROXY names another HAProxy to run than Debian 12's.
"""

import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from k3prov.agent import haproxy
from k3prov.common import paths
from k3prov.inventory.read import read_inventory
from k3prov.inventory.secrets import API_KEY, secrets_of
from k3prov.plan.cluster import build_cluster
from k3prov.render.secret_files import secret_files

from . import environments, trees
from .names import RECIPE
from .shell import LabError

ROUTER_HOST = "r1"
_SOCKET = haproxy.SOCKET  # tests patch it
_FIXED_PORTS = ("29000", "29001", "29002")


def free_ports(count: int) -> range:
    """In a row, below those that the kernel gives to clients, and apart from those of other processes."""
    start = 10000 + os.getpid() % 370 * 50
    blocks = (range(first, first + count) for first in range(start, start + 50 - count))
    return next(block for block in blocks if all(map(_is_free, block)))


def _is_free(port: int) -> bool:
    try:
        socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True).close()
    except OSError:
        return False
    return True


class Front:
    """`pools` has the engines' addresses, such as 127.0.0.11. They all listen on `engine_port`."""

    def __init__(self, folder: Path, pools: Mapping[str, Sequence[str]], engine_port: int) -> None:
        self.folder, self._pools, self._engine_port = folder, pools, engine_port
        self.port, _, _, _, *fixed = free_ports(7)
        self._moved = dict(zip(_FIXED_PORTS, map(str, fixed), strict=True))
        self.url, self.socket = f"http://127.0.0.1:{self.port}", str(folder / "sock")
        self.processes: dict[str, subprocess.Popen[bytes]] = {}

    def configure(self, **settings: Any) -> None:
        """Write the files for these k3prov_* variables, which are named without the prefix."""
        defaults = {"hardware": "cpu", "recipe": str(RECIPE), "port": self.port}
        defaults["extra_args"] = ["--port", str(self._engine_port)]
        shared = {f"k3prov_{name}": value for name, value in (defaults | settings).items()}
        own: dict[str, dict[str, Any]] = {ROUTER_HOST: {"ansible_host": "127.0.0.1"}}
        for addresses in self._pools.values():
            own |= {each: {"ansible_host": each, "k3prov_replicas": len(addresses)} for each in addresses}
        inventory = read_inventory(
            {**self._pools, "router": [ROUTER_HOST]}, lambda h: shared | own[h], "hosts"
        )
        self.services = build_cluster(inventory, {}).services(ROUTER_HOST)
        self.secrets = secrets_of(shared)
        for path, text in secret_files(inventory.hosts[ROUTER_HOST], self.secrets).items():
            (self.folder / Path(path).name).write_text(text)
        for service in self.services.values():
            for name, text in service.files.items():
                (self.folder / name).write_text(self._localized(text))

    def start(self, name: str) -> None:
        service = self.services[name]
        program, *arguments = map(self._localized, service.argv)
        env = os.environ | {"OPENAI_API_KEY": self.secrets.get(API_KEY, "")}
        if service.is_haproxy:
            env["LD_LIBRARY_PATH"] = str(trees.haproxy() / "lib")
            argv = [os.environ.get("K3PROV_HAPROXY") or trees.haproxy() / "bin/haproxy"]
        elif program == "nginx":
            argv = [trees.nginx() / "nginx"]
        else:
            argv = [environments.router() / "bin/python", "-m", "vllm_router.launch_router"]
            arguments += ["--prometheus-port", self._moved["29000"]]
        with (self.folder / f"{name}.log").open("a") as log:
            process = subprocess.Popen([*argv, *arguments], cwd=self.folder, env=env, stdout=log, stderr=log)
        self.processes[name] = process
        for _ in range(600):
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", service.ports[0])) == 0:
                    return
            if process.poll() is not None:
                break
            time.sleep(0.05)
        raise LabError(f"the {name} did not start:\n{self.log(name)}")

    def reload(self, name: str) -> None:
        """Returns once new workers run."""
        process = self.processes[name]
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        before = set(children.read_text().split())
        process.send_signal(signal.SIGUSR2 if self.services[name].is_haproxy else signal.SIGHUP)
        for _ in range(200):
            time.sleep(0.05)
            if set(children.read_text().split()) - before:
                time.sleep(0.5)  # the old ones take connections for a moment more
                return
        raise LabError(f"the {name} did not reload:\n{self.log(name)}")

    def stop(self, name: str) -> None:
        self.processes[name].terminate()
        try:
            self.processes[name].wait(2)
        except subprocess.TimeoutExpired:
            self.processes[name].kill()
            self.processes[name].wait()

    def log(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text()

    def _localized(self, text: str) -> str:
        text = re.sub(rf"(/tmp|{paths.SECRET_FILES}|{paths.CONFIG}/\w+\.d)/", f"{self.folder}/", text)
        text = text.replace(_SOCKET, "unix@" + Path(self.socket).name)  # a socket's path must be short
        return re.sub(rf"(?<=:)({'|'.join(_FIXED_PORTS)})\b", lambda port: self._moved[port[0]], text)


@contextmanager
def running_front(
    folder: Path, pools: Mapping[str, Sequence[str]], engine_port: int, **settings: Any
) -> Iterator[Front]:
    front = Front(folder, pools, engine_port)
    front.configure(**settings)
    with ExitStack() as started:
        for name in (name for name in ("balancer", "router", "gateway") if name in front.services):
            started.callback(lambda name=name: name in front.processes and front.stop(name))
            front.start(name)
        yield front
