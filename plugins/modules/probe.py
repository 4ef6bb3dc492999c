#!/usr/bin/python
"""Reads files and runs read-only commands on a host. It parses nothing.

This is a module of Ansible's JSONARGS kind. Unpacking and compiling AnsibleModule would cost a host more
than all the reading does, and needs room on its disk.
"""

from __future__ import annotations

import sys

# A pipelined script would import from the login's folder first.
if __name__ == "__main__" and "" in sys.path:
    sys.path.remove("")

import contextlib
import glob
import hashlib
import json
import os
import re
import shlex
import shutil
import signal
import stat
import subprocess
import threading
import time
from itertools import islice
from typing import Any, Callable

DOCUMENTATION = r"""
module: probe
short_description: Read a host once, without changing it
description:
  - Collects the files and command output that k3prov checks a host by, and turns them into facts on the
    controller. A host with C(k3prov_recording) is read from that file instead.
  - A host that does not answer is a result, not a failure, so that one run reports every host.
options:
  read:
    description:
      - V(everything) is for plans and checks. V(recording) also keeps it for M(k3prov.cluster.bundle).
      - V(units) reads only what is deployed. V(logs) adds the services' last lines.
      - V(history) reads the logs of changes and of restarts.
      - V(status) adds the facts that a plan rests on, and asks each server for a completion.
    type: str
    choices: [everything, recording, units, status, logs, history]
    default: everything
  ask:
    description: With V(everything), also ask each running server for a completion, in the same call.
    type: bool
    default: false
notes:
  - The action plugin passes the host the C(files) (glob patterns) and C(commands) to read within C(deadline)
    seconds, and in C(digest_of) the secret files of which only a hash is returned.
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Read the host
  k3prov.cluster.probe:
  register: _probe_host
"""

_ARGUMENTS = r"""<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>"""
_MAX_BYTES = 8 * 2**20
# /proc/sys allocates all that a read asks for, and refuses a large one. Some files give a page at a time.
_CHUNK_BYTES = 4096
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/rocm/bin"
_RPM_DATABASES = ("/var/lib/rpm/rpmdb.sqlite", "/var/lib/rpm/Packages")
_LIBRARY = re.compile(r"/lib[^/]*\.so(\.[0-9]+)*$")
# The rest of these files may hold secrets, also in a comment or a second assignment on the same line.
_ONLY_LINES = {
    "/etc/environment": r"(?m)^[^#=\n]*\b(?:(?:NCCL|RCCL|OFI_NCCL|FI)_\w+|LD_LIBRARY_PATH)[ \t]*="
    r".*?(?=[ \t]#|[; \t][ \t]*(?:export[ \t]+)?\w+=|$)"
}


def read_file(path: str) -> str | dict[str, str]:
    try:
        # Opening a device can have effects, and a library is large, so only their presence is recorded.
        if not stat.S_ISREG(os.stat(path).st_mode) or _LIBRARY.search(path):
            return ""
        with open(path, "rb", buffering=0) as file:
            chunks = iter(lambda: file.read(_CHUNK_BYTES), b"")
            text = b"".join(islice(chunks, _MAX_BYTES // _CHUNK_BYTES)).decode(errors="replace")
        return "\n".join(re.findall(_ONLY_LINES[path], text)) if path in _ONLY_LINES else text
    except OSError as error:
        return {"error": error.strerror or str(error)}


def would_change_host(argv: list[str], program: str) -> bool:
    """rpm and Podman create their storage when they are asked about it and have none."""
    if argv[0] == "rpm":
        return not any(map(os.path.exists, _RPM_DATABASES))
    if argv[0] != "docker" or argv[1:] == ["--version"]:
        return False
    if "podman" in os.path.basename(os.path.realpath(program)):
        return True
    try:
        with open(program, "rb") as file:
            start = file.read(4096)
    except OSError:
        return False
    return start.startswith(b"#!") and b"podman" in start


def run_command(command: str, deadline: float) -> dict[str, Any] | None:
    """None where the program is not installed."""
    argv = shlex.split(command)
    search = f"{os.environ.get('PATH', '')}:{_SYSTEM_PATH}".lstrip(":")
    # A script's last word names the tool that it is about.
    target = argv[-1:] if argv[0] == "sh" else argv
    program, tool = shutil.which(argv[0], path=search), shutil.which(target[0], path=search)
    if program is None or tool is None or would_change_host(target, tool):
        return None
    try:
        process = subprocess.Popen(
            [program, *argv[1:]],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, "LC_ALL": "C", "PATH": search, "PYTHONDONTWRITEBYTECODE": "1"},
            start_new_session=True,
        )
    except OSError as error:
        return {"rc": 126, "stdout": "", "stderr": error.strerror}
    try:
        streams = process.communicate(timeout=deadline)
        status: int | None = process.returncode
    except subprocess.TimeoutExpired as expired:
        # A tool stuck on a faulty GPU may not die even now, so it is not waited for.
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        streams, status = (expired.stdout or b"", expired.stderr or b""), None
    stdout, stderr = (stream[:_MAX_BYTES].decode(errors="replace") for stream in streams)
    return {"rc": status, "stdout": stdout, "stderr": stderr}


def collect(
    patterns: list[str],
    commands: list[str],
    deadline: float,
    callbacks: dict[str, Callable[[str], Any]] | None = None,
) -> dict[str, Any]:
    """All reads run at once, so one that hangs costs the deadline and hides nothing else.

    `callbacks` maps a command to a callback for its output, which adds results and limits its own time.
    """
    callbacks = callbacks or {}
    files: dict[str, Any] = {}
    results: dict[str, Any] = {command: {"rc": None, "stdout": "", "stderr": ""} for command in commands}
    ended: dict[str, float] = {}
    replies: dict[str, Any] = {}

    def read_matches(pattern: str) -> None:
        for path in sorted(glob.glob(pattern)):
            files[path] = {"error": "the read did not end in time"}
            files[path] = read_file(path)

    def run(command: str) -> None:
        results[command] = run_command(command, deadline)
        ended[command] = time.monotonic()
        if command in callbacks and results[command]:
            replies.update(callbacks[command](results[command]["stdout"]))

    jobs: list[tuple[Callable[[str], None], str]] = [(run, command) for command in commands]
    jobs += [(read_matches, pattern) for pattern in patterns]
    threads = [threading.Thread(target=job, args=(item,), daemon=True) for job, item in jobs]
    end = time.monotonic() + deadline + 1
    for thread in threads:
        thread.start()
    for thread, (_, item) in zip(threads, jobs):
        thread.join(max(end - time.monotonic(), 0))
        if item in callbacks and item in ended:
            thread.join()
    # The age lets the controller tell when the host's clock was read, however slow the other reads were.
    now = time.monotonic()
    aged = {key: {**result, "age_s": now - ended.get(key, now)} for key, result in results.items() if result}
    return {"files": dict(files), "commands": aged | replies}


def digest(path: str) -> str | None:
    content = read_file(path)
    return hashlib.sha256(content.encode()).hexdigest() if isinstance(content, str) else None


def read_host(options: dict[str, Any]) -> dict[str, Any]:
    """`for_each_unit` adds a command for each deployed unit, and `question` requests completions."""
    commands, callbacks = list(options["commands"]), {}
    if per_unit := options.get("for_each_unit"):
        units = [os.path.basename(path) for path in glob.glob(per_unit["files"])]
        commands += [per_unit["command"].replace(per_unit["mark"], shlex.quote(unit)) for unit in units]
    if question := options.get("question"):
        completion: dict[str, Any] = {"__name__": __name__}
        exec(options["completion_program"], completion)  # k3prov/agent/completion.py
        callbacks[question["units"]] = lambda units: completion["check_services"](question, units)
    result = collect(options["files"], list(dict.fromkeys(commands)), options["deadline"], callbacks)
    return result | {"digests": {path: digest(path) for path in options["digest_of"]}}


if __name__ == "__main__":
    # As one string, which Ansible need not walk through.
    print(json.dumps({"changed": False, "found": json.dumps(read_host(json.loads(_ARGUMENTS)))}))
