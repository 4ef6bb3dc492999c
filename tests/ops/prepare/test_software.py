"""The engine, the toolkit and RDMA's userspace."""

import pytest

from k3prov.facts import manifest
from k3prov.ops.prepare import setup
from tests.ops.prepare.support import (
    forget,
    repairs_of,
    run_system,
    running_since,
    set_daemon,
    uninstall,
    without_toolkit,
)
from tests.support import machines
from tools.machines import cdi_spec


@pytest.fixture
def hosts():
    return machines("h200", 2)


def old_docker(made, containers):
    made.answers(manifest.DOCKER_CDI, rc=1)
    made.answers(setup.DOCKER_CONTAINERS, containers, rc=0 if containers is not None else None)
    running_since(made, "docker", "a1")


def test_a_docker_that_reads_cdi_is_not_restarted_for_the_toolkit(hosts):
    without_toolkit(hosts["n1"])
    found = repairs_of(hosts)
    assert list(found) == ["toolkit", "cdi"]
    assert found["cdi"].commands == (("nvidia-ctk", "cdi", "generate", "--output=/etc/cdi/nvidia.yaml"),)


@pytest.mark.parametrize(
    ("containers", "held"), [("", None), ("aa\nbb\n", "it runs 2 containers"), (None, "cannot be listed")]
)
def test_an_older_docker_is_restarted_only_when_it_runs_nothing(hosts, containers, held):
    without_toolkit(hosts["n1"])
    old_docker(hosts["n1"], containers)
    restart = repairs_of(hosts, reboot=True)["engine.restart"]
    assert held in restart.held if held else restart.held is None


def test_a_restart_that_is_owed_is_remembered_until_it_happens():
    before, after = machines("h200", 2), machines("h200", 2)
    without_toolkit(before["n1"])
    for hosts in (before, after):
        old_docker(hosts["n1"], "aa\n")
    after["n1"].files |= repairs_of(before)["toolkit"].files
    assert list(repairs_of(after)) == ["engine.restart"]
    running_since(after["n1"], "docker", "b2")
    assert repairs_of(after) == {}


def test_a_stopped_docker_is_started_and_a_hung_one_is_not_touched(hosts):
    hosts["n1"].answers(manifest.DOCKER_INFO, rc=None)
    assert repairs_of(hosts) == {}
    hosts["n1"].answers(manifest.DOCKER_INFO, rc=1, stderr="Cannot connect to the Docker daemon")
    set_daemon(hosts["n1"], "docker", "inactive")
    assert list(repairs_of(hosts)) == ["engine.start"]


def test_a_stale_spec_is_generated_again_where_it_lies(hosts):
    hosts["n1"].files["/var/run/cdi/nvidia.yaml"] = cdi_spec("570.86.15")
    (repair,) = repairs_of(hosts).values()
    assert repair.commands[0][-1] == "--output=/var/run/cdi/nvidia.yaml"


@pytest.mark.parametrize(("version", "older"), [("4.9.3", True), ("5.4.0", False)])
def test_an_older_podman_gets_a_spec_that_it_can_read(hosts, version, older):
    without_toolkit(hosts["n1"])
    hosts["n1"].answers(manifest.PODMAN, f"podman version {version}\n")
    found = repairs_of(hosts, runtime="podman")
    assert ("no-additional-gids" in " ".join(found["cdi"].commands[0])) == older
    assert bool(found["toolkit"].files) == older


def test_rdma_is_repaired_only_where_the_plan_uses_it(hosts):
    uninstall(hosts["n1"], "rdma-core|perftest")
    forget(hosts["n1"], manifest.RDMA_DEVICES)
    found = repairs_of(hosts)
    assert list(found) == ["rdma.names", "rdma", "perftest", "module.ib_uverbs"]
    assert found["rdma"].packages == ("rdma-core",)
    assert found["module.ib_uverbs"].files == {"/etc/modules-load.d/k3prov-ib_uverbs.conf": "ib_uverbs\n"}
    assert repairs_of(hosts, interconnect="tcp") == {}


def test_a_perftest_built_from_source_will_do(hosts):
    uninstall(hosts["n1"], "perftest")
    hosts["n1"].answers(setup.PROGRAMS, "ib_write_bw\n")
    assert repairs_of(hosts) == {}


def test_the_limit_on_locked_memory_is_lifted_once(hosts):
    forget(hosts["n1"], manifest.LIMITS_FILE)
    hosts["n1"].files[manifest.LOGIN_LIMITS] = "Max locked memory   65536   65536   bytes\n"
    hosts["n1"].files |= repairs_of(hosts)["memlock"].files
    assert repairs_of(hosts) == {}


def test_procps_and_nftables_are_installed_where_the_plan_needs_them():
    def packages(count, system=("ubuntu", "24.04"), **settings):
        hosts = machines("b300", count)
        run_system(hosts["n1"], *system)
        hosts["n1"].answers(manifest.MISSING_PROGRAMS, "rsync\nps\nnft\n")
        return repairs_of(hosts, **settings)["programs"].packages

    assert packages(1) == ("procps",)
    assert packages(2, replicas=2) == ("procps",)
    assert packages(2, ("amzn", "2023"), replicas=2, api_key="s3cr3t") == ("procps-ng", "nftables")
    with_spare = {"vllm": ["n2", "n3"], "spare": ["n1"]}
    assert "nftables" in packages(3, groups=with_spare, replicas=2, api_key="s3cr3t")
