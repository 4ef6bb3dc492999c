"""Which images on a host are k3prov's. tests/in_lab/test_prune.py removes real ones."""

import pytest

from k3prov.agent.image import pulled
from k3prov.agent.image.pulled import KEEP_REPOSITORY, LocalImage, PulledImages
from k3prov.agent.prune import images
from k3prov.agent.prune.containers import HostContainer

KEEP = f"{KEEP_REPOSITORY}:1"
IMAGE = LocalImage("1", ["vllm:v1"], ["vllm@sha256:d"], 10, ["base"])


@pytest.fixture
def store(tmp_path, monkeypatch):
    """Pulls IMAGE onto a host with the images `before`, and lists what k3prov holds among those `after`."""

    def held(before, after, containers=()):
        records = PulledImages("docker", tmp_path)
        monkeypatch.setattr(pulled, "describe_images", lambda _, names: [IMAGE] * (names == ["vllm:v1"]))
        records.add(["vllm:v1", "not-in-the-archive"], before)
        monkeypatch.setattr(images, "image_ids", lambda _: {image.id for image in after})
        monkeypatch.setattr(images, "describe_images", lambda *_: after)
        found = images.HeldImages("docker", records, containers)
        found.forget_missing()
        return [(item.kind, item.keep) for item, _ in found.items()]

    return held


def test_an_image_that_the_pull_brought_may_go(store):
    assert store([], [IMAGE._replace(tags=["vllm:v1", KEEP])]) == [("image", None)]


def test_an_image_that_was_there_before_loses_only_k3provs_tag(store):
    pinned = IMAGE._replace(tags=["vllm:v1", KEEP])
    assert store([IMAGE], [IMAGE]) == []
    assert store([IMAGE], [pinned]) == [("image", "k3prov has no record of fetching it"), ("tag", None)]
    assert store([IMAGE], [IMAGE._replace(tags=[KEEP], digests=[])])[1][1].startswith("the only name")


def test_an_image_that_the_user_has_come_to_use_stays(store):
    tagged, child = IMAGE._replace(tags=["mine:1"]), LocalImage("2", ["mine:2"], [], 11, ["base", "more"])
    assert store([], [tagged]) == [("image", "someone else tagged it mine:1")]
    assert store([], [IMAGE, child]) == [("image", "mine:2 is built on it")]
    stopped = HostContainer("docker", "job", "1", [], [])
    assert store([], [IMAGE], [stopped]) == [("image", "used by the container job")]


def test_a_second_pull_does_not_claim_the_users_tag(store):
    store([], [IMAGE])
    tagged = IMAGE._replace(tags=["vllm:v1", "mine:1"])
    assert store([tagged], [tagged]) == [("image", "someone else tagged it mine:1")]


def test_an_image_that_the_user_removed_and_pulled_again_is_theirs(store):
    assert store([], []) == [] and store([IMAGE], [IMAGE]) == []
