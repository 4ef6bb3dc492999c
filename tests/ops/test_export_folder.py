import json
from pathlib import Path

import pytest

from k3prov.common.errors import InputError
from k3prov.ops.export.folder import INDEX, write_export


def _contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.name != INDEX}


def test_a_new_export_replaces_the_earlier_one_and_keeps_other_files(tmp_path):
    write_export(tmp_path, {"a": "1", "b": "1", "c": "1"})
    (tmp_path / "secrets.env").write_text("mine")
    assert write_export(tmp_path, {"a": "1", "b": "2"}) == (["b"], ["c"])
    assert _contents(tmp_path) == {"a": "1", "b": "2", "secrets.env": "mine"}
    assert write_export(tmp_path, {"a": "1", "b": "2"}) == ([], [])


@pytest.mark.parametrize("name", ["edited", "stale", "new"])
def test_nothing_changes_if_someone_elses_content_would_be_lost(tmp_path, name):
    write_export(tmp_path, {"a": "1", "edited": "1", "stale": "1"})
    (tmp_path / name).write_text("mine")
    before = _contents(tmp_path)
    with pytest.raises(InputError, match=f"{name} in .* would be lost"):
        write_export(tmp_path, {"a": "2", "edited": "2", "new": "2"})
    assert _contents(tmp_path) == before


def test_a_full_disk_leaves_the_earlier_export(tmp_path, monkeypatch):
    write_export(tmp_path, {"a": "1", "b": "1"})
    write = Path.write_bytes
    monkeypatch.setattr(
        Path, "write_bytes", lambda p, data: write(Path("/dev/full") if p.name == "c" else p, data)
    )
    with pytest.raises(InputError, match="No space left"):
        write_export(tmp_path, {"a": "2", "c": "2"})
    assert _contents(tmp_path) == {"a": "1", "b": "1"}


def test_an_index_cannot_reach_outside_the_folder(tmp_path):
    write_export(tmp_path, {"a": "1"})
    (tmp_path / "out").mkdir()
    digest = json.loads((tmp_path / INDEX).read_text())["a"]
    (tmp_path / "out" / INDEX).write_text(json.dumps({"../a": digest}))
    assert write_export(tmp_path / "out", {"b": "1"}).removed == []
    assert (tmp_path / "a").exists()


def test_a_file_in_place_of_the_folder_is_an_error(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(InputError, match=r"cannot write to .*out: Not a directory"):
        write_export(tmp_path / "out", {"a": "1"})
