"""prepare on a serving cluster: with --rolling, and on hosts that were drained by hand."""

from dataclasses import replace

import pytest

from k3prov.common.codec import decode, encode
from k3prov.facts import cluster_record, manifest
from k3prov.facts.cluster_record import ClusterRecord, DrainMark, Maintenance
from k3prov.ops.prepare import obstacles, setup, turns
from k3prov.ops.prepare.model import DriverVersions, Roll
from k3prov.ops.prepare.planner import plan_repairs
from k3prov.ops.prepare.rounds import RepairState
from k3prov.report.rolling import stopped_report
from tests.ops.deploy.support import deploy, set_units
from tests.ops.prepare.support import MISMATCH, install, occupy, uninstall, with_driver, without_driver
from tests.support import cluster_of, machines
from tools.machines import DRIVER

NEW = "595.91.07"
OWN = f"k3prov prepare --rolling, to NVIDIA driver {NEW}"
ENGINES = ["n1", "n2", "n3"]
GROUPS = {"vllm": ENGINES, "spare": ["n4"]}


class Site:
    """Three engines of one host each, and a spare. n1 has the router, unless `routers` says otherwise."""

    def __init__(self, routers=()):
        self.groups = GROUPS | ({"router": list(routers)} if routers else {})
        self.hosts = deploy(machines("b300", 4), self.groups, replicas=3)
        self.marks = {}

    def drain(self, host, reason):
        self.marks[host] = DrainMark("op", 0, reason)
        record = ClusterRecord(1, maintenance=Maintenance(self.marks))
        self.hosts["n1"].files[cluster_record.FILE] = record.dumps()
        front = {"router": "active"} if host in self.groups.get("router", ["n1"]) else {}
        set_units(self.hosts[host], vllm="inactive", watchdog="inactive", firewall="active", **front)

    def plan(self, driver=NEW, last=(), drifting=(), **flags):
        flags = {"rolling": True, "drivers": True, "reboot": True} | flags
        self.cluster = cluster = cluster_of(self.hosts, self.groups, replicas=3, **flags)
        setups = {name: setup.read_setup(made.recording) for name, made in self.hosts.items()}
        versions = DriverVersions(driver)
        if not flags["rolling"]:
            return plan_repairs(cluster, setups, versions)
        versions = turns.with_unfinished_upgrade(cluster, versions)
        self.by_host = plan_repairs(
            cluster, setups, versions, as_if_drained=turns.hosts_to_drain(cluster), outage_allowed=self.hosts
        )

        def serves(hosts):
            return hosts[0] not in self.marks

        self.turns = turns.plan_turns(cluster, self.by_host, serves, lambda hosts: hosts[0] in last)
        self.obstacles = obstacles.before_start(
            cluster, self.by_host, self.turns, serves, lambda hosts: hosts[0] in drifting
        )
        return self.by_host

    @property
    def order(self):
        return [turn.title for turn in self.turns]


@pytest.fixture
def site():
    return Site()


def due(planned):
    return {repair.id: repair for repair in planned.due}


def test_spares_go_first_and_the_only_router_last_and_only_when_allowed(site):
    occupy(site.hosts["n2"])
    assert f"open driver {NEW}, removing {DRIVER}" in due(site.plan()["n2"])["driver"].what
    assert site.order == ["n4", "engine-2", "engine-3", "engine-1"]
    assert [turn.is_engine for turn in site.turns] == [False, True, True, True]
    (obstacle,) = site.obstacles
    assert "router or gateway on n1" in obstacle and "--allow-outage" in obstacle

    assert "The endpoint is down" in due(site.plan(allow_outage=True)["n1"])["reboot"].note
    assert site.obstacles == []


def test_with_two_routers_no_outage_is_needed():
    site = Site(routers=["n1", "n2"])
    assert "New requests must go to n2" in due(site.plan()["n1"])["reboot"].note
    assert (site.order, site.obstacles) == (["n4", "engine-3", "engine-1", "engine-2"], [])


def test_a_repair_that_leaves_containers_running_is_fine_beside_the_router(site):
    site.hosts["n1"].files.pop("/etc/cdi/nvidia.yaml")
    assert list(due(site.plan(driver=None, reboot=False)["n1"])) == ["cdi"]
    assert (site.order, site.obstacles) == (["engine-1"], [])


def test_only_other_containers_are_counted(site):
    site.hosts["n2"].answers(setup.DOCKER_CONTAINERS, "own\nother\n")
    assert "the 1 container" in due(site.plan()["n2"])["reboot"].note


@pytest.mark.parametrize(
    ("arguments", "obstacle"),
    [
        ({"reboot": False}, "must reboot. Pass --reboot"),
        ({"driver": "580.65.06"}, "does not downgrade"),
        ({"drifting": ["n3"]}, "changes for engine-3 that are not applied"),
    ],
)
def test_what_would_stop_it_half_way_is_refused_at_the_start(site, arguments, obstacle):
    site.plan(allow_outage=True, **arguments)
    assert len(site.obstacles) == 1 and obstacle in site.obstacles[0]


def test_an_engine_that_could_not_be_resumed_is_not_drained(site):
    report = site.hosts["n2"].commands[manifest.NVIDIA_SMI]
    report["stdout"] = report["stdout"].replace("<current_mig>Disabled", "<current_mig>Enabled")
    site.plan(allow_outage=True)
    assert [obstacle.partition(",")[0] for obstacle in site.obstacles] == ["gpu.mode fails on n2"]


def test_a_busy_spare_is_left_alone(site):
    occupy(site.hosts["n4"])
    assert "in use" in site.plan()["n4"].left_alone
    assert "n4" not in site.order


def test_an_operators_drain_is_repaired_but_not_resumed_and_can_leave_a_last_engine(site):
    site.drain("n2", "a fan")
    site.plan(last=["n3"])
    assert site.order == ["n2, n4", "engine-3", "engine-1"]
    assert [turn.last_engine for turn in site.turns] == [False, True, False]
    assert "No other engine can take the requests of engine-3" in site.obstacles[0]


def test_the_next_run_resumes_its_own_drain_first_and_keeps_to_its_driver(site):
    site.drain("n3", OWN)
    with_driver(site.hosts["n3"], NEW)
    by_host = site.plan(driver=None, last=["n1", "n2"], allow_outage=True)
    assert (site.order[0], site.turns[0].was_drained, by_host["n3"].repairs) == ("engine-3", True, ())
    assert NEW in due(by_host["n2"])["driver"].what
    assert not any(turn.last_engine for turn in site.turns)


def test_a_driver_that_is_installed_needs_only_its_reboot(site):
    site.drain("n3", OWN)
    made = site.hosts["n3"]
    uninstall(made, "nvidia-(open|driver|dkms).*")
    install(made, "nvidia-open", f"{NEW}-1")
    made.answers(manifest.NVIDIA_SMI, MISMATCH, rc=18)
    made.answers(setup.GPU_USERS, "")
    repairs = due(site.plan()["n3"])
    assert "reboot" in repairs and "driver" not in repairs


def test_a_host_with_no_driver_gets_the_newest_of_a_half_upgraded_cluster(site):
    with_driver(site.hosts["n3"], NEW)
    without_driver(site.hosts["n4"])
    assert NEW in due(site.plan(driver=None)["n4"])["driver"].what


def test_by_hand_a_drained_host_is_upgraded_and_its_router_needs_an_outage(site):
    site.drain("n1", None)
    site.drain("n2", None)
    by_host = site.plan(rolling=False)
    assert {"driver", "reboot"} <= due(by_host["n2"]).keys()
    assert "--allow-outage" in by_host["n1"].left_alone
    assert "this deployment runs" in by_host["n3"].left_alone
    assert by_host["n4"].repairs == ()
    assert "reboot" in due(site.plan(rolling=False, allow_outage=True)["n1"])
    assert "driver" in due(site.plan(rolling=False, reboot=False)["n1"])


def test_by_hand_two_drained_routers_do_not_stand_in_for_each_other():
    site = Site(routers=["n1", "n2"])
    site.drain("n1", None)
    assert "reboot" in due(site.plan(rolling=False)["n1"])
    site.drain("n2", None)
    assert [site.plan(rolling=False)[host].due for host in ("n1", "n2")] == [(), ()]


def test_it_stops_where_repairs_fail_or_remain_or_an_operator_has_drained(site):
    site.drain("n2", OWN)
    by_host, state = site.plan(), RepairState({})
    turn = site.turns[0]

    def reasons(state, drifts=False):
        return obstacles.after_repairs(site.cluster, site.by_host, state, turn, lambda _: drifts)

    assert reasons(state.with_failures({"n2": "no space"})) == ["The repairs failed on n2."]
    assert reasons(state)[0].startswith("Still to do on n2: install NVIDIA's open driver")

    roll = decode(encode(Roll(site.turns, {}, tuple(site.hosts), cause="No space.")))
    report = stopped_report(site.cluster, by_host, state, roll)
    assert report.headline == "prepare --rolling stopped at engine-2, which is left drained."
    assert "failed engine-2" in report.text and report.text.endswith("and resumes engine-2.")
    later = stopped_report(site.cluster, by_host, state, replace(roll, done=1)).document
    assert [turn["state"] for turn in later["rolling"]] == ["done", "failed", "due", "due"]

    with_driver(site.hosts["n2"], NEW)
    site.plan()
    assert reasons(state) == []
    assert "k3prov resume --limit n2" in reasons(state, drifts=True)[0]
    site.drain("n2", "a fan")
    site.plan()
    assert reasons(state) == ["engine-2 was drained by someone else meanwhile."]
