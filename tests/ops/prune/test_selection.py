"""What the launches and the inventory need, and the reports."""

import json
import os
import time
from dataclasses import asdict, replace

import pytest

from k3prov.agent.prune.item import HeldItem
from k3prov.agent.prune.launches import LaunchText
from k3prov.common import paths
from k3prov.common.codec import decode, encode
from k3prov.facts import cluster_record
from k3prov.facts.pins import Pins, pins_file
from k3prov.facts.recording import Unavailable
from k3prov.ops.deploy.lock import LockHolder, holder_for_process
from k3prov.ops.prune.holdings import Holdings
from k3prov.ops.prune.selection import freed_bytes, select_all_but_weights, select_unneeded
from k3prov.report import DONE, FAILED, Report
from k3prov.report.prune import prune_report, purge_report
from tests.ops.prune.host import A, B, C
from tests.ops.stage.image.fleet import IMAGE, digest, image_id
from tests.support import cluster_of, k3prov, k3prov_json, machines

MODEL = "moonshotai/Kimi-K3"
DEPLOYED, SAVED, PLANNED = "the deployed launch needs it", "a rollback needs it", "the inventory needs it"
CACHE = HeldItem("cache", "/var/cache/k3prov", "/var/cache/k3prov", 5, marks=["/var/cache/k3prov"])
WEIGHT_PINS = Pins(3, {f"{MODEL}@main": C, f"{MODEL}@old": A})
IMAGE_PINS = Pins(
    3, {f"{name} arm64": f"digest {digest(b)} id {image_id(b)}" for name, b in ((IMAGE, 3), ("old:1", 1))}
)


def weights(commit, **more):
    folder = f"{paths.cached_model(MODEL)}/snapshots/{commit}"
    contents = {"shared": 100, commit: 10}
    return replace(
        HeldItem("weights", f"{MODEL}@{commit}", folder, 110, None, [folder, commit], MODEL, contents), **more
    )


def image(build):
    own = image_id(build).removeprefix("sha256:")
    return HeldItem(
        "image", f"vllm:{build}", f"docker:{own}", 1000, marks=[own, f"vllm:{build}", digest(build)]
    )


def launch(source, commit, build):
    text = (
        f"docker run -v /var/cache/k3prov:/var/cache/k3prov x@{digest(build)} serve {weights(commit).place}"
    )
    return LaunchText(source, "vllm", f"{text} \\\n --served-model-name {MODEL} \\\n --port 8000", True)


def holding(*items, launches=(), staging=False, **state_files):
    pins = {"weights-pins": WEIGHT_PINS.dumps(), "image-pins": IMAGE_PINS.dumps()}
    return Holdings(items, tuple(launches), pins | state_files, staging, "")


def select(n1, n2, targets=("n2",), files=(), **settings):
    """n2 is a spare."""
    made = machines("gb300", 2)
    made["n1"].files[pins_file("weights")] = WEIGHT_PINS.dumps()
    made["n1"].files.update(files)
    cluster = cluster_of(made, {"vllm": ["n1"], "spare": ["n2"]}, **settings)
    return select_unneeded(cluster, {"n1": n1, "n2": n2}, targets, "this:1")


def reasons(selection):
    return [item.keep for item in selection.hosts["n2"]]


EVERYTHING = (*map(weights, (A, B, C)), *map(image, (1, 2, 3)), CACHE)


def test_a_spare_keeps_what_another_hosts_launch_or_rollback_needs():
    serving = holding(launches=[launch("saved", B, 2), launch("saved", C, 3), launch("deployed", C, 3)])
    selection = select(serving, holding(*EVERYTHING))
    assert reasons(selection) == [None, SAVED, DEPLOYED, None, SAVED, DEPLOYED, None]
    assert list(selection.hosts) == ["n2"] and freed_bytes(selection.hosts["n2"]) == 10 + 1000 + 5
    assert decode(encode(selection)).keys == selection.keys


def test_with_nothing_deployed_the_pins_of_the_inventorys_names_stay():
    assert reasons(select(holding(), holding(*EVERYTHING))) == [
        None,
        None,
        PLANNED,
        None,
        None,
        PLANNED,
        None,
    ]


@pytest.mark.parametrize(
    ("source", "settings", "is_kept"),
    [("deployed", {}, True), ("saved", {}, False), ("deployed", {"stage_compile_caches": False}, False)],
)
def test_a_spare_keeps_a_peers_compile_cache_while_an_engine_is_deployed(source, settings, is_kept):
    spare = holding(CACHE, **{"compile-caches.json": ""})
    (reason,) = reasons(select(holding(launches=[launch(source, C, 3)]), spare, **settings))
    assert ("copied from a peer" in (reason or "")) == is_kept


def test_a_host_with_a_saved_launch_keeps_its_compile_cache():
    assert reasons(select(holding(), holding(CACHE, launches=[launch("saved", C, 3)]))) == [SAVED]


@pytest.mark.parametrize("settings", [{"stage_weights": False}, {"revision": "not-staged-yet"}])
def test_every_revision_stays_while_it_is_open_which_one_the_engine_loads(settings):
    assert "no staged commit" in reasons(select(holding(), holding(weights(A)), **settings))[0]


def test_a_launch_from_before_pins_keeps_its_tag_and_its_model():
    old = LaunchText("saved", "vllm", f"docker run docker.io/library/vllm:1 serve {MODEL} --port 1")
    kept = reasons(select(holding(launches=[old]), holding(image(1), image(2), weights(A))))
    assert kept[:2] == [SAVED, None] and "no staged commit" in kept[2]


def test_a_folder_that_a_flag_names_stays_and_one_with_a_similar_name_does_not():
    items = [weights(A, marks=[folder]) for folder in ("/data/draft", "/data/dra")]
    selection = select(holding(), holding(*items), extra_args=["--tokenizer", "/data/draft/"])
    assert reasons(selection) == [PLANNED, None]


def test_an_unfinished_download_of_the_planned_model_stays():
    items = [HeldItem("download", model, model, model=model) for model in (MODEL, "other/model")]
    assert [bool(reason) for reason in reasons(select(holding(), holding(*items)))] == [True, False]


def locked(holder):
    return holding(lock=json.dumps(asdict(replace(holder, until=time.time() + 60))))


@pytest.mark.parametrize(
    ("other", "blocker"),
    [
        (Unavailable("no route to host"), "n1 could not be read: no route to host."),
        (holding(staging=True), "Staging is under way on n1."),
        (locked(LockHolder("ana@laptop", "laptop", 7)), "ana@laptop (process 7) is changing these hosts."),
    ],
)
def test_nothing_goes_while_any_host_is_in_doubt(other, blocker):
    pruned = select(other, holding(*EVERYTHING))
    purged = select_all_but_weights({"n1": other, "n2": holding(*EVERYTHING)}, "this:1", dry_run=False)
    for selection in (pruned, purged):
        assert selection.blockers == (blocker,) and selection.keys == {} and all(reasons(selection))
    report = prune_report(pruned, {})
    assert report.status == FAILED and blocker in report.text and not report.document["changed"]


def test_the_hosts_of_another_deployment_are_not_pruned():
    files = {
        paths.unit_file("vllm"): "",
        cluster_record.FILE: cluster_record.ClusterRecord(1, "prod").dumps(),
    }
    assert select(holding(), holding(image(1)), files=files, name="prod").keys
    other = select(holding(), holding(image(1)), files=files, name="test")
    assert other.blockers == ("The deployment prod has n1. Use its inventory.",) and not other.keys


def test_the_lock_of_this_run_or_of_one_that_has_ended_is_no_reason_to_wait():
    ended = replace(holder_for_process(os.getpid()), pid=2**22 + 1)
    for holder in (LockHolder("me", "this", 1), ended):
        assert select(locked(holder), holding(image(1))).keys == {"n2": [image(1).key]}


def test_the_report_asks_and_then_says_what_went_and_what_did_not():
    selection = select(holding(*EVERYTHING), holding(*EVERYTHING), targets=("n1", "n2"))
    asked = prune_report(selection, None, needs_yes=True)
    assert asked.status == FAILED and asked.document["needs_yes"] and asked.text.startswith("n1, n2:\n")
    assert asked.headline == "Removing 10 items would free up to 4 kB. Nothing was changed."
    assert prune_report(selection, None).status == prune_report(selection, {}).status == DONE
    failed = prune_report(selection, {"n1": {}, "n2": {image(1).key: "it is busy"}})
    assert failed.status == FAILED and "but not all on n2" in failed.headline
    assert [host["freed_bytes"] for host in failed.document["hosts"].values()] == [2025, 1025]
    assert failed.document["hosts"]["n2"]["items"][3]["reason"] == "it is busy"


def test_a_purge_takes_all_but_the_weights_and_only_once_the_units_are_gone():
    hosts = {"n2": holding(weights(C), image(3), CACHE, launches=[launch("deployed", C, 3)])}
    assert select_all_but_weights(hosts, "", dry_run=False).blockers == ("k3prov's units are still on n2.",)
    selection = select_all_but_weights(hosts, "", dry_run=True)
    assert selection.keys == {"n2": [image(3).key, CACHE.key]}
    down = Report(
        DONE, "Images are kept.", "n2  removed vllm\n\nImages are kept.", {"ok": True, "errors": {}}
    )
    report = purge_report(down, selection, {"n2": {}})
    assert report.text.startswith("n2  removed vllm\n\nn2:") and "Images are kept" not in report.text
    assert f"{MODEL}@main was pinned to {C}" in report.text and report.document["purge"]["changed"]
    failed = purge_report(down, selection, {"n2": {CACHE.key: "it is busy"}})
    assert failed.status == FAILED and not failed.document["ok"]


@pytest.mark.recorded
def test_the_commands_on_recorded_hosts():
    assert k3prov_json("prune", "-i", "demo", "--yes")["hosts"] == {}
    assert not k3prov_json("down", "-i", "demo", "--purge")["purge"]["changed"]
    assert "takes no --engine" in k3prov("down", "-i", "demo", "--purge", "--engine", "a", expect=2).stderr
