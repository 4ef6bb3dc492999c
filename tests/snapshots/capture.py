"""Run the CLI on an inventory, and turn its output into the text of a snapshot. No host is contacted."""

import difflib
import json
import re
from pathlib import Path

import yaml

from tests.plan.gateway.certificates import write_certificate
from tests.shared import ROOT
from tests.support import k3prov_json, prefixed
from tools.machines import machine

HERE = Path(__file__).parent
EXPECTED = HERE / "expected"
INVENTORIES = {path.parent.name: path for path in sorted(ROOT.glob("inventories/*/hosts.yml"))}
INVENTORIES["gateway"] = HERE / "gateway.yml"
SNAPSHOTS = [f"{name}.{kind}.txt" for name in INVENTORIES for kind in ("plan", "files")]

_COMMENT = re.compile(r"^[ \t]*#.*\n", re.MULTILINE)
# Copies of the project's own files, which no inventory changes.
_COPIED = re.compile(r".*/(watchdog|proxy-watchdog|vllm)\.d/.*\.py|prometheus/(alerts\.yml|dashboard\.json)")


def capture(snapshot, scratch):
    """The text that one of SNAPSHOTS should have. `scratch` is a folder to work in."""
    name, kind, _ = snapshot.split(".")
    inventory = INVENTORIES[name]
    scratch.mkdir(exist_ok=True)
    recorded = (inventory.parent / ".recordings").is_dir()
    settings = write_certificate(scratch) if name == "gateway" else {}
    if kind == "files" and not recorded:
        settings["recording"] = _write_recordings(inventory, scratch)
    arguments = ["-i", inventory, "-e", json.dumps(prefixed(settings))]
    if kind == "plan":
        return _plan_text(k3prov_json("plan", *arguments, *([] if recorded else ["--offline"]), cwd=scratch))
    assert k3prov_json("apply", *arguments, "--out", scratch / "out", cwd=scratch)["recorded"]
    return _files_text(scratch / "out")


def _write_recordings(inventory, folder):
    """Record a healthy machine for each host, and return the value of k3prov_recording."""
    groups = yaml.safe_load(inventory.read_text()).values()
    variables = {key: value for group in groups for key, value in group.get("vars", {}).items()}
    for group in groups:
        for host, connection in group.get("hosts", {}).items():
            number = int(connection["ansible_host"].rpartition(".")[2])
            recording = machine(variables["k3prov_hardware"], host, number).recording
            (folder / f"{host}.json").write_text(recording.dumps())
    return f"{folder}/{{{{ inventory_hostname }}}}.json"


def _plan_text(plan):
    """The whole document, with each host's services in sections of their own."""
    hosts = plan["hosts"].items()
    outline = plan | {"hosts": {host: part | {"services": list(part["services"])} for host, part in hosts}}
    parts = [("plan", "--json", outline)]
    parts += [(host, name, service) for host, part in hosts for name, service in part["services"].items()]
    return _sections((owner, name, json.dumps(value, indent=2) + "\n") for owner, name, value in parts)


def _files_text(out):
    paths = sorted(path.relative_to(out).as_posix() for path in out.rglob("*") if path.is_file())
    return _sections(
        (*path.split("/", 1), _COMMENT.sub("", (out / path).read_text()))
        for path in paths
        if not _COPIED.fullmatch(path)
    )


def _sections(parts):
    """Each (host, name, text) in full the first time, then as a diff from the last host with that name."""
    sections, previous = [], {}
    for host, name, text in parts:
        if name in previous:
            other_host, other_text = previous[name]
            diff = list(difflib.unified_diff(other_text.splitlines(True), text.splitlines(True), n=0))[2:]
            relation = "differs from" if diff else "same as"
            sections.append(f"==> {host} {name} ({relation} {other_host})\n{''.join(diff)}")
        else:
            sections.append(f"==> {host} {name}\n{text}")
        previous[name] = host, text
    return "\n".join(sections)
