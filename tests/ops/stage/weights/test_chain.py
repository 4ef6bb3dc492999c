"""Files on their way along the chain of hosts, and faults in the middle of it."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from k3prov.agent.peer.networks import PeerAddress
from k3prov.agent.weights import agent
from tests.lab.hub import checkpoint
from tests.ops.stage.weights import faults
from tests.ops.stage.weights.rig import MODEL, fill, on_first_poll, total, until

FILES = checkpoint(size=600_000)
READ, SENT = 4 * 2**16, 5 * 2**16  # of each shard while the hub's gate is shut: a download reads whole blocks
SHARD = "model-00002-of-00003.safetensors"
SIZE = sum(map(len, FILES.values()))


def arrived(host):
    """The bytes of the shards that have no name yet."""
    return sum(size for path in host.folder.rglob("incoming-*/*") if (size := _size(path)) > 5000)


def _size(path):
    try:
        return path.stat().st_size
    except FileNotFoundError:  # it has just got its name
        return 0


def half_way(hosts, hub):
    """Until every host has the part of each shard that the hub sends before its gate."""
    until(lambda: all(arrived(host) >= 3 * READ for host in hosts.hosts.values()))
    assert not hub.gate.is_set()


@pytest.fixture
def gated(hub):
    hub.publish(MODEL, FILES)
    hub.gate.clear()
    return hub


def test_the_last_host_receives_a_shard_while_the_first_downloads_it_and_names_it_only_when_whole(rig, gated):
    hosts = rig(4, hf_endpoint=gated.url)

    def look():
        half_way(hosts, gated)
        assert not [path for host in hosts.hosts.values() for path in host.folder.rglob("*.safetensors")]
        gated.gate.set()

    outcome = hosts.staged(on_first_poll(look))
    assert "n2" in outcome.sources["n3"] and "n3" in outcome.sources["n4"]
    assert hosts.holds("n4", FILES) and gated.sent.total() == SIZE


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_the_hosts_behind_a_dead_one_continue_from_the_one_before_it(rig, gated, how):
    hosts = rig(4, hf_endpoint=gated.url)

    def fail():
        half_way(hosts, gated)
        os.kill(hosts["n2"].unit.process.pid, how)
        gated.gate.set()
        until(lambda: hosts["n4"].progress()["state"] == "done")
        hosts["n2"].unit.stop()

    outcome = hosts.stage(on_first_poll(fail))
    assert list(outcome.errors) == ["n2"] and outcome.bad_sources == ()
    assert "n1" in outcome.sources["n3"] and gated.sent.total() == SIZE
    assert hosts.holds("n4", FILES)
    assert total(hosts.staged(), "downloaded") == 0 and hosts.holds("n2", FILES)


def test_the_next_host_takes_over_a_killed_download_in_the_middle_of_each_shard(rig, gated):
    hosts = rig(3, hf_endpoint=gated.url)

    def kill():
        half_way(hosts, gated)
        hosts["n1"].unit.stop()
        until(lambda: len(gated.ranges) == 3)
        gated.gate.set()

    outcome = hosts.stage(on_first_poll(kill))
    assert list(outcome.errors) == ["n1"] and "was killed" in outcome.errors["n1"]
    assert gated.ranges == [READ] * 3 and not outcome.byte_counts["n3"]["downloaded"]
    assert hosts.holds("n3", FILES) and not list(hosts["n1"].folder.rglob(SHARD))
    assert total(hosts.staged(), "downloaded") == 0 and hosts.holds("n1", FILES)


def test_a_full_disk_in_the_middle_fails_that_host_alone(rig, hub):
    hub.publish(MODEL, FILES)
    hosts = rig(3, hf_endpoint=hub.url)
    hosts["n2"].unit.fault = faults.disk_is_full_after(150_000)
    outcome = hosts.stage()
    root = f"{hosts['n2'].home.cache}/hub/models--{MODEL.replace('/', '--')}"
    assert outcome.errors == {
        "n2": f"the disk under {root} is full. Free some space, and stage again to resume."
    }
    assert hosts.holds("n3", FILES) and hub.sent.total() == SIZE


@pytest.mark.parametrize(("on_disk", "blamed"), [(False, "n1"), (True, "n2")], ids=["link", "disk"])
def test_a_flipped_byte_is_traced_to_where_it_began_and_not_to_the_hosts_that_passed_it_on(
    rig, gated, on_disk, blamed
):
    hosts = rig(4, hf_endpoint=gated.url)
    hosts["n2"].unit.fault = faults.flips_a_byte(on_disk)

    def let_it_spread():
        half_way(hosts, gated)
        hosts["n2"].unit.fault = ""
        gated.gate.set()

    outcome = hosts.staged(on_first_poll(let_it_spread))
    # The host that is blamed hashes its files again.
    assert [host for host, counts in outcome.byte_counts.items() if counts["read"]] == [blamed]
    assert all(hosts.holds(name, FILES) for name in hosts.hosts)


def test_a_byte_that_the_hub_flips_is_blamed_on_no_host(rig, gated):
    gated.flips[SHARD] = 1
    hosts = rig(3, hf_endpoint=gated.url)
    outcome = hosts.staged(on_first_poll(lambda: half_way(hosts, gated) or gated.gate.set()))
    assert total(outcome, "read") == 0 and hosts.holds("n3", FILES)
    assert gated.sent.total() == SIZE + len(FILES[SHARD])


def test_a_429_in_the_middle_of_a_shard_is_waited_out_by_the_whole_chain(rig, gated):
    hosts = rig(3, hf_endpoint=gated.url)

    def refuse():
        half_way(hosts, gated)
        gated.refusals["GET"], gated.breaks = 3, 3
        gated.gate.set()

    hosts.staged(on_first_poll(refuse))
    assert gated.ranges == [SENT] * 3 and not +gated.refusals
    assert hosts.holds("n3", FILES) and gated.sent.total() == SIZE


@pytest.mark.parametrize(
    ("slow", "fault"),
    [
        (["n3"], faults.sends_at),
        (["n2"], faults.writes_at),
        (["n3", "n4"], faults.writes_at),
        (["n3"], faults.hangs),
    ],
)
def test_the_others_finish_without_a_slow_host(rig, tmp_path, slow, fault):
    """Behind it, they would take ten minutes."""
    files, hosts = checkpoint(shards=12, size=10**6), rig(5)
    for name, host in hosts.hosts.items():
        host.settings["model_path"] = str(fill(tmp_path / f"own-{name}", files if name == "n1" else {}))
        Path(host.settings["model_path"]).mkdir(exist_ok=True)
        host.unit.fault = faults.sends_at(2 * 10**6)
    for name in slow:
        hosts[name].unit.fault = fault(2 * 10**4)
    hosts.leave()
    others = [name for name in hosts.hosts if name not in slow]
    until(lambda: all(hosts[name].progress()["state"] == "done" for name in others))
    assert all(hosts.holds(name, files) for name in others)


def test_a_host_without_a_route_to_the_hub_gets_the_files_from_one_that_has(rig, hub):
    hub.publish(MODEL, FILES)
    hosts = rig(3)
    hosts["n3"].settings["hf_endpoint"] = hub.url
    hosts.staged()
    for host in hosts.hosts.values():
        shutil.rmtree(host.home.cache)
    assert hosts.staged().byte_counts["n3"]["downloaded"] == SIZE and hosts.holds("n1", FILES)

    for host in hosts.hosts.values():
        shutil.rmtree(host.home.cache)
    del hosts["n3"].settings["hf_endpoint"]
    assert ["cannot be reached" in error for error in hosts.stage().errors.values()] == [True] * 3


def test_the_next_host_downloads_if_the_firsts_job_does_not_start(rig, hub):
    hub.publish(MODEL, FILES)
    hosts = rig(3, hf_endpoint=hub.url)

    def lose_n1(call):
        hosts["n1"].is_up &= call.request["operation"] != "start"

    assert (
        list(hosts.stage(lose_n1).errors) == ["n1"] and hosts.holds("n2", FILES) and hub.sent.total() == SIZE
    )


def test_the_only_source_gets_a_second_try_after_a_flipped_byte(rig, tmp_path):
    hosts = rig(2)
    for name in hosts.hosts:
        (tmp_path / name / "k3").mkdir()
        hosts[name].settings["model_path"] = str(fill(tmp_path / name / "k3", FILES if name == "n1" else {}))
    hosts.stage(limit=["n1"])
    hosts["n2"].unit.fault = faults.flips_a_byte(on_disk=False)
    outcome = hosts.stage(limit=["n2"])
    assert (outcome.errors, outcome.bad_sources) == ({}, ("n1",)) and hosts.holds("n2", FILES)


def with_networks(monkeypatch, hosts, *networks):
    """Each host gets an address 127.0.NUMBER.* of that speed. Returns what to do before each call."""

    def before(call):
        last = hosts[call.host].address.rpartition(".")[2]
        addresses = [
            PeerAddress(f"127.0.{number}.{last}", 24, f"eth{number}", speed) for number, speed in networks
        ]
        monkeypatch.setattr(agent, "local_addresses", lambda: addresses)

    for name, host in hosts.hosts.items():
        host.unit.fault = faults.logs_its_sending(name)
    return before


@pytest.mark.parametrize(
    ("settings", "used"),
    [({}, {"127.0.2.1", "127.0.3.1"}), ({"stage_network": "127.0.1.0/24"}, {"127.0.1.1"})],
)
def test_copies_use_every_link_of_the_fastest_network_or_the_one_that_is_set(
    rig, hub, monkeypatch, settings, used
):
    hub.publish(MODEL, FILES)
    hosts = rig(2, hf_endpoint=hub.url, **settings)
    hosts.staged(with_networks(monkeypatch, hosts, (0, 1000), (1, 25_000), (2, 400_000), (3, 400_000)))
    assert {line.split()[-1] for line in hosts.journals().splitlines() if "n1 sends" in line} == used


def test_a_host_that_is_not_on_the_network_is_an_error(rig):
    errors = rig(1, stage_network="127.9.0.0/16").stage().errors
    assert errors == {"n1": "has no address in 127.9.0.0/16. Correct or unset k3prov_stage_network."}
