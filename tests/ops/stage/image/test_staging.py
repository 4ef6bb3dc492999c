"""What is pinned and fetched, and when."""

import pytest

from k3prov.artifacts.image_names import KEEP_REPOSITORY, parse_name
from k3prov.common.errors import InputError
from k3prov.facts import manifest
from k3prov.facts.pins import Pins, pins_file
from k3prov.ops.stage.image import pending, pins_in_use, summary
from k3prov.ops.stage.image.calls import ImageStagingError
from k3prov.ops.stage.image.resolve import login_for
from k3prov.plan.balancer import IMAGE as ROUTER_IMAGE
from k3prov.plan.cluster import build_cluster, current_pins
from k3prov.render.container import container_argv
from tests.ops.deploy.support import deploy
from tests.ops.stage.image.fleet import IMAGE, Fleet, digest, image_id
from tests.support import machines

SPARE = {"vllm": ["n1", "n2"], "spare": ["n3"]}
ARCHIVE = {"image_archive": "/srv/images.tar"}


def fleet(count=2, groups=None, **settings):
    made = Fleet(machines("h200", count), groups, **settings)
    made.push("a")
    return made


def runs(made, host="n1", service="vllm", **more):
    cluster = made.cluster(**more)
    argv = container_argv(cluster, host, cluster.services(host)[service])
    return argv[argv.index("--entrypoint") + 2]


def at(build, repository="docker.io/vllm/vllm-openai"):
    return f"{repository}@{digest(build)}"


def test_a_tag_is_resolved_once_and_kept_until_an_upgrade():
    made = fleet(3, SPARE)
    assert pending(made.cluster()) and runs(made) == IMAGE and not pins_in_use(made.cluster())
    made.stage()
    assert (made.did("resolve"), made.did("start")) == (["n1"], ["n1", "n2", "n3"])
    assert summary(made.cluster()) == {host: {IMAGE: digest("a")} for host in made.hosts}
    assert list(pins_in_use(made.cluster())) == [f"{IMAGE} amd64"]

    made.push("b")
    assert not pending(made.cluster()) and not made.stage().changed and made.log == []
    assert runs(made) == runs(made, "n2") == at("a")
    assert pending(made.cluster(upgrade=True)) and made.stage(upgrade=True).changed
    assert runs(made) == at("b") and not pending(made.cluster())


def test_a_pruned_image_is_fetched_by_its_pin():
    made = fleet()
    made.stage()
    made.push("b")
    made.prune("n2")
    assert pending(made.cluster()) and summary(made.cluster())["n2"] == {IMAGE: None}
    made.stage()
    assert made.did("poll") == ["n2"] and set(made.stores["n2"].values()) == {image_id("a")}


def test_a_tagged_image_is_still_found_by_its_digest_in_the_containerd_store():
    made = fleet()
    made.stage()
    tag = f"{KEEP_REPOSITORY}:{image_id('a')[7:]}"
    made.hosts["n2"].answers(manifest.DOCKER_IDS, f"{digest('a')} {tag} {at('a', KEEP_REPOSITORY)}\n")
    assert pending(made.cluster())
    made.hosts["n2"].answers(manifest.DOCKER_IMAGES, f"amd64 {tag} {at('a', 'vllm/vllm-openai')}\n")
    assert not pending(made.cluster())


def test_a_router_of_another_architecture_gets_its_own_digest():
    hosts = machines("gb300", 2) | {"n3": machines("h200", 3)["n3"]}
    made = Fleet(hosts, {"vllm": ["n1", "n2"], "router": ["n1", "n3"]}, strategy="dep")
    made.push("a")
    made.push("r", ROUTER_IMAGE)
    made.stage()
    assert summary(made.cluster()) == {
        "n1": {IMAGE: digest("a", "arm64"), ROUTER_IMAGE: digest("r", "arm64")},
        "n2": {IMAGE: digest("a", "arm64")},
        "n3": {ROUTER_IMAGE: digest("r")},
    }


def pulled_long_ago(made, host, build):
    made.builds.add(build)
    made.put(host, IMAGE, image_id(build))
    made.put(host, at(build), image_id(build))


def test_what_a_released_k3prov_runs_is_pinned_as_it_stands():
    made = fleet(3, SPARE)
    deploy(made.hosts, SPARE)
    for host in ("n1", "n2"):
        pulled_long_ago(made, host, "old")
    pulled_long_ago(made, "n3", "a")
    made.stage()
    assert runs(made) == image_id("old") and made.did("poll") == ["n3"]


def test_an_image_that_was_only_pulled_is_resolved_unless_no_registry_answers():
    made = fleet()
    for host in made.hosts:
        pulled_long_ago(made, host, "old")
    made.answers_queries = made.answers_pulls = False
    assert "local copy" in made.stage().errors.warnings[0] and runs(made) == image_id("old")
    made.answers_queries = made.answers_pulls = True
    for host in made.hosts.values():
        del host.files[pins_file("image")]
    made.stage()
    assert runs(made) == at("a")


def test_a_local_image_needs_no_registry_and_must_be_the_same_on_all():
    made = fleet(image="localhost/mine:1")
    made.put("n1", "localhost/mine:1", image_id("x"))
    made.put("n2", "localhost/mine:1", image_id("y"))
    with pytest.raises(ImageStagingError, match=f"n2: localhost/mine:1 is {image_id('y')[:19]} here"):
        made.stage()
    made.put("n2", "localhost/mine:1", image_id("x"))
    made.stage()
    assert made.log == [("n1", "run"), ("n1", "pin"), ("n2", "pin")] and runs(made) == image_id("x")


def test_the_engine_resolves_a_tag_where_only_it_can_reach_the_registry():
    made = fleet()
    made.answers_queries = False
    made.stage()
    assert runs(made, "n2") == at("a") and not pending(made.cluster())


def test_an_upgrade_that_fails_leaves_the_pins():
    made = fleet()
    made.stage()
    made.push("b")
    made.free["n2"] = 10**10
    with pytest.raises(
        ImageStagingError, match=r"n2: the image store /var/lib/docker has 10\.0 GB free.* 30\.0 GB"
    ):
        made.stage(upgrade=True)
    assert made.did("start") == []
    made.answers_queries = made.answers_pulls = False
    with pytest.raises(ImageStagingError, match=r"n1: cannot pull .*k3prov_image_archive"):
        made.stage(upgrade=True)
    assert runs(made) == at("a")


def test_a_spare_that_fails_stops_nothing():
    made = fleet(3, SPARE)
    made.silent.add("n3")
    assert made.stage().errors.lines() == ["n3: no route to host"] and runs(made) == at("a")
    made.silent = {"n2"}
    made.prune("n2")
    with pytest.raises(ImageStagingError, match="n2: no route"):
        made.stage()


def test_an_archive_needs_no_registry_and_cannot_change_a_pin_unasked():
    made = fleet(**ARCHIVE)
    made.archive = {IMAGE: image_id("x")}
    made.stage()
    assert made.did("resolve") == [] and runs(made) == image_id("x") and not pending(made.cluster())
    made.archive = {IMAGE: image_id("y")}
    made.prune("n2")
    with pytest.raises(ImageStagingError, match="--upgrade"):
        made.stage()
    made.stage(upgrade=True)
    assert runs(made) == image_id("y")
    with pytest.raises(ImageStagingError, match=r"/srv/other\.tar, which is not a file"):
        made.stage(upgrade=True, image_archive="/srv/other.tar")


def test_an_archive_can_stand_in_for_the_registry_of_a_pin():
    made = fleet()
    made.stage()
    made.prune("n2")
    made.archive, made.answers_pulls = {IMAGE: image_id("a")}, False
    made.stage(**ARCHIVE)
    assert (runs(made, **ARCHIVE), runs(made, "n2", **ARCHIVE)) == (at("a"), image_id("a"))


def test_an_image_is_kept_while_a_unit_or_a_note_names_it():
    made = fleet()
    made.stage()
    deploy(made.hosts)
    for build in "bc":
        made.push(build)
        made.stage(upgrade=True)
    kept = {own for name, own in made.stores["n1"].items() if name.startswith(KEEP_REPOSITORY)}
    assert kept == {image_id("a"), image_id("c")}


def test_under_limit_a_new_host_takes_the_pin_of_those_left_out():
    made = fleet(3, SPARE)
    made.silent.add("n3")
    made.stage()
    made.silent.clear()
    made.push("b")
    whole = made.cluster()
    made.stage(build_cluster(whole.inventory, {"n3": whole.facts["n3"]}))
    assert made.did("pin") == ["n3"] and not pending(made.cluster())
    assert runs(made) == at("a")


@pytest.mark.parametrize(
    ("image", "mirror", "source"),
    [
        ("nginx", None, "docker.io/library/nginx:latest"),
        ("docker.io/library/nginx:1", "m.example:5000/hub", "m.example:5000/hub/library/nginx:1"),
        ("vllm/v:x@sha256:ab", "m.example", "m.example/vllm/v@sha256:ab"),
        ("reg:5000/v", "m.example", "reg:5000/v:latest"),
    ],
)
def test_a_mirror_takes_only_docker_hubs_place(image, mirror, source):
    assert str(parse_name(image, mirror)) == source


def test_the_login_goes_to_one_registry():
    def login(to, password="secret", **settings):
        cluster = fleet(registry_username="me", **settings).cluster()
        return login_for(cluster, "n1", to, {"k3prov_registry_password": password})

    assert login("reg.example", image="reg.example/v:1") == "bWU6c2VjcmV0"
    assert login("docker.io", image="reg.example/v:1") is None
    assert login("m.example", registry="https://m.example/hub/") and not login(
        "docker.io", registry="m.example"
    )
    with pytest.raises(InputError, match="Set both"):
        login("docker.io", None)
    with pytest.raises(InputError, match="holds a login") as error:
        login("m.example", registry="me:secret@m.example")
    assert "secret" not in str(error.value)


def pp_status(made, **more):
    return [item.status for item in made.cluster(**more).plan.findings if item.id == "plan.pp_image"]


def test_the_plan_goes_by_the_version_in_the_pinned_image():
    latest = "vllm/vllm-openai:latest"
    made = fleet(recipe="kimi-k3-stable", strategy="tp_pp", image=latest)
    made.versions = {"old": "0.27.1", "new": "0.32.0"}
    made.push("old", latest)
    assert pp_status(made) == ["warn"]
    made.stage()
    assert (made.did("run"), pp_status(made), pending(made.cluster())) == (["n1"], ["fail"], False)
    old_pins = pins_in_use(made.cluster())

    made.push("new", latest)
    made.stage(upgrade=True)
    assert pp_status(made) == []
    rolled_back = current_pins(made.cluster(), "image").updated(old_pins)
    made.hosts["n1"].files[pins_file("image")] = rolled_back.dumps()
    assert pp_status(made) == ["fail"]


def test_an_image_that_was_pinned_without_its_version_is_asked_once():
    made = fleet()
    made.stage()
    for host in made.hosts.values():
        host.files[pins_file("image")] = Pins(1, pins_in_use(made.cluster())).dumps()
    assert pending(made.cluster())
    made.stage()
    assert (made.did("run"), made.did("start"), pending(made.cluster())) == (["n1"], [], False)
    assert made.cluster().site.staged_versions == {}
    made.versions["a"] = "0.32.0"
    made.stage(upgrade=True)
    assert made.cluster().site.staged_versions == {IMAGE: "0.32.0"}
