"""The role `image` on a Docker host and a Podman host, with a real registry."""

import os
import re
import signal
import subprocess
import time
from itertools import takewhile

import pytest

from k3prov.artifacts.image_names import KEEP_REPOSITORY
from k3prov.facts.pins import pins_file
from tests import lab
from tests.in_lab.image_site import OWN, image_site
from tests.in_lab.registry import LOGIN
from tests.lab.network import BRIDGE
from tests.support import k3prov, k3prov_json, run

pytestmark = [pytest.mark.lab, pytest.mark.slow]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with image_site(tmp_path_factory.mktemp("image"), "docker", "podman") as made:
        yield made


def test_a_local_image_is_pinned_as_it_stands_and_loaded_again_from_an_archive(site):
    local = {"image": lab.STANDIN_IMAGE, "registry": None}
    site.stage(site.inventory("", **local))
    kind, own = site.pinned(lab.STANDIN_IMAGE)
    assert (kind, own) == ("id", site.each(f"ENGINE inspect -f '{{{{.Id}}}}' {lab.STANDIN_IMAGE}")[0])

    site.each(f"ENGINE rmi {lab.STANDIN_IMAGE} {KEEP_REPOSITORY}:{own[7:]}")
    assert "k3prov_image_archive" in site.stage(site.inventory("", **local), expect=2)
    site.stage(site.inventory("", **local, image_archive="/opt/k3prov-lab/images/standin.tar"))
    assert site.has(own)


def test_a_pin_outlasts_a_moved_tag_and_a_prune_until_an_upgrade(site):
    first, inventory = site.push("moving", 1)[OWN], site.inventory("moving")
    site.stage(inventory, "-vvvv")
    _, digest, _, own = site.pinned("vllm/engine:moving")
    assert digest == first
    assert site.each(f"grep -rlsF -e {LOGIN} -e w0rd /run /root /tmp /etc /var/log; true") == ["", ""]

    second = site.push("moving", 2)[OWN]
    site.each("ENGINE image prune --force")
    assert site.has(site.at(first))
    site.each(f"ENGINE rmi --force {own}")
    site.stage(inventory)
    assert site.has(site.at(first)) and not site.has(site.at(second))

    site.stage(inventory, "-e", "k3prov_upgrade=true")
    assert site.pinned("vllm/engine:moving")[1] == second and site.has(site.at(second))


def test_a_pull_outlives_the_controller_and_is_picked_up(site):
    digest, inventory = site.push("slow", 3, 40_000_000)[OWN], site.inventory("slow")
    run(
        "tc",
        "qdisc",
        "add",
        "dev",
        BRIDGE,
        "root",
        "tbf",
        "rate",
        "12mbit",
        "burst",
        "64k",
        "latency",
        "50ms",
    )
    jobs = "systemctl show -p InvocationID --value 'k3stage-image-*'"
    options = {"env": os.environ | site.env, "stdout": subprocess.PIPE, "stdin": subprocess.DEVNULL}

    def until_both_show_progress():
        with subprocess.Popen(site.argv(inventory), text=True, start_new_session=True, **options) as process:
            pace = r"n[12] [0-9.]+ [kM]B of [0-9.]+ MB, [0-9.]+ [kM]B/s, [0-9 min]+ s left"
            before = list(takewhile(lambda line: not re.search(f"{pace}; {pace}", line), process.stdout))
            os.killpg(process.pid, signal.SIGKILL)
        assert "PLAY RECAP" not in "".join(before), "".join(before[-60:])
        return site.each(jobs)

    try:
        began = until_both_show_progress()
        assert all(began) and until_both_show_progress() == began
        assert (
            site.each(f"ps -e -o args | grep -c -e '[{LOGIN[0]}]{LOGIN[1:]}' -e '[w]0rd'; true") == ["0"] * 2
        )
    finally:
        run("tc", "qdisc", "del", "dev", BRIDGE, "root")
    for _ in range(120):
        if not any(site.each(jobs)):
            break
        time.sleep(1)
    assert site.has(site.at(digest))
    site.stage(inventory)
    assert site.pinned("vllm/engine:slow")[1] == digest


def test_a_wrong_login_a_wrong_tag_and_a_wrong_processor_are_named(site):
    site.push("foreign", 4, architectures=["s390x"])
    assert "built for s390x" in site.stage(site.inventory("foreign"), expect=2)
    assert "manifest unknown" in site.stage(site.inventory("absent"), expect=2)
    wrong = site.inventory("foreign", registry_password="another")
    assert "k3prov_registry_password" in site.stage(wrong, expect=2)


def test_a_tag_that_moves_between_two_applies_changes_nothing(site):
    first, inventory = site.push("served", 5)[OWN], site.inventory("served")
    # The engines list images of the same age in any order.
    state = f"systemctl show -p InvocationID k3prov-vllm; ENGINE images -q | sort; cat {pins_file('image')}"
    units = "cat /etc/systemd/system/k3prov-vllm.service"
    try:
        k3prov("apply", "-i", inventory)
        assert all(site.at(first) in unit for unit in site.each(units))
        before, second = site.each(state), site.push("served", 6)[OWN]
        k3prov("apply", "-i", inventory)
        assert site.each(state) == before

        serving_then = site.each("systemctl show -p InvocationID k3prov-vllm")
        refused = k3prov_json(
            "apply", "-i", inventory, "--yes", "-e", "k3prov_extra_args=--no-such-flag", expect=1
        )
        assert "--no-such-flag" in refused["error"]
        assert site.each("systemctl show -p InvocationID k3prov-vllm") == serving_then

        k3prov("apply", "-i", inventory, "--upgrade", "--yes")
        assert all(site.at(second) in unit for unit in site.each(units))
        site.each("ENGINE image prune --force")
        assert site.has(site.at(first))
        k3prov("rollback", "-i", inventory, "--yes")
        assert all(site.at(first) in unit for unit in site.each(units))
        assert site.pinned("vllm/engine:served")[1] == first
    finally:
        k3prov("down", "-i", inventory, "--yes")
