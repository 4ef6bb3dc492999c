"""A host in a folder. Staging's writer and prune's agent are the real ones; the runtime is made up."""

import json
from pathlib import Path
from types import SimpleNamespace

from k3prov.agent.prune.agent import PruneAgent
from k3prov.agent.weights.base import HostPaths
from k3prov.agent.weights.listing import File
from k3prov.agent.weights.local_model import LocalModel
from k3prov.agent.weights.spec import Task
from k3prov.agent.weights.store import Store
from k3prov.ops.prune.holdings import parse_holdings
from tests import lab
from tests.lab.hub import checkpoint, etag

MODEL = lab.MODEL_ID
A, B, C = ("a" * 40, "b" * 40, "c" * 40)
SHARED, SHARD = "model-00001-of-00003.safetensors", "model-00002-of-00003.safetensors"
_PROGRESS = SimpleNamespace(read=lambda *_: None, received=lambda *_: None)


def files_at(commit):
    """Every revision has the same first shard."""
    return checkpoint(size=2000, seed=ord(commit[0])) | {SHARED: checkpoint(size=2000)[SHARED]}


class FolderHost:
    def __init__(self, root):
        self.root, self.model_path, self.archives = root, None, []
        self.state, cache = root / "var/lib/k3prov", root / "root/.cache/huggingface"
        self.paths = HostPaths(str(self.state), str(cache), str(root / "run"))
        self.cached = cache / "hub" / f"models--{MODEL.replace('/', '--')}"

    def write(self, name, text="text"):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text if isinstance(text, str) else json.dumps({"format": 1} | text))
        return path

    def stage(self, commit, only=None, shared=False):
        """Returns the revision's folder. With `only`, staging is given up after that many files."""
        contents = files_at(commit)
        files = [File(name, len(data), etag(name, data)) for name, data in sorted(contents.items())]
        task = Task(MODEL, "main", commit, self.model_path, files, shared=shared)
        local = LocalModel(task, self.paths, "n1", Store(self.paths), _PROGRESS)
        local.writer.begin()
        for file in files:
            local.check(file)
        for number, file in enumerate(local.wanted):
            local.writer.incoming.mkdir(parents=True, exist_ok=True)
            (arrived := local.writer.incoming / "arrived").write_bytes(contents[file.name])
            if number == only:
                return local.folder
            local.accept(file, arrived, file.digest, None)
        local.record()
        return local.folder

    @property
    def agent(self):
        return PruneAgent(self.model_path, self.archives, self.root)

    def holdings(self):
        return parse_holdings(json.loads(json.dumps(self.agent.read())))

    def item(self, place):
        (item,) = (item for item in self.holdings().items if item.place == str(place))
        return item

    def remove(self, *items):
        return self.agent.remove([item.key for item in items], self.holdings().digest)["errors"]

    def remove_all(self, *kinds):
        return self.remove(*(item for item in self.holdings().items if item.kind in kinds and not item.keep))


def is_complete(folder, commit):
    paths = {name: Path(folder, name) for name in files_at(commit)}
    return all(
        paths[name].exists() and paths[name].read_bytes() == data for name, data in files_at(commit).items()
    )


def tree(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir())
