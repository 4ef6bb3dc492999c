from types import SimpleNamespace

import pytest

from k3prov.agent.prune import agent, weights
from tests.ops.prune.host import FolderHost


@pytest.fixture
def host(tmp_path, monkeypatch):
    """It has Docker with no images. A test may fill `containers`, and `jobs` with units that stage."""
    made = FolderHost(tmp_path.resolve())
    made.containers, made.jobs = [], ""
    no_images = SimpleNamespace(items=list, forget_missing=lambda: None)
    monkeypatch.setattr(agent, "which", lambda name: name == "docker")
    monkeypatch.setattr(agent, "list_containers", lambda _: made.containers)
    monkeypatch.setattr(agent, "HeldImages", lambda *_: no_images)
    monkeypatch.setattr(agent, "output", lambda *_: made.jobs)
    # In a container, the temporary folder may look like one that is shared from outside.
    monkeypatch.setattr(weights, "storage_of", lambda _: ("/", None))
    return made
