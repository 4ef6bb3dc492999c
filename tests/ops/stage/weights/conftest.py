import os

import pytest

from tests.in_lab.support import require_lab
from tests.lab import environments
from tests.lab import hub as hubs
from tests.ops.stage.weights.rig import ENGINE, Rig


@pytest.fixture
def rig(tmp_path, monkeypatch):
    """Makes loopback hosts, whose hub is a closed port unless a test names one."""
    for name in [name for name in os.environ if name.startswith("HF_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    made = []
    yield lambda count, **settings: made.append(Rig(tmp_path, count, **settings)) or made[-1]
    for each in made:
        each.close()


@pytest.fixture
def hub():
    with hubs.serving() as served:
        yield served


@pytest.fixture
def client(tmp_path, monkeypatch):
    """A `docker` that runs Hugging Face's client on this machine. Returns the setting that selects it."""
    require_lab()
    engine = tmp_path / "bin" / "docker"
    engine.parent.mkdir()
    engine.write_text(
        ENGINE.format(packages=environments.hub_client(), home=tmp_path / "hf", python=environments.PYTHON)
    )
    engine.chmod(0o755)
    monkeypatch.setenv("PATH", f"{engine.parent}:{os.environ['PATH']}")
    return {"extra_env": {"HF_XET_HIGH_PERFORMANCE": "1"}}
