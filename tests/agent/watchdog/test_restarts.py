"""When the watchdogs of an engine restart it, and when they must not."""

import random
from dataclasses import replace

import pytest

from k3prov.agent.watchdog.status import Status
from tests.agent.watchdog.world import World, serves, starts

TRIO = ("n1", "n2", "n3")


@pytest.fixture
def world():
    return World()


@pytest.mark.parametrize("victim", range(3))
@pytest.mark.parametrize(("blow", "reason"), [("kill", "exited with status 0"), ("reboot", "rebooted")])
def test_every_rank_restarts_once_when_one_goes(world, victim, blow, reason):
    hosts = world.serving(*TRIO)
    runs = [[host.invocation] for host in hosts]
    getattr(hosts[victim], blow)()
    world.run(30)
    assert serves(hosts)
    assert starts(hosts) == [2, 2, 2]
    assert [host.kept for host in hosts] == runs
    for host in hosts:
        assert host.status.restarts == 1
        assert host.status.reason.startswith(f"{TRIO[victim]}: ")
        assert reason in host.status.reason


def test_an_engine_of_one_host_comes_back_after_a_reboot_once_its_fabric_is_up(world):
    (host,) = world.serving("n1")
    host.not_ready = "RDMA port mlx5_0:1 is INIT"
    host.reboot()
    world.run(300)
    assert (host.up, host.status.waiting) == (False, "n1: RDMA port mlx5_0:1 is INIT")
    host.not_ready = ""
    world.run(15)
    assert serves([host])


def test_a_fabric_that_never_comes_up_is_tried_in_the_end(world):
    hosts = world.serving("n1", "n2", ready_timeout=100)
    hosts[1].not_ready = "no link"
    hosts[1].reboot()
    world.run(95)
    assert starts(hosts) == [1, 1]
    world.run(25)
    assert serves(hosts)


def test_a_frozen_rank_is_found_and_no_rank_starts_until_it_has_stopped(world):
    hosts = world.serving(*TRIO)
    hosts[2].frozen = True
    world.run(180)
    assert hosts[0].status.state == "serving"
    world.run(45)
    assert "is hung" in hosts[0].status.reason
    assert hosts[0].status.waiting == "n3: its rank is stopping"
    world.run(45)
    assert serves(hosts)
    assert starts(hosts) == [2, 2, 2]


@pytest.mark.parametrize("hybrid", [False, True])
def test_a_partition_stops_every_server_and_uses_no_tries_until_it_heals(world, hybrid):
    hosts = world.serving("n1", "n2", hybrid=hybrid, restarts=1)
    hosts[1].cut_off = True
    world.run(100)
    assert [host.up for host in hosts] == [False, not hybrid]
    world.run(1000)
    assert "n2: no status" in hosts[0].status.waiting
    hosts[1].cut_off = False
    world.run(30)
    assert serves(hosts)
    assert starts(hosts) == [2, 2]


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ((200, "!!!!!!!!"), "noise"),
        ((200, " Paris!!!!!!!"), "noise"),
        ((200, "的的 zxq"), "noise"),
        ((200, ""), "noise"),
        ((500, "EngineDeadError"), "status 500, 'EngineDeadError'"),
        ((503, "unavailable"), "hung"),
    ],
)
def test_bad_answers_restart_it(world, answer, reason):
    (host,) = world.serving("n1", stall=40)
    world.answer = answer
    world.run(75)
    assert reason in host.status.reason
    assert host.status.restarts >= 1


def test_a_slow_load_an_idle_spell_and_a_long_queue_restart_nothing(world):
    world.load_s = 900
    hosts = world.serving("n1", "n2")
    world.run(600)
    world.busy = True
    world.run(1000)
    assert hosts[0].canaries, "the test prompt should be queued"
    world.busy = False
    world.run(60)
    assert serves(hosts)
    assert starts(hosts) == [1, 1]


def test_neither_a_stray_wrong_answer_nor_a_refused_canary_nor_a_silent_watchdog_restarts_it(world):
    head, follower = world.serving("n1", "n2", interval=2)
    for answer, seconds in [((200, "Lyon"), 4), ((200, "Paris"), 6)] * 3 + [((401, "Unauthorized"), 400)]:
        world.answer = answer
        world.run(seconds)
    assert "refused with status 401" in head.status.waiting
    world.answer, follower.watchdog = (200, "Paris"), None
    world.run(400)
    assert head.status.waiting == "no status from n2 on port 29700"
    assert (head.status.state, starts([head, follower])) == ("serving", [1, 1])


def test_a_model_that_never_knew_the_answer_is_not_called_noisy(world):
    world.answer = (200, "!!!!!!!!")
    hosts = world.serving("n1")
    world.run(200)
    assert starts(hosts) == [1]


def test_a_launch_that_never_served_stays_as_it_ended_even_after_a_reboot(world):
    world.serving("n1", "n2")
    head, follower = hosts = world.apply("n1", "n2", launch="B")
    follower.kill()
    world.run(100)
    assert (head.up, head.status.state, follower.status.state) == (True, "failed", "failed")
    assert head.status.reason == "n2: k3prov-vllm exited with status 0"
    for host in hosts:
        host.reboot()
    world.run(100)
    assert starts(hosts) == [2, 2]
    assert [host.status.state for host in hosts] == ["failed", "failed"]


def given_up(world):
    hosts = world.serving("n1", "n2", restarts=4)
    world.fails_to_load = True
    hosts[1].kill()
    world.run(200)
    assert [(host.status.state, host.up) for host in hosts] == [("gave-up", False)] * 2
    world.fails_to_load = False
    return hosts


def test_it_backs_off_and_gives_up_with_the_reason(world):
    head, _ = hosts = given_up(world)
    gaps = [later - earlier for earlier, later in zip(head.starts[1:], head.starts[2:], strict=False)]
    assert gaps == [pytest.approx(pause, abs=2) for pause in (10, 20, 40)]
    assert (head.status.restarts, "exited" in head.status.reason) == (4, True)
    for host in hosts:
        host.watch()
    world.run(700)
    assert starts(hosts) == [5, 5]


def test_a_start_by_a_command_clears_it(world):
    given_up(world)
    head, _ = world.serving("n1", "n2")
    assert (head.status.restarts, head.status.streak, head.status.reason) == (0, 0, "")


@pytest.mark.parametrize("victim", range(2))
def test_a_reboot_earns_new_tries(world, victim):
    hosts = given_up(world)
    hosts[victim].reboot()
    world.run(30)
    assert serves(hosts)


def test_failures_far_apart_never_add_up(world):
    hosts = world.serving("n1", restarts=1)
    for _ in range(3):
        hosts[0].kill()
        world.run(650)
        assert serves(hosts)


def test_a_restart_that_never_loads_is_a_failure(world):
    (host,) = world.serving("n1", ready_timeout=60, restarts=1)
    world.load_s = 10**6
    host.kill()
    world.run(80)
    assert (host.status.state, host.status.reason) == ("gave-up", "n1: the engine did not load in 60 s")


def test_a_rank_that_is_restarted_alone_takes_the_others_along(world):
    hosts = world.serving("n1", "n2")
    hosts[1].start()
    world.run(30)
    assert serves(hosts)
    assert "restarted alone" in hosts[0].status.reason


@pytest.mark.parametrize("names", [["renamed"], ["renamed", "A"]], ids=["upgrade", "and-rollback"])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
@pytest.mark.parametrize(("hybrid", "busy"), [(False, False), (True, False), (True, True)])
def test_a_watchdog_with_new_files_disturbs_nothing_and_still_recovers(world, hybrid, busy, order, names):
    """Another k3prov may hash the same launch differently, and its watchdogs arrive host by host."""
    hosts = world.serving(*TRIO, hybrid=hybrid)
    world.busy = busy
    for name in names:
        for index in order:
            hosts[index].config = replace(hosts[index].config, launch=name)
            hosts[index].watch()
            world.run(400)
    assert starts(hosts) == [1, 1, 1]
    assert {(host.status.served, host.status.waiting) for host in hosts} == {(names[-1], "")}
    assert hosts[0].status.sane == names[-1]
    world.busy = False
    hosts[1].kill()
    world.run(30)
    assert serves(hosts)


@pytest.mark.parametrize("rebooted", [False, True])
@pytest.mark.parametrize(("gone", "members"), [("n2", ("n1", "n4", "n3")), ("n1", ("n4", "n2", "n3"))])
def test_a_replaced_host_that_returns_starts_nothing_and_stops_nobody(world, gone, members, rebooted):
    world.serving(*TRIO)
    old = world.hosts[gone]
    old.cut_off = True
    world.run(100)
    hosts = world.serving(*members, launch="B")
    old.cut_off = False
    if rebooted:
        old.reboot()
    before = starts(hosts)
    world.run(300)
    assert (serves(hosts), starts(hosts)) == (True, before)
    hosts[2].kill()
    world.run(30)
    assert serves(hosts)
    assert (old.up, len(old.starts)) == (False, 1)


@pytest.mark.parametrize("seed", range(25))
def test_whatever_befalls_it_it_serves_again_once_left_in_peace(world, seed):
    chance = random.Random(seed)
    hosts = world.serving(
        *TRIO, hybrid=bool(seed % 2), restarts=1000, backoff=0, stall=30, interval=5, ready_timeout=60
    )
    for _ in range(20):
        host, blow = chance.choice(hosts), chance.choice(["kill", "reboot", "watch", "frozen", "cut_off"])
        if blow in ("frozen", "cut_off"):
            setattr(host, blow, not getattr(host, blow))
        else:
            getattr(host, blow)()
        world.run(chance.choice([0, 1, 1, 2, 3, 8, 20]))
    for host in hosts:
        host.cut_off = False
    world.run(150)
    assert serves(hosts)


@pytest.mark.parametrize("lost", [Status(), None], ids=["damaged", "deleted"])
@pytest.mark.parametrize(("members", "victims"), [(TRIO, [0]), (TRIO, [2]), (TRIO, [0, 1, 2]), (["n1"], [0])])
@pytest.mark.parametrize(("blow", "launches"), [("reboot", 2), ("watch", 1)])
def test_a_host_that_lost_its_status_serves_and_still_recovers(world, members, victims, lost, blow, launches):
    hosts = world.serving(*members)
    for victim in victims:
        hosts[victim].status = lost
        getattr(hosts[victim], blow)()
    world.run(40)
    assert (serves(hosts), set(starts(hosts))) == (True, {launches})
    hosts[-1].kill()
    world.run(40)
    assert serves(hosts)


def test_a_head_that_lost_its_status_during_an_unfinished_change_asks_its_followers(world):
    head, _ = hosts = world.serving("n1", "n2")
    head.status, head.changing = Status(), True
    head.reboot()
    world.run(40)
    assert serves(hosts)


def test_a_damaged_status_does_not_make_a_launch_that_never_served_restart(world):
    world.fails_to_load = True
    head, _ = hosts = world.apply("n1", "n2")
    world.run(10)
    head.status = Status()
    head.reboot()
    world.run(100)
    assert (head.status.state, starts(hosts)) == ("failed", [1, 1])


def test_the_head_alone_logs_each_restart_and_its_end(world):
    head, *followers = world.serving(*TRIO)
    assert head.logged == []
    followers[0].kill()
    world.run(30)
    head.watch()
    world.run(30)
    reason = "n2: k3prov-vllm exited with status 0"
    assert head.logged == [(head.status.round, result, reason) for result in ("restarting", "recovered")]
    assert [host.logged for host in followers] == [[], []]


def test_giving_up_is_logged_and_so_is_the_try_after_a_reboot(world):
    head, follower = given_up(world)
    follower.reboot()
    world.run(30)
    assert [result for _, result, _ in head.logged] == [
        *["restarting"] * 4,
        "gave up",
        "restarting",
        "recovered",
    ]
