"""Connections between the hosts of a staging run, on loopback."""

import socket
from dataclasses import replace

import pytest

from k3prov.agent.peer.channel import PeerAccess
from k3prov.agent.peer.connector import PeerConnector
from k3prov.agent.peer.listener import PeerListener
from k3prov.agent.peer.networks import PeerAddress, local_addresses, routes_between, usable_addresses
from tests.scenarios import closed_port


def host(number, *others):
    return [PeerAddress(f"127.0.0.{number}", 24, "eth0", 1000), *others]


def rail(ip, name="ib0", speed=400_000, prefix=24):
    return PeerAddress(ip, prefix, name, speed)


@pytest.fixture
def listening():
    """Starts host a, which answers with the address that it was reached at. Returns b's access."""
    listeners = []

    def start(addresses):
        access = PeerAccess("a", closed_port(), "s3cr3t", addresses)
        listeners.append(PeerListener(access, lambda peer: peer.send({"at": peer.socket.getsockname()[0]})))
        listeners[-1].start()
        return replace(access, host="b")

    yield start
    for listener in listeners:
        listener.stop()


def reached_at(connector):
    with connector.connect("a") as channel:
        return channel.receive()["at"]


def test_only_a_host_of_the_run_that_knows_the_secret_is_served(listening):
    access = listening({"a": host(1), "b": host(2)})
    assert reached_at(PeerConnector(access)) == "127.0.0.1"
    with pytest.raises(ConnectionError, match="not part of this run"):
        reached_at(PeerConnector(replace(access, secret="other")))
    with pytest.raises(ConnectionError, match="closed the connection"):
        reached_at(PeerConnector(replace(access, addresses={"a": host(1), "b": host(3)})))
    assert "s3cr3t" not in repr(access)


def test_a_host_is_not_taken_for_another_that_has_the_same_address(listening):
    access = listening({"a": host(1), "b": host(2), "c": host(1)})
    with pytest.raises(ConnectionError, match="not part of this run"):
        PeerConnector(access).connect("c")


def test_a_fast_network_that_does_not_work_is_left_for_the_next(listening):
    access = listening(
        {"a": host(1, rail("127.0.2.1", "eth2", 100_000)), "b": host(2, rail("127.0.2.2", "eth2"))}
    )
    closed = {
        name: [*rows, rail(f"127.0.1.{index + 1}")]
        for index, (name, rows) in enumerate(access.addresses.items())
    }
    connector = PeerConnector(replace(access, addresses=closed))
    assert {reached_at(connector) for _ in range(3)} == {"127.0.2.1"}


def test_the_port_is_closed_after_stop():
    access = PeerAccess("a", closed_port(), "s3cr3t", {"a": host(1)})
    listener = PeerListener(access, lambda _: None)
    listener.start()
    listener.stop()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", access.port))


MAIN = [("127.0.0.1", "127.0.0.2")]


@pytest.mark.parametrize(
    ("own", "theirs", "fastest"),
    [
        ([rail("10.1.0.1")], [rail("10.1.0.2", "ibp3")], [("10.1.0.1", "10.1.0.2")]),
        # Several links in one subnet, and a routed fabric with a subnet for each link.
        (
            [rail("10.1.0.1"), rail("10.1.0.11", "ib1")],
            [rail("10.1.0.2"), rail("10.1.0.12", "ib1")],
            [("10.1.0.1", "10.1.0.2"), ("10.1.0.11", "10.1.0.12")],
        ),
        ([rail("10.1.0.1", prefix=31)], [rail("10.1.0.3", prefix=31)], [("10.1.0.1", "10.1.0.3")]),
        ([rail("fd00::1", prefix=64)], [rail("fd00::2", prefix=64)], [("fd00::1", "fd00::2")]),
        ([rail("fd00::1", prefix=64)], [rail("10.1.0.2")], MAIN),
        ([rail("10.1.0.1")], [rail("10.2.0.2", "ib1")], MAIN),
        ([rail("172.17.0.1", "docker0", 10_000)], [rail("172.17.0.1", "docker0", 10_000)], MAIN),
        ([], [rail("10.1.0.2")], MAIN),
    ],
)
def test_the_fastest_routes_come_first_and_the_hosts_own_addresses_last(own, theirs, fastest):
    groups = routes_between(host(1, *own), host(2, *theirs))
    assert (groups[0], groups[-1]) == (fastest, MAIN)


def test_only_faster_interfaces_are_offered_beside_the_hosts_address():
    main, slow, fast = rail("10.0.0.1", "eth0", 25_000), rail("169.254.3.1", "usb0", 425), rail("10.1.0.1")
    assert usable_addresses("10.0.0.1", [slow, fast, main]) == [main, fast]
    assert usable_addresses("10.0.0.1", []) == [PeerAddress("10.0.0.1")]
    assert usable_addresses("10.0.0.1", [slow, fast, main], "10.0.0.0/24") == [main]


def test_this_machines_addresses_are_its_own():
    for address in local_addresses():
        with socket.socket(socket.AF_INET6 if ":" in address.ip else socket.AF_INET) as bound:
            bound.bind((address.ip, 0))
        assert address.speed > 0 and socket.if_nametoindex(address.interface)
