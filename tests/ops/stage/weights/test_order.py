"""The choice of a file's source, and of the host that goes to the end of the chain."""

import pytest

from k3prov.agent.weights.chain import Measurement, Position, SlowHostDetector, choose_source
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


def moves(host, *measurements, last_moved=IDLE):
    detector = SlowHostDetector()
    return [detector.to_move(Position(PEERS, host), each, last_moved) for each in measurements]


def test_the_sender_of_a_slow_link_is_moved_then_the_receiver_and_then_nobody_until_it_recovers():
    slow, good = Measurement(25, 100, False, True), Measurement(90, 100, False, True)
    assert moves("c", good, slow, slow, slow, good, slow) == [None, "source", "host", None, None, "source"]


def test_nobody_is_moved_for_a_source_that_is_itself_waiting():
    assert moves("c", Measurement(100, 100, False, True), Measurement(0, 0, False, True)) == [None, None]


def test_the_first_host_gives_its_place_up_once_and_the_next_is_held_to_its_rate():
    def first(rate):
        return Measurement(rate, 0, is_backlog=True, source_receives=False)

    moved = PeerStatus(level=1, rate_when_moved=100)
    assert (moves("b", first(100)), moves("d", first(100))) == (["host"], [None])
    assert moves("c", first(90), last_moved=moved) == [None]
    assert moves("c", first(25), last_moved=moved) == ["host"]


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
