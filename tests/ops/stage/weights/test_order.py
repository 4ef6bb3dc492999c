"""The choice of a file's source, and of the host that goes to the end of the chain."""

from dataclasses import replace

import pytest

from k3prov.agent.weights.chain import SLOW_LEVEL, Measurement, Position, SlowHostDetector, choose_source
from k3prov.agent.weights.hub_http import needs_client
from k3prov.agent.weights.peers import PeerStatus
from k3prov.agent.weights.spec import Peer

PEERS = [Peer(name, may_have=True, receives=True) for name in "abcd"]
HAS, WANTS, IDLE = PeerStatus(have=["f"]), PeerStatus(wants=["f"]), PeerStatus()
SILENT, CHECKING = PeerStatus(error="refused"), PeerStatus(checking=True)
MOVED = PeerStatus(wants=["f"], level=1)


@pytest.mark.parametrize(
    ("a", "b", "d", "choice"),
    [
        (HAS, WANTS, WANTS, ("copy", "b")),
        (HAS, MOVED, WANTS, ("copy", "a")),
        (WANTS, CHECKING, WANTS, ("copy", "a")),
        (HAS, PeerStatus(checking=True, connecting=True), WANTS, ("wait", "b")),
        (IDLE, IDLE, HAS, ("copy", "d")),
        (IDLE, IDLE, CHECKING, ("wait", "d")),
        (IDLE, SILENT, WANTS, ("download", None)),
        (IDLE, MOVED, WANTS, ("download", None)),
        (PeerStatus(hub_failed=True), IDLE, WANTS, ("hub_failed", "a")),
        (SILENT, SILENT, WANTS, ("unreachable", "a")),
    ],
)
def test_a_host_copies_from_the_nearest_before_it_and_only_the_first_downloads(a, b, d, choice):
    assert choose_source(Position(PEERS, "c"), "f", {"a": a, "b": b, "d": d}.get, (), {}) == choice


def test_a_host_that_was_moved_follows_the_last_and_one_that_was_not_reads_a_single_status():
    statuses = {"a": HAS, "c": WANTS, "d": WANTS}
    assert choose_source(Position(PEERS, "b", level=1), "f", statuses.get, (), {}) == ("copy", "d")
    assert choose_source(Position(PEERS, "b", 2), "f", (statuses | {"c": MOVED}).get, (), {}) == ("copy", "c")
    assert choose_source(Position(PEERS, "d"), "f", {"c": WANTS}.__getitem__, (), {}) == ("copy", "c")


def test_the_hosts_that_had_the_weights_share_the_reading():
    position = Position([Peer("a", True, False), Peer("b", True, False), PEERS[2]], "c")
    assert choose_source(position, "f", lambda _: HAS, (), {"a": 1}) == ("copy", "b")
    assert choose_source(position, "f", lambda _: HAS, (), {"b": 1}) == ("copy", "a")
    assert choose_source(position, "f", lambda _: HAS, ["a"], {"b": 1}) == ("copy", "b")


RELAY, HOLDER = PeerStatus(rate=100, is_relay=True), IDLE


def moves(host, *rates, source=RELAY, known=(), level=0):
    """After each rate, who is moved: the source, this host aside, or this host among the slow ones."""
    detector, made = SlowHostDetector(), []
    for rate in rates:
        measured = Measurement(rate, source, is_backlog=source is HOLDER)
        move = detector.move(Position(PEERS, host, level), measured, [PeerStatus(level=level), *known])
        level = move.level if move and not move.is_source else level
        made.append(move and ("source" if move.is_source else "slow" if level >= SLOW_LEVEL else "aside"))
    return made


def test_the_sender_of_a_slow_link_is_moved_then_the_receiver_and_then_nobody_until_it_keeps_up():
    assert moves("c", 90, 25, 25, 25, 25, 90, 25) == [None, "source", "slow", None, None, "aside", "source"]
    assert moves("c", 25, 90, 25) == ["source", None, "source"]


def test_a_slow_host_tries_once_without_a_sender_that_was_moved_and_a_healthy_one_comes_back():
    assert moves("c", 25, 25, 25, 25, source=replace(RELAY, level=1)) == ["source", "slow", "source", None]
    assert moves("c", 25, source=replace(RELAY, rate=25), level=SLOW_LEVEL + 9) == ["aside"]


def test_a_host_that_is_moved_aside_stays_ahead_of_the_slow_ones():
    known = [PeerStatus(level=3), PeerStatus(level=SLOW_LEVEL + 7)]
    assert SlowHostDetector().move(Position(PEERS, "c"), Measurement(25, RELAY, False), known).level == 4


def test_the_first_host_gives_its_place_up_once_and_the_next_are_held_to_the_best_rate_there():
    known = [PeerStatus(level=1, rate_when_first=100), PeerStatus(level=SLOW_LEVEL, rate_when_first=25)]
    assert (moves("b", 100, source=HOLDER), moves("d", 100, source=HOLDER)) == (["aside"], [None])
    assert moves("c", 90, source=HOLDER, known=known) == [None]
    assert moves("c", 25, source=HOLDER, known=known) == ["slow"]
    assert moves("c", 100, source=PeerStatus(is_relay=True)) == [None]


@pytest.mark.parametrize(
    ("env", "needed"),
    [
        ({"HF_TOKEN": "t", "HF_HUB_DISABLE_XET": "1", "https_proxy": "proxy:3128"}, False),
        ({"HTTPS_PROXY": "http://proxy:3128", "ALL_PROXY": "http://proxy:3128"}, False),
        ({"HF_XET_HIGH_PERFORMANCE": "0"}, False),
        ({"HF_XET_HIGH_PERFORMANCE": "1"}, True),
        ({"HF_HUB_ENABLE_HF_TRANSFER": "true"}, True),
        ({"ALL_PROXY": "socks5://proxy:1080"}, True),
        ({"https_proxy": "https://proxy:3128"}, True),
        ({"HF_ENDPOINT": "https://me:s3cr3t@mirror"}, True),
    ],
)
def test_hugging_faces_client_runs_where_the_variables_ask_for_it(env, needed):
    assert needs_client(env) == needed


def test_a_host_that_waits_for_its_source_blames_nobody_and_does_not_stay_behind_a_slow_one():
    idle = Measurement(0, RELAY, is_backlog=False, was_idle=True)
    assert SlowHostDetector().move(Position(PEERS, "c"), idle, []) is None
    assert SlowHostDetector().move(Position(PEERS, "c", SLOW_LEVEL + 9), idle, []).level == 1
