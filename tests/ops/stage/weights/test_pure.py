"""What is decided from values alone: listings, mounts and units."""

import json
from itertools import pairwise
from math import ceil, log2
from pathlib import Path

import pytest

from k3prov.agent.weights.base import StageError
from k3prov.agent.weights.listing import File, select
from k3prov.agent.weights.mounts import identity, parse_mounts
from k3prov.artifacts.models import Model, draft_of
from k3prov.checks import preflight_findings
from k3prov.common import paths
from k3prov.common.errors import InputError
from k3prov.common.findings import Finding
from k3prov.facts import manifest
from k3prov.facts.pins import Pins, pins_file
from k3prov.ops.stage.weights import pending
from k3prov.ops.stage.weights.coordinator import stage_weights
from k3prov.ops.stage.weights.copy_plan import copy_tree
from k3prov.ops.stage.weights.progress import progress_line
from k3prov.render.container import container_argv
from k3prov.render.files import host_files
from tests.support import cluster_of, findings_of, machines

K3, DRAFT, COMMIT = "moonshotai/Kimi-K3", "lab/draft", "c0" * 20


@pytest.mark.parametrize(("count", "sources"), [(2, 1), (8, 1), (18, 1), (18, 3), (72, 1), (4, 4)])
def test_the_released_tree_doubles_its_sources_in_each_round(count, sources):
    hosts = [f"n{number}" for number in range(count)]
    rounds, busy = dict.fromkeys(hosts[:sources], 0), []
    for host, (source, after) in copy_tree(hosts, sources).items():
        rounds[host] = 1 + max(rounds[source], rounds.get(after, 0))
        busy.append((source, rounds[host]))
    assert len(rounds) == count and len(set(busy)) == len(busy)
    assert max(rounds.values()) == ceil(log2(count / sources))


def test_a_listing_keeps_one_format_and_no_name_that_leaves_the_folder():
    def kept(*names):
        return [file.name for file in select(File(name, 1, None) for name in names)]

    assert kept("a.bin", "a.bin.index.json", "tiktoken.model", "x/../../y", ".git/z", "figures/a.PNG") == [
        *("a.bin", "a.bin.index.json", "tiktoken.model")
    ]
    assert kept("a.bin", "a.bin.index.json", "a.safetensors", "original/a.safetensors") == ["a.safetensors"]
    for name in ("/etc/passwd", "a\nb"):
        with pytest.raises(StageError):
            kept(name)


ROOT = "22 1 259:1 / / rw - ext4 /dev/nvme0n1p1 rw\n"


def seen_as(path, *lines, inode=7):
    return identity(Path(path), inode, parse_mounts(ROOT + "\n".join(lines)))


def test_hosts_share_a_folder_only_where_it_is_the_same_one():
    automount = "30 22 0:40 / /my\\040models rw - autofs systemd-1 rw"
    nfs = "31 30 0:50 / /my\\040models ro shared:5 - nfs4 10.0.0.1:/export rw"
    here = seen_as("/my models/k3", automount, nfs)
    assert here and here == seen_as("/k3", "31 22 0:61 / /k3 rw - nfs4 10.0.0.2:/export/k3 rw")
    assert here != seen_as("/my models/k3", nfs, inode=8)
    assert seen_as("/l/k3", "31 22 9:9 / /l rw - lustre 10.0.0.1@tcp:/fs rw")
    assert seen_as("/l/k3", "31 22 0:9 / /l rw - fuse.juicefs JuiceFS:m rw")
    for local in (
        "259:2 / /l rw - xfs /dev/md0",
        "259:1 /data /l rw - ext4 /dev/nvme0n1p1",
        "0:9 /@m /l rw - btrfs x",
    ):
        assert seen_as("/l/k3", f"31 22 {local} rw") is None


def place(made, *lines, listing=""):
    said = ["free 9999999999 4096", *lines]
    said += [] if any(line.startswith("kind") for line in lines) else ["kind ext4", "mounted /"]
    made.answers(manifest.weights_location(K3, "/mnt/k3"), "\n".join(said))
    made.answers(manifest.listing("/mnt/k3"), listing)


EMPTY, ABSENT = ("exists", "writable", "vacant"), ("writable", "vacant")
NFS = (*EMPTY, "kind nfs4", "mounted /mnt")


@pytest.mark.parametrize(
    ("first", "second", "mount", "path"),
    [
        (EMPTY, ABSENT, "pass", "warn"),
        (ABSENT, ABSENT, "pass", "fail"),
        (EMPTY, ("exists", "writable"), "pass", "fail"),
        (EMPTY, ("exists", "vacant"), "pass", "fail"),
        (NFS, NFS, "pass", "warn"),
        (NFS, EMPTY, "fail", "fail"),
        ((*EMPTY, "kind xfs", "mounted /mnt"), ABSENT, "fail", "fail"),
        (EMPTY, (*EMPTY, "unmounted /mnt"), "fail", "fail"),
        (EMPTY, (*EMPTY, "kind autofs", "mounted /mnt"), "fail", "fail"),
    ],
)
def test_only_a_folder_that_is_meant_for_the_weights_is_filled(first, second, mount, path):
    hosts = machines("h200", 2)
    place(hosts["n1"], *first)
    place(hosts["n2"], *second)
    found = findings_of(cluster_of(hosts, model_path="/mnt/k3"))
    assert (found["n2", "weights.mount"].status, found["n2", "weights.path"].status) == (mount, path)


def test_a_spare_with_a_missing_mount_does_not_stop_apply_and_is_not_downloaded_to():
    hosts = machines("b300", 2)
    place(hosts["n1"], *EMPTY)
    place(hosts["n2"], *EMPTY, "unmounted /mnt")
    cluster = cluster_of(hosts, {"vllm": ["n1"], "spare": ["n2"]}, model_path="/mnt/k3")
    failures = [Finding(host, "weights.mount", "fail", "", "") for host in hosts]
    assert [
        each.host for each in preflight_findings(cluster, failures, before_apply=True) if each.blocks
    ] == ["n1"]
    steps = stage_weights(cluster)
    call = next(steps)
    with pytest.raises(StopIteration) as end:
        while True:
            assert call.request["operation"] in ("pins", "inspect")
            call = steps.send({"error": "refused"})
    assert end.value.value.errors["n2"].startswith("nothing mounted on /mnt")


@pytest.mark.parametrize(
    ("words", "draft"),
    [
        (["--speculative_config", '{"model": "a/b", "revision": "v1"}'], Model("a/b", "v1", True)),
        (['-sc={"model": "a/b"}'], Model("a/b", "main", True)),
        (["--speculative-config.model", "a/b"], Model("a/b", "main", True)),
        (["--spec-model=a/b"], Model("a/b", "main", True)),
        (["-sc", '{"model": "ngram"}'], None),
        (["-sc", '{"model": "/models/draft"}'], None),
        (["-sc", '{"method": "mtp"}'], None),
    ],
)
def test_a_draft_model_is_found_in_any_spelling(words, draft):
    assert draft_of(["vllm", "serve", K3, *words]) == draft


def pinned(**settings):
    hosts = machines("b300", 1)
    hosts["n1"].files[pins_file("weights")] = Pins(1, {f"{K3}@main": COMMIT, f"{DRAFT}@main": COMMIT}).dumps()
    cluster = cluster_of(hosts, **settings)
    argv = container_argv(cluster, "n1", cluster.services("n1")["vllm"])
    return cluster, argv, lambda flag: [value for name, value in pairwise(argv) if name == flag]


def test_a_pinned_engine_loads_both_models_read_only_and_offline():
    cluster, _, values = pinned(extra_args=["-sc", json.dumps({"model": DRAFT, "num_speculative_tokens": 2})])
    main, draft = paths.cached_model(K3), paths.cached_model(DRAFT)
    assert (values("serve"), values("--served-model-name")) == ([f"{main}/snapshots/{COMMIT}"], [K3])
    assert json.loads(values("-sc")[0]) == {
        "model": f"{draft}/snapshots/{COMMIT}",
        "num_speculative_tokens": 2,
    }
    assert {f"{main}:{main}:ro", f"{draft}:{draft}:ro"} < set(values("--volume"))
    assert {"HF_HUB_OFFLINE=1", "VLLM_CACHE_ROOT=/var/cache/k3prov/vllm"} < set(values("--env"))
    assert cluster.services("n1")["vllm"].argv[2] == K3 and pending(cluster)
    assert f"RequiresMountsFor={main}\n" in host_files(cluster, "n1")[paths.unit_file("vllm")]


@pytest.mark.parametrize(
    "settings",
    [
        {"extra_args": ["--tokenizer", "other/model"]},
        {"extra_args": ["--download-dir", "/x"]},
        {"extra_env": {"HF_HUB_OFFLINE": "0"}},
        {"stage_weights": False},
        {"revision": "not-pinned-yet"},
    ],
)
def test_an_engine_that_needs_the_hub_keeps_it(settings):
    assert "HF_HUB_OFFLINE=1" not in pinned(**settings)[1]


@pytest.mark.parametrize("url", ["hub.example", "https://me:s3cr3t@hub.example", "ftp://hub", "http://a b"])
def test_a_bad_endpoint_is_refused_without_showing_a_password(url):
    with pytest.raises(InputError, match="k3prov_hf_endpoint") as error:
        cluster_of(machines("b300", 1), hf_endpoint=url)
    assert "s3cr3t" not in str(error.value)


def test_progress_has_bytes_rate_and_time_left():
    progress = {"doing": "copying from n1", "done": 3 * 10**11, "total": 15 * 10**11, "rate": 2 * 10**9}
    assert (
        progress_line("n2", progress)
        == "n2: copying from n1, 300.0 GB of 1.50 TB, 2.0 GB/s, 10 min 00 s left"
    )
