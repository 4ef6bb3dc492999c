"""Which hosts pass an image to which, and what is said of those that ask the registry."""

import pytest

from k3prov.plan.balancer import IMAGE as ROUTER_IMAGE
from k3prov.plan.cluster import build_cluster
from tests.ops.stage.image.fleet import Fleet, digest, image_id, sha
from tests.support import machines


def fleet(count, groups=None, **settings):
    made = Fleet(machines("b300", count), groups, **({"replicas": count} | settings))
    made.push("a")
    made.push("r", ROUTER_IMAGE)
    return made


def chains(made):
    return sorted({tuple(request["spread"]["chain"]) for request in made.spreads.values()})


def without_the_image(*hosts):
    made = fleet(4)
    made.stage()
    for host in hosts:
        made.prune(host)
    return made


def test_the_engines_image_has_one_chain_which_costs_no_host_call():
    made = fleet(3)
    assert made.stage().errors.warnings == [] and chains(made) == [("n1", "n2", "n3")]
    assert [what for host, what in made.log if host == "n3"] == ["measure", "start", "poll", "pin"]
    assert made.did("start") == ["n1", "n2", "n3", "n1"]  # the last is the router's
    spread, (secret,) = made.spreads["n2"]["spread"], {request["secret"] for request in made.spreads.values()}
    assert (spread["access"]["port"], spread["manifest"]) == (8874, digest("a"))
    assert spread["sizes"].keys() == {digest("a"), image_id("a"), sha("layer")}

    made.push("b")
    made.stage(upgrade=True, stage_port=65535)
    assert made.spreads["n1"]["secret"] != secret and made.spreads["n1"]["spread"]["access"]["port"] == 65534


def test_a_host_with_room_only_for_a_pull_stays_out_of_the_chain():
    made = fleet(3)
    made.free["n2"] = 39 * 10**9
    (warning,) = made.stage().errors.warnings
    assert warning.startswith("n2 pulled the image from the registry: the image store has no room")
    assert chains(made) == [("n1", "n3")]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"stage_network": "198.51.100.0/24"}, "the host has no address in k3prov_stage_network"),
        ({"stage_port": 8000}, "port 8001 is planned for a service"),
        ({}, "only the container runtime can reach it"),
    ],
)
def test_where_no_chain_can_work_each_host_pulls_and_that_is_said(settings, reason):
    made = fleet(3, **settings)
    made.answers_queries = bool(settings)
    (warning,) = made.stage().errors.warnings
    assert warning.endswith(f" pulled the image from the registry: {reason}.")
    assert not any(host in warning for host in made.spreads)


def test_what_the_jobs_report_is_said_once():
    made = fleet(3)
    made.notes = dict.fromkeys(("n2", "n3"), ("took layers from the registry: why",))
    assert made.stage().errors.warnings == ["n2, n3 took layers from the registry: why."]


def test_an_earlier_runs_job_is_followed_and_left_out_of_the_new_chain():
    made = fleet(3)
    made.busy = {"n1"}
    made.stage()
    assert chains(made) == [("n2", "n3")] and "n1" in made.did("poll")


def test_each_new_docker_host_loads_the_image_from_a_host_of_its_own():
    made = without_the_image("n3", "n4")
    assert made.stage().errors.warnings == [] and chains(made) == [("n1", "n3"), ("n2", "n4")]
    assert made.spreads["n1"]["spread"]["serve_only"] and "n1" not in made.did("poll")
    assert made.spreads["n3"]["spread"]["saved_id"] == image_id("a")


@pytest.mark.parametrize("fault", ["full", "busy", "silent"])
def test_a_host_that_cannot_save_is_passed_over(fault):
    made = without_the_image("n4")
    if fault == "full":
        made.free["n1"] = 29 * 10**9
    else:
        getattr(made, fault).add("n1")
    assert made.stage().errors.lines() == [] and chains(made) == [("n2", "n4")]


def test_containerds_layer_files_supply_any_store_and_any_number():
    made = without_the_image("n2", "n3", "n4")
    made.kinds = {"n1": "containerd", "n2": "podman", "n3": "containerd"}
    assert made.stage().errors.warnings == [] and chains(made) == [("n1", "n2", "n3", "n4")]
    assert made.spreads["n4"]["spread"]["saved_id"] is None


def test_a_store_that_would_pull_a_loaded_image_again_is_sent_none():
    made = without_the_image("n3", "n4")
    made.kinds = {"n4": "podman"}
    (warning,) = made.stage().errors.warnings
    assert warning.startswith("n3 took the image from the registry") and chains(made) == [("n3", "n4")]


def test_a_host_outside_limit_serves_at_its_address_towards_the_new_host():
    made = without_the_image("n4")
    whole = made.cluster()
    made.stage(build_cluster(whole.inventory, {"n4": whole.facts["n4"]}))
    assert made.spreads["n4"]["spread"]["access"]["addresses"]["n1"][0][0] == "192.0.2.1"
    assert [what for host, what in made.log if host != "n4"] == ["measure", "start"]
