"""Ways to run k3prov as operators do: killed half way, or on a terminal."""

import os
import re
import signal
import subprocess
from contextlib import contextmanager

from tests.shared import ROOT
from tests.support import BIN


@contextmanager
def stopped_at(task, inventory, *arguments, command="apply"):
    """A command that is frozen as it begins a task, and killed at the end."""
    playbook = ROOT / "playbooks" / f"{command}.yml"
    with subprocess.Popen(
        [BIN / "ansible-playbook", "-i", inventory, playbook, "-e", "k3prov_yes=true", *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | {"PYTHONUNBUFFERED": "1"},
        cwd=inventory.parent,
    ) as run:
        try:
            assert any(re.match(rf"TASK \[.*{task}", line) for line in run.stdout), f"no task {task}"
            run.send_signal(signal.SIGSTOP)
            yield
        finally:
            run.kill()


def on_a_terminal(answer, *arguments):
    """k3prov with a terminal for its input, on which `answer` has been typed."""
    keyboard, terminal = os.openpty()
    try:
        os.write(keyboard, f"{answer}\n".encode())
        argv = [BIN / "k3prov", *map(str, arguments)]
        return subprocess.run(argv, stdin=terminal, capture_output=True, text=True, timeout=600)
    finally:
        os.close(keyboard)
        os.close(terminal)
