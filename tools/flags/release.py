"""One vLLM release, from its makers' wheel, which holds both the Python parser and `vllm-rs`.

All releases share the torch and the other packages of the lab's environment.
"""

import importlib.metadata
import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import Any

from tests.lab import environments
from tests.lab.cache import cached
from tests.lab.shell import LabError, call, tail

ROOT = Path(__file__).resolve().parents[2]
_MOST_MISSING = 10


def unpacked(version: str) -> Path:
    """Return a folder to put on PYTHONPATH."""

    def build(folder: Path) -> None:
        call(
            sys.executable,
            "-m",
            "pip",
            "download",
            "--no-deps",
            "--only-binary=:all:",
            f"--dest={folder}",
            f"vllm=={version}",
        )
        (wheel,) = folder.glob("*.whl")
        with zipfile.ZipFile(wheel) as archive:
            # The GPU kernels are nearly all of its size.
            archive.extractall(folder, [name for name in archive.namelist() if not name.endswith(".so")])
        wheel.unlink()
        (folder / "vllm/vllm-rs").chmod(0o755)
        _add_missing_packages(folder)

    return cached(f"vllm-wheel-{version}", build, environments.VLLM_WHEEL.read_text())


def _add_missing_packages(folder: Path) -> None:
    """Only those of the wheel's requirements that its parser imports. The others would bring CUDA."""
    (wheel,) = importlib.metadata.distributions(name="vllm", path=[str(folder)])
    requirements = {
        re.split(r"[^\w.-]", line)[0].lower().replace("-", "_"): line for line in wheel.requires or []
    }
    for _ in range(_MOST_MISSING):
        done = _inside(folder, "launches", [])
        missing = re.search(r"ModuleNotFoundError: No module named '(\w+)'\s*$", done.stderr)
        if not missing or missing[1] not in requirements:
            break
        pip = (environments.vllm() / "bin/python", "-m", "pip", "install", "--no-deps", f"--target={folder}")
        call(*pip, requirements[missing[1]])
    _answer(done)


def ask(version: str, question: str, data: object = None) -> Any:
    """Call the function `question` of inside.py with that release."""
    return _answer(_inside(unpacked(version), question, data))


def _inside(folder: Path, question: str, data: object) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [environments.vllm() / "bin/python", "-m", "tools.flags.inside", question],
        input=json.dumps(data),
        cwd=ROOT,
        env={"PYTHONPATH": str(folder), "HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1"},
        capture_output=True,
        text=True,
        timeout=3600,
        check=False,
    )


def _answer(done: subprocess.CompletedProcess[str]) -> Any:
    if done.returncode:
        raise LabError(f"vLLM's parser did not run:\n{tail(done.stderr)}")
    return json.loads(done.stdout.splitlines()[-1])
