"""Install the wheel beside the oldest and the newest ansible-core, and run the playbooks' tests on each.

Arguments are pytest's, in place of the usual tests. The newest ansible-core needs a newer Python than the
oldest: it is taken from NEWEST_PYTHON, or else installed from conda-forge with micromamba.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
OLDEST = "ansible-core==2.19.0"
NEWEST, PYTHON_FOR_NEWEST = "ansible-core", "python=3.14"
TESTS = ["tests/recorded/test_apply.py", "tests/recorded/test_collection.py", "tests/recorded/test_errors.py"]


def call(*argv: object) -> None:
    subprocess.run(list(map(str, argv)), cwd=ROOT, check=True)


def newest_python(work: Path) -> str:
    if named := os.environ.get("NEWEST_PYTHON"):
        return named
    if not shutil.which("micromamba"):
        sys.exit(f"Set NEWEST_PYTHON to an interpreter such as {PYTHON_FOR_NEWEST}, or install micromamba.")
    call("micromamba", "create", "-q", "-y", "-p", work / "python", "-c", "conda-forge", PYTHON_FOR_NEWEST)
    return str(work / "python/bin/python")


def passes(python: str, requirement: str, wheel: Path, folder: Path) -> bool:
    call(python, "-m", "venv", folder)
    call(folder / "bin/pip", "install", "--quiet", wheel, requirement, "pytest", "hypothesis")
    shown = "import sys, ansible.release as core; print('ansible-core', core.__version__, 'on', sys.version)"
    call(folder / "bin/python", "-c", shown)
    command = [str(folder / "bin/python"), "-m", "pytest", "-q", *(sys.argv[1:] or TESTS)]
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


def main() -> None:
    os.environ.pop("PYTHONPATH", None)
    with tempfile.TemporaryDirectory(prefix="k3prov-ansible-") as scratch:
        work = Path(scratch)
        call(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", work, ROOT)
        (wheel,) = work.glob("*.whl")
        oldest = passes(sys.executable, OLDEST, wheel, work / "oldest")
        newest = passes(newest_python(work), NEWEST, wheel, work / "newest")
    sys.exit(not (oldest and newest))


if __name__ == "__main__":
    main()
