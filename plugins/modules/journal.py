"""Reads a host's journal, and returns the lines that match keywords, or the last or the new entries."""

from __future__ import annotations

import os
import re
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.agent.journal import last_entries, new_entries
from ..module_utils.agent.process import CommandError

DOCUMENTATION = r"""
module: journal
short_description: Read what the services and the kernel of a host have logged
description:
  - Comes after the role C(k3prov.cluster.probe), with C(probe_read) set to V(status) or V(logs).
  - The journal is filtered on the host, so that only the lines that may matter are transferred.
options:
  follow:
    description:
      - Print the lines of all the play's hosts as they come, merged by time, until the play is interrupted.
      - It takes a fork for each host.
    type: bool
    default: false
notes:
  - The action plugin passes the host the C(units) to read, by service. With C(keywords) the host returns the
    matching lines, also of the file C(saved_log). With C(lines), that many of each unit's last entries.
    Otherwise the entries after C(cursor), waiting up to C(wait) seconds for the first. These two leave out
    what is older than C(since), and k3prov's own probes if C(probes) is false.
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Read the journals
  k3prov.cluster.journal:
  register: _diagnose_journals
"""

_JOURNAL = ["journalctl", "--quiet", "--no-pager", "--all"]
_STAMPED = [*_JOURNAL, "--utc", "--output=short-iso-precise"]
_LINES_READ = 200_000
_MAX_LINE_BYTES = 8000
_IDS = b"0123456789abcdef-"
_CONTEXT_LINES = 3
_PER_SHAPE = 8
_MAX_SHAPES = 2000
_RUNS = 3
_NEW_RUN = re.compile(rb" systemd\[1\]: Starting k3prov")

Lines = list[tuple[int, bytes]]  # each with its number


def output(argv: list[str]) -> Iterator[bytes]:
    """Lines as they are printed. A program that is missing or fails prints none."""
    environment = {**os.environ, "LC_ALL": "C.UTF-8", "SYSTEMD_COLORS": "0"}
    pipes: dict[str, Any] = {"stdin": DEVNULL, "stdout": PIPE, "stderr": DEVNULL}
    with suppress(FileNotFoundError), Popen(argv, env=environment, **pipes) as process:
        try:
            yield from process.stdout or ()
        finally:
            process.kill()


class Excerpt:
    """One run's first and last few lines of each shape (the line without ids), with their context."""

    def __init__(self) -> None:
        self._first: dict[bytes, list[Lines]] = defaultdict(list)
        self._last: dict[bytes, deque[Lines]] = defaultdict(lambda: deque(maxlen=_PER_SHAPE))

    def add(self, shape: bytes, lines: Lines) -> None:
        shape = shape if shape in self._first or len(self._first) < _MAX_SHAPES else b""
        if len(self._first[shape]) < _PER_SHAPE:
            self._first[shape].append(lines)
        else:
            self._last[shape].append(lines)

    def lines(self) -> list[str]:
        groups = [group for saved_log in (*self._first.values(), *self._last.values()) for group in saved_log]
        ordered = sorted({line for group in groups for line in group})
        return [text.decode(errors="replace").rstrip() for _, text in ordered]


def filter_lines(lines: Iterable[bytes], keywords: list[bytes]) -> list[str]:
    runs = deque([Excerpt()], maxlen=_RUNS)
    recent: deque[tuple[int, bytes]] = deque(maxlen=_CONTEXT_LINES + 1)
    matches: dict[bytes, bool] = {}
    group: Lines = []  # the last match with its context, which grows by the lines after it
    last_match = -_CONTEXT_LINES - 1
    for number, raw in enumerate(lines):
        # A progress bar redraws itself after each carriage return; the last drawing counts.
        stamp, colon, message = raw.rstrip().partition(b": ")
        line = (stamp + colon + message.rpartition(b"\r")[2])[:_MAX_LINE_BYTES]
        shape = line.translate(None, _IDS)[:400]
        if shape not in matches:
            if len(matches) > 10 * _MAX_SHAPES:
                matches.clear()
            matches[shape] = any(map(line.lower().translate(None, b"0123456789").__contains__, keywords))
        recent.append((number, line))
        if matches[shape]:
            if _NEW_RUN.search(line):
                runs.append(Excerpt())
                recent = deque([(number, line)], maxlen=_CONTEXT_LINES + 1)
            group, last_match = list(recent), number
            runs[-1].add(shape, group)
        elif number - last_match <= _CONTEXT_LINES:
            group.append((number, line))
    return [line for run in runs for line in run.lines()]


def excerpts(units: dict[str, str], saved_log: str | None, keywords: list[bytes]) -> dict[str, Any]:
    limit = f"--lines={_LINES_READ}"
    result = {
        name: filter_lines(output([*_STAMPED, limit, f"--unit={unit}"]), keywords)
        for name, unit in units.items()
    }
    kernel = filter_lines(output([*_STAMPED, limit, "--dmesg"]), keywords)
    kernel = kernel or filter_lines(output(["dmesg", "--time-format=iso"]), keywords)
    saved: list[str] = []
    if saved_log:
        with suppress(OSError), open(saved_log, "rb") as file:
            saved = filter_lines(file, keywords)
    return {"services": result, "kernel": kernel, "saved_log": saved}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "units": {"type": "dict", "required": True},
            "keywords": {"type": "list", "elements": "str"},
            "saved_log": {"type": "str"},
            "cursor": {"type": "str"},
            "wait": {"type": "float", "default": 0},
            "lines": {"type": "int"},
            "since": {"type": "str"},
            "probes": {"type": "bool", "default": True},
        },
        supports_check_mode=True,
    )
    options = module.params
    selection = options["since"], options["probes"]
    if options["keywords"]:
        result = excerpts(options["units"], options["saved_log"], list(map(str.encode, options["keywords"])))
    elif options["lines"]:
        result = {"services": last_entries(options["units"], options["lines"], *selection)}
    else:
        try:
            result = new_entries(options["units"], options["cursor"], options["wait"], *selection)
        except CommandError as error:
            module.fail_json(msg=str(error))
    module.exit_json(changed=False, now=time.time(), **result)


if __name__ == "__main__":
    main()
