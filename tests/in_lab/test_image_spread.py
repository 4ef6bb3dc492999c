"""An image passes between Docker and Podman hosts, and a real registry counts what it sent."""

import json
import os
import re
import subprocess
from contextlib import contextmanager
from itertools import count

import pytest

from k3prov.agent.image.pulled import RECORDS
from k3prov.artifacts.image_names import KEEP_REPOSITORY
from tests.in_lab.image_site import OWN, image_site
from tests.in_lab.registry import LOGIN, noise_layer
from tests.lab.shell import wait_until

pytestmark = [pytest.mark.lab, pytest.mark.slow]

SEEDS = count(100)
LEFT_OVER = (
    "systemctl list-units --all --no-legend 'k3stage-image-*'; ss -Hltn sport = :8874; "
    f"ENGINE images --digests | grep incoming; grep -rlsF -e {LOGIN} -e secret /run/k3stage-image; true"
)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    hosts = ("docker", "podman", "docker", "podman")
    with image_site(tmp_path_factory.mktemp("spread"), *hosts, images=()) as made:
        yield made


def new_layers(*sizes):
    return [noise_layer(next(SEEDS), size) for size in sizes]


def push(site, tag, layers):
    digest = site.registry.push("hub/vllm/engine", tag, layers)[OWN]
    site.registry.layers_sent()
    return site.at(digest), site.inventory(tag)


def assert_nothing_is_left(site, seconds=10):
    assert wait_until(lambda: not any(site.each(LEFT_OVER)), seconds), site.each(LEFT_OVER)


def assert_as_after_a_pull(site, name):
    for text in site.each(f"ENGINE image inspect {name}"):
        (image,) = json.loads(text)
        own = image["Id"].removeprefix("sha256:")
        assert [digest for digest in image["RepoDigests"] if KEEP_REPOSITORY not in digest] == [name]
        assert [tag for tag in image["RepoTags"] if "@" not in tag] == [f"{KEEP_REPOSITORY}:{own}"]
    records = site.each(f"cat /{RECORDS}/ENGINE-{own}.json")
    assert [json.loads(record)["tags"] for record in records] == [[]] * len(records)


def remove(host, name):
    done = host.run(f"{host.kind} rmi --force $({host.kind} image inspect -f '{{{{.Id}}}}' {name})")
    assert done.returncode == 0, done.stderr


@contextmanager
def limited(rate, *hosts):
    """Limits what the hosts send."""
    for host in hosts:
        done = host.run(f"tc qdisc add dev eth0 root tbf rate {rate} burst 64k latency 50ms")
        assert done.returncode == 0, done.stderr
    try:
        yield
    finally:
        for host in hosts:
            host.run("tc qdisc del dev eth0 root")


@contextmanager
def staging(site, inventory):
    """Yields the lines of a run's output as they come."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL}
    with subprocess.Popen(site.argv(inventory), env=os.environ | site.env, text=True, **options) as process:
        try:
            yield process.stdout
        finally:
            process.kill()


def test_the_registry_sends_each_layer_once_and_an_upgrade_only_the_new_one(site):
    layers = [*site.base, *new_layers(20_000_000, 1000)]
    name, inventory = push(site, "once", layers)
    assert "WARN" not in site.stage(inventory)
    assert site.registry.layers_sent() == [1] * len(layers)
    assert_as_after_a_pull(site, name)
    assert_nothing_is_left(site)
    site.each(f"ENGINE run --rm --network none --pull=never {name} python3 -c ''")

    name, _ = push(site, "once", [*layers, *new_layers(1000)])
    assert "WARN" not in site.stage(inventory, "-e", "k3prov_upgrade=true")
    assert site.registry.layers_sent() == [1]
    assert_as_after_a_pull(site, name)


def test_a_new_docker_host_loads_the_image_from_a_peer_and_a_podman_host_says_why_not(site):
    name, inventory = push(site, "new", new_layers(5_000_000, 1000))
    site.stage(inventory)
    site.registry.layers_sent()
    n1, n2, n3, _ = site.cluster.hosts
    for host, source in ((n3, "n1"), (n1, "n2")):
        remove(host, name)
        host.run(f"rm /{RECORDS}/*")
        said = site.stage(inventory, "--limit", host.name)
        assert f"serving the image from {source}" in said and "WARN" not in said
        assert site.registry.layers_sent() == []
        assert_as_after_a_pull(site, name)
        assert_nothing_is_left(site)
    remove(n2, name)
    assert "n2 took the image from the registry: no host that has it" in site.stage(inventory)
    assert site.registry.layers_sent() == [1, 1]


def test_behind_a_blocked_port_one_more_host_asks_the_registry(site):
    name, inventory = push(site, "blocked", new_layers(5_000_000))
    chain = "chain input { type filter hook input priority 0; iifname eth0 tcp dport 8874 drop; }"
    assert site.cluster.run("n1", "nft -f -", stdin=f"table inet site {{\n{chain}\n}}\n").returncode == 0
    try:
        said = site.stage(inventory)
    finally:
        site.cluster.run("n1", "nft delete table inet site")
    assert "n2 took layers from the registry: n1: port 8874: timed out" in said
    assert site.registry.layers_sent() == [2]
    assert_as_after_a_pull(site, name)
    assert_nothing_is_left(site)


def test_a_killed_job_fails_only_its_own_host_and_the_chain_closes_without_a_controller(site):
    name, inventory = push(site, "killed", new_layers(40_000_000))
    n1, n2, n3, n4 = site.cluster.hosts
    with limited("24mbit", n1):
        with staging(site, inventory) as lines:
            assert any(re.search(r"n4 [0-9.]+ MB of", line) for line in lines)
        priorities = site.each("systemctl show -p Nice -p CPUWeight --value 'k3stage-image-*' | sort")
        n2.run("systemctl kill --signal KILL 'k3stage-image-*'")
    assert priorities == ["10\n20"] * 4
    assert_nothing_is_left(site, 60)
    assert [host.run(f"{host.kind} image inspect {name}").returncode for host in (n1, n3, n4)] == [0] * 3
    assert site.registry.layers_sent() == [1]
    site.stage(inventory)
    assert_as_after_a_pull(site, name)


def test_every_runtime_recovers_from_a_damaged_layer(site):
    name, inventory = push(site, "damaged", new_layers(40_000_000))
    flip = """for file in /proc/$(systemctl show -p MainPID --value 'k3stage-image-*')/fd/*; do
        [ $(stat -Lc %s $file) -lt 40000000 ] || echo flipped | dd of=$file bs=1 seek=39000000 conv=notrunc
    done"""
    with limited("24mbit", site.cluster.hosts[0]), staging(site, inventory) as lines:
        assert any(re.search(r"n4 [0-9.]+ MB of", line) for line in lines)
        assert "records out" in site.cluster.run("n1", flip).stderr
        said = "".join(lines)
    assert "WARN n2 took layers from the registry: n1: it sent a damaged layer." in said
    assert "pulled the image" not in said and site.registry.layers_sent() == [2]
    assert_as_after_a_pull(site, name)


def test_a_slow_host_is_routed_around(site):
    name, inventory = push(site, "slow", new_layers(60_000_000))
    with limited("4mbit", site.cluster.hosts[1]):  # which would take two minutes
        said = site.stage(inventory)
    assert "n3 took layers from another host: n2: it was slow" in said
    assert site.registry.layers_sent() == [1]
    assert_as_after_a_pull(site, name)
