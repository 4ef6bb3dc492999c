"""The lab's command line: `python -m tests.lab COMMAND`, from the repository's root."""

import argparse
import subprocess
import sys
from pathlib import Path

from . import cluster, environments, lease, programs
from .names import IMAGES, KINDS, VISION_MODEL_PATH
from .programs import unavailable
from .shell import LabError, say


def _available(_: argparse.Namespace) -> int:
    reason = unavailable()
    if reason:
        print(reason)
    return 1 if reason else 0


def _setup(options: argparse.Namespace) -> int:
    cluster.setup(["standin", *options.images])
    programs.install("shellcheck")  # for the scripts that `export` writes
    return 0


def _python(options: argparse.Namespace) -> int:
    print((environments.router() if options.router else environments.vllm()) / "bin/python")
    return 0


def _up(options: argparse.Namespace) -> int:
    shared = {VISION_MODEL_PATH: environments.vision_model()} if options.vision else None
    lab = cluster.up(options.hosts, options.images, options.owner or lease.caller(), shared)
    if options.inventory:
        lab.write_inventory(options.inventory)
    for host in lab.hosts:
        print(host.name, host.address, host.kind)
    return 0


def _ssh(options: argparse.Namespace) -> int:
    return subprocess.call([*cluster.current().host(options.host).ssh_argv(), *options.words])


def _down(options: argparse.Namespace) -> int:
    # A machine that cannot run the lab has none to take down.
    if not unavailable():
        cluster.down(force=options.force)
    return 0


def _names(text: str) -> list[str]:
    return [name for name in text.split(",") if name]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m tests.lab", description="Test hosts for k3prov.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    commands.add_parser("available", help="say whether the lab can run here").set_defaults(act=_available)

    setup = commands.add_parser("setup", help="install and build what the lab needs")
    setup.set_defaults(act=_setup, images=[])
    extras = {
        "vllm": "also real vLLM and a model",
        "router": "also real vllm-router and HAProxy",
        "gateway": "also nginx",
    }
    for image, text in extras.items():
        setup.add_argument(f"--{image}", dest="images", action="append_const", const=image, help=text)

    python = commands.add_parser("python", help="print the path of a Python that imports real vLLM")
    python.set_defaults(act=_python)
    python.add_argument("--router", action="store_true", help="one that imports vllm_router instead")

    up = commands.add_parser("up", help="boot hosts")
    up.set_defaults(act=_up)
    up.add_argument("--hosts", type=_names, required=True, help=f"a kind for each host: {','.join(KINDS)}")
    up.add_argument("--images", type=_names, default=["standin"], help=f"any of {','.join(IMAGES)}")
    up.add_argument("--vision", action="store_true", help="give the hosts a model that reads images")
    up.add_argument("--inventory", type=Path, help="where to write an Ansible inventory")
    up.add_argument("--owner", type=int, metavar="PID", help="the holder (default: molecule, or the parent)")

    ssh = commands.add_parser("ssh", help="run a command on a host, as root")
    ssh.set_defaults(act=_ssh)
    ssh.add_argument("host")
    ssh.add_argument("words", nargs=argparse.REMAINDER, metavar="CMD")

    down = commands.add_parser("down", help="remove the hosts")
    down.set_defaults(act=_down)
    down.add_argument("--force", action="store_true", help="even if another live run holds the lab")
    return parser


def main() -> int:
    """Run one command, and return its exit status."""
    options = _parser().parse_args()
    try:
        return int(options.act(options))
    except LabError as error:
        say(str(error))
        return 1


if __name__ == "__main__":
    sys.exit(main())
