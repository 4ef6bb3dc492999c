"""Which files on a host are k3prov's, and what their removal leaves."""

import os
import shutil
from pathlib import Path

import pytest

from k3prov.agent.prune import folders
from k3prov.agent.prune.containers import HostContainer
from k3prov.agent.weights.base import StageError
from k3prov.agent.weights.mounts import Mount
from k3prov.agent.weights.store import Store
from k3prov.common import paths
from k3prov.ops.capacity import load
from k3prov.render.watchdog import SAVED_LOGS
from k3prov.render.weights import COMPILE_CACHE
from tests.ops.prune.host import MODEL, SHARD, SHARED, A, B, C, files_at, is_complete, tree
from tests.ops.stage.weights.rig import fill

NO_RECORD = "k3prov has no record of fetching it"


def test_a_revision_goes_without_the_blobs_that_another_shares_and_can_be_staged_again(host):
    old, new = host.stage(A), host.stage(B)
    host.write("var/lib/k3prov/weights-pins.json", {"serial": 2, "pins": {f"{MODEL}@main": B}})
    assert host.remove(host.item(old)) == {}
    assert not old.exists() and is_complete(new, B)
    assert set((host.cached / "blobs").iterdir()) == {path.resolve() for path in new.iterdir()}
    assert (host.cached / "refs/main").read_text() == B
    assert [entry.commit for entry in Store(host.paths).entries.values()] == [B]
    assert is_complete(host.stage(A), A)
    assert host.remove_all("weights") == {} and not host.cached.exists()


def test_weights_that_were_only_verified_or_staged_by_a_release_stay(host):
    theirs = host.stage(A)
    (host.state / "weights/fetched.json").unlink()
    host.stage(A)
    ours = host.stage(B)
    assert host.remove(host.item(theirs), host.item(ours)) == {host.item(theirs).key: NO_RECORD}
    assert is_complete(theirs, A) and not ours.exists()


def test_a_blob_that_k3prov_only_linked_or_repaired_stays(host):
    theirs = host.stage(A)
    (host.state / "weights/fetched.json").unlink()
    blobs = [(theirs / name).resolve() for name in (SHARED, SHARD)]
    blobs[1].write_bytes(b"damaged")
    shutil.rmtree(theirs)
    (host.cached / "refs/main").unlink()
    assert host.remove(host.item(host.stage(A))) == {}
    assert [blob.read_bytes() for blob in blobs] == [files_at(A)[SHARED], files_at(A)[SHARD]]


def test_a_folder_of_the_users_that_k3prov_completed_stays(host):
    folder = fill(host.root / "data", {name: data for name, data in files_at(A).items() if name != SHARD})
    host.model_path = str(folder)
    host.stage(A)
    host.model_path = None
    assert host.item(folder).keep.startswith("k3prov did not write config.json")


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1, "folders": [[1]], "files": 3}'])
def test_a_damaged_record_makes_everything_the_users(host, text):
    folder = host.stage(A)
    host.write("var/lib/k3prov/weights/fetched.json", text)
    assert host.item(folder).keep == NO_RECORD


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda folder: (folder / "README.md").write_text("mine"), "did not write README.md"),
        (lambda folder: (folder / "sub").symlink_to(folder.parent), "did not write sub"),
        (lambda folder: (folder / "../../refs/v1").write_text(A), "refs/v1 names it"),
        (
            lambda folder: fill(folder.parent / C, {"x": b""}).joinpath("y").symlink_to(folder / SHARD),
            "links",
        ),
    ],
)
def test_a_revision_that_the_user_has_touched_stays(host, change, reason):
    folder = host.stage(A)
    item = host.item(folder)
    change(folder)
    assert item.keep is None and reason in host.remove(item)[item.key]
    assert is_complete(folder, A)


def test_a_plain_folder_keeps_its_first_revision_while_the_inventory_names_it(host):
    root = host.root / "data/k3"
    host.model_path = str(root)
    root.mkdir(parents=True)
    _, second, third = map(host.stage, (A, B, C))
    assert host.item(root).keep == "k3prov_model_path names this folder"
    assert host.remove(host.item(second)) == {} and not second.exists() and is_complete(root, A)
    host.model_path = None
    assert host.remove(host.item(root)) == {}
    assert os.listdir(root) == [".k3prov"] and is_complete(third, C)


def test_a_copy_is_no_longer_needed_for_its_commit_once_the_model_path_has_it(host):
    cached = host.stage(A)
    host.model_path = str(host.root / "data")
    assert A in host.item(cached).marks
    moved = host.stage(A)
    assert A not in host.item(cached).marks and A in host.item(moved).marks


def test_shared_weights_stay(host):
    assert "shared filesystem" in host.item(host.stage(A, shared=True)).keep


@pytest.mark.parametrize("part", ["", "blobs", "snapshots"])
def test_no_link_leads_a_deletion_to_another_folder(host, part):
    folder, elsewhere = host.stage(A), host.root / "elsewhere"
    (host.cached / part).rename(elsewhere)
    (host.cached / part).symlink_to(elsewhere)
    before = tree(elsewhere)
    host.remove(*(item for item in host.holdings().items if item.kind == "weights"))
    assert before and tree(elsewhere) == before and (part == "blobs") != folder.exists()


def test_a_cache_that_was_behind_a_link_from_the_start_is_pruned(host):
    (disk := host.root / "disk").mkdir()
    (host.root / "root").symlink_to(disk)
    host.stage(A)
    assert host.remove_all("weights") == {} and tree(disk) == []


def test_a_download_that_was_given_up_and_a_removal_that_was_interrupted_are_finished(host):
    folder = host.stage(A, only=3)
    next(folder.iterdir()).resolve().unlink()
    assert [item.kind for item in host.holdings().items] == ["weights", "download", "files"]
    assert host.remove_all("weights", "download") == {} and tree(host.root / "root") == []


@pytest.mark.parametrize(
    ("name", "mount", "command", "is_kept"),
    [
        ("mine", "root/.cache", "", True),
        ("mine", f"root/.cache/huggingface/hub/models--{MODEL.replace('/', '--')}/snapshots/{A}/x", "", True),
        ("mine", "srv", "", False),
        ("node-exporter", "/", "", False),
        ("mine", "/", "/host{folder}", True),
        ("k3prov-vllm", "root/.cache", "", False),
    ],
)
def test_what_a_container_of_the_users_mounts_stays(host, name, mount, command, is_kept):
    folder = host.stage(A)
    host.containers += [
        HostContainer("docker", name, "", [command.format(folder=folder)], [host.root / mount])
    ]
    assert host.item(folder).keep == (f"used by the container {name}" if is_kept else None)


@pytest.mark.parametrize("change", ["unit", "pins", "staging"])
def test_nothing_is_removed_if_the_host_has_changed_since_it_was_read(host, change):
    folder, held = host.stage(A), host.holdings()
    if change == "staging":
        host.jobs = "k3stage-weights.service loaded active running"
    else:
        host.write(
            "etc/systemd/system/k3prov-vllm.service" if change == "unit" else "var/lib/k3prov/image-pins.json"
        )
    with pytest.raises(StageError, match="while this ran"):
        host.agent.remove([item.key for item in held.items], held.digest)
    assert is_complete(folder, A)


def test_a_saved_revision_gives_its_units_with_real_paths_and_no_secret(host):
    (link := host.root / "current").symlink_to(folder := host.stage(A))
    files = {paths.unit_file("vllm"): f"vllm serve {link}", paths.DEPLOYMENT_FILE: "other"}
    host.write("var/lib/k3prov/launches/1.json", {"files": files, "secrets": {paths.SECRETS: "s3cr3t"}})
    (launch,) = host.holdings().launches
    assert (launch.source, launch.service) == ("saved", "vllm") and str(folder) in launch.text
    assert "s3cr3t" not in str(host.agent.read())
    host.write("var/lib/k3prov/launches/1.json", '{"format": 1, "fil')
    with pytest.raises(StageError, match=r"1\.json is damaged"):
        host.agent.read()


def test_a_purge_leaves_the_weights_and_the_users_files_even_inside_its_folders(host):
    host.model_path = str(host.state / "weights")
    host.stage(A)
    host.archives = [str(host.write("run/k3prov/images.tar"))]
    for name in (
        "srv/mine/file",
        "var/lib/k3prov/notes.txt",
        "var/cache/k3prov/mine/x",
        "etc/k3prov/vllm.d/y",
    ):
        host.write(name)
    host.write("var/log/k3prov/mine.log")
    before = tree(host.root)
    state = ("cluster.json", ".step", "history/changes.jsonl", "gateway/usage.json", "images/docker-1.json")
    others = (
        "var/log/k3prov/20260101T000000Z.log",
        "run/k3stage-weights.json",
        "run/k3stage-image/a/state.json",
        "run/k3stage-caches.json",
        "var/cache/k3prov/.incoming/a/b",
    )
    for name in (*(f"var/lib/k3prov/{name}" for name in state), *others, "var/cache/k3prov/vllm/a/b"):
        host.write(name)
    (host.root / "var/cache/k3prov/vllm/link").symlink_to(host.root / "srv/mine")
    assert host.remove_all("cache", "files") == {}
    assert tree(host.root) == [name for name in before if name != "var/lib/k3prov/weights.json"]
    assert not (host.root / "run/k3stage-image").exists() and is_complete(host.model_path, A)
    assert "notes.txt, weights in /var/lib/k3prov" in [
        item.name for item in host.holdings().items if item.keep
    ]


def test_a_purge_removes_the_state_folder_and_points_its_own_ref_at_the_pinned_commit(host):
    folders = host.stage(A), host.stage(B)
    host.write("var/lib/k3prov/weights-pins.json", {"serial": 2, "pins": {f"{MODEL}@main": B}})
    assert host.remove_all("files") == {} and not host.state.exists()
    assert (host.cached / "refs/main").read_text() == B and all(map(is_complete, folders, (A, B)))


def test_the_records_stay_if_something_else_could_not_be_removed(host):
    folder = host.stage(A)
    items = host.holdings().items
    (folder / "mine").write_text("")
    assert host.remove(*items)[f"files {host.state}"] == "another removal failed"
    assert (host.state / "weights/fetched.json").exists()


@pytest.mark.parametrize("link", ["var/cache/k3prov", "var/cache/k3prov/vllm", "var/lib/k3prov/history"])
def test_a_link_in_place_of_a_folder_is_not_followed(host, link):
    mine = fill(host.root / "mine", {"vllm/x": b"", "changes.jsonl": b""})
    (host.root / link).parent.mkdir(parents=True)
    (host.root / link).symlink_to(mine)
    (item,) = host.holdings().items
    assert "link" in host.remove(item)[item.key] and tree(mine) == ["changes.jsonl", "vllm/x"]


def test_a_filesystem_that_is_mounted_in_a_cache_is_not_emptied(host, monkeypatch):
    mounted, other = host.write("var/cache/k3prov/vllm/disk/x"), host.write("var/cache/k3prov/cuda/y")
    monkeypatch.setattr(folders, "host_mounts", lambda: [Mount("8:1", "/", str(mounted.parent), "xfs", "")])
    assert host.remove_all("cache") == {} and mounted.exists() and not other.exists()


def test_the_agent_knows_the_folders_that_the_controller_names():
    named = {paths.STATE_DIR, paths.CONFIG, paths.RUN_DIR, COMPILE_CACHE, SAVED_LOGS, load.FOLDER}
    assert named <= {f"/{name}" for name in folders.OWN_FILES}
    for path in map(Path, (paths.CHANGE_LOG, paths.RESTART_LOG, paths.KEY_USAGE)):
        assert any(path.match(f"{paths.STATE_DIR}/{each}") for each in folders.OWN_FILES[folders.STATE])
