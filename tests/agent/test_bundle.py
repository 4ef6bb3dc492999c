"""How the agent's code gets to a host: in a bundle, or with an Ansible module."""

import ast
import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from k3prov import agent
from k3prov.agent import bundle
from tests.support import BIN, run

FOLDER = Path(agent.__file__).parent
MODULES = [path for path in FOLDER.rglob("*.py") if path.name != "__init__.py"]


def test_the_agent_imports_only_itself_and_the_standard_library():
    for path in MODULES:
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 9))):
            if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
                assert {name.split(".")[0] for name in names} <= sys.stdlib_module_names, path


@pytest.fixture(params=["this", "3.9"])
def python(request):
    found = os.environ.get("K3PROV_PYTHON39") or shutil.which("python3.9")
    if request.param == "this":
        found = sys.executable
    elif not found:
        pytest.skip("needs python3.9 on PATH, or its path in K3PROV_PYTHON39")
    return lambda code, stdin: run(found, "-I", "-S", "-c", code, stdin=stdin, env={"PYENV_VERSION": "3.9"})


def test_every_module_loads_from_its_bundle_alone(python):
    names = [".".join(path.relative_to(FOLDER).with_suffix("").parts) for path in MODULES]
    load_each = """
import json, os, sys, types
for name, program in json.load(sys.stdin).items():
    if not os.fork():
        sys.modules["entry"] = module = types.ModuleType("entry")
        exec(program, vars(module))
        print(name, flush=True)
        os._exit(0)
    os.wait()
"""
    result = python(load_each, json.dumps({name: bundle.program(name) for name in names}))
    assert result.stdout.split() == names, result.stderr


def test_a_bundle_can_bundle_a_module_that_it_holds(python):
    program = bundle.program("weights.hub") + "print(program('weights.client'), end='')"
    result = python("import sys; exec(sys.stdin.read())", program)
    assert result.stdout == (FOLDER / "weights/client.py").read_text()


def test_the_watchdogs_modules_can_share_one_folder():
    names = [name.rpartition(".")[2] for name in bundle.sources("watchdog.main")]
    assert len({*names, "run"}) == len(names) + 1


@pytest.mark.parametrize(
    ("module", "entry"),
    [
        ("host_weights", "weights.job"),
        ("host_image", "image.spread.job"),
        ("host_compile_cache", "compile_cache.job"),
    ],
)
def test_ansible_ships_the_job_with_the_module_that_starts_it(module, entry, tmp_path):
    env = {"ANSIBLE_KEEP_REMOTE_FILES": "1", "ANSIBLE_REMOTE_TMP": str(tmp_path), "ANSIBLE_PIPELINING": "0"}
    result = run(BIN / "ansible", "localhost", "-m", f"k3prov.cluster.{module}", env=env, expect=2)
    assert "missing required arguments: operation" in result.stdout
    (payload,) = tmp_path.glob("*/AnsiballZ_*.py")
    run(sys.executable, payload, "explode")
    (shipped,) = tmp_path.rglob("module_utils/agent")
    for name, source in bundle.sources(entry).items():
        assert (shipped / f"{name.replace('.', '/')}.py").read_text() == source
