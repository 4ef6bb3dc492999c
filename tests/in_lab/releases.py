"""Earlier releases of k3prov, from Git's history."""

import subprocess
import sys

import pytest

from tests.shared import ROOT
from tests.support import run


def release(commit, folder):
    """Runs an earlier release's CLI, with its own playbooks and plugins."""
    folder.mkdir()
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs {commit} in Git's history: {archive.stderr.decode().strip()}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    env = {"PYTHONPATH": f"{folder}:{folder}/playbooks/collections"}
    imported = run(sys.executable, "-P", "-c", "import k3prov; print(k3prov.__file__)", env=env).stdout
    assert imported.startswith(str(folder))
    return lambda *arguments: run(sys.executable, "-P", "-m", "k3prov", *arguments, cwd=folder, env=env)
