"""Keys, frozen services and the virtual address, on two hosts that each have an engine and a front."""

import json
import time

import pytest

from tests import lab
from tests.in_lab.asking import constant_load, rotation
from tests.in_lab.recovering import eventually, run_of, signal
from tests.in_lab.replicas import flags
from tests.in_lab.support import booted, standin_inventory
from tests.plan.gateway.outside import ask, chat
from tests.support import k3prov, k3prov_json

pytestmark = pytest.mark.slow

ADDRESS = f"{lab.PREFIX}.100"
ENDPOINT = f"http://{ADDRESS}:8000/v1"
GROUPS = {"vllm": ["n1", "n2"], "router": ["n1", "n2"]}
KEYS = {"search": "s3cr3t-search", "batch": {"key": "s3cr3t-batch", "requests_per_minute": 2}}
KEY = KEYS["search"]
SERVICES = ("vllm", "router", "gateway", "keepalived")


@pytest.fixture(scope="module")
def cluster():
    with booted("docker", "podman", images=("standin", "balancer", "gateway")) as hosts:
        yield hosts


@pytest.fixture(scope="module")
def inventory(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("front")

    def write(keys=KEYS):
        settings = {"replicas": 2, "virtual_address": ADDRESS, "group": ["text"], "out": folder / "out"}
        return standin_inventory(cluster, folder, GROUPS, api_keys=keys, **settings)

    assert k3prov_json("apply", "-i", write())["endpoint"] == ENDPOINT
    return write


def runs(cluster):
    return [run_of(host, service) for host in cluster.hosts for service in SERVICES]


def seconds_until(condition, cluster):
    began = time.monotonic()
    eventually(condition, cluster.hosts, 90)
    return time.monotonic() - began


def holder(cluster):
    (host,) = (host for host in cluster.hosts if ADDRESS in host.run("ip address").stdout)
    return host


def test_keys_rotate_under_load_are_counted_and_do_not_come_back(cluster, inventory):
    assert [chat(ENDPOINT, "s3cr3t-batch")[0] for _ in range(3)] == [200, 200, 429]
    k3prov("apply", "-i", inventory(), *flags("--mark"), "--yes")
    before, current = runs(cluster), [KEY]
    with constant_load(ENDPOINT, seconds=3, key=lambda: current[0]) as outcomes:
        reports = [
            k3prov("apply", "-i", inventory(KEYS | {"search-2": "s3cr3t-new"}), *flags("--mark"), "--diff")
        ]
        current[0] = "s3cr3t-new"
        rotated = inventory({"search-2": "s3cr3t-new", "batch": KEYS["batch"]})
        reports.append(k3prov("apply", "-i", rotated, *flags("--mark"), "--diff", "-vvv"))
    assert (len(outcomes) > 8, [outcome for outcome in outcomes if outcome]) == (True, [])
    assert (runs(cluster), chat(ENDPOINT, KEY)[0]) == (before, 401)

    status = k3prov_json("status", "-i", rotated, *flags("--mark"))
    owners = status["keys"]["owners"]
    assert owners["batch"] == {"requests": 3, "limited": 1, "errors": 0}
    assert owners["search"]["requests"] + owners["search-2"]["requests"] == len(outcomes)
    assert (status["virtual_address_on"], any(status["drift"]["hosts"].values())) == (
        [holder(cluster).name],
        False,
    )

    assert k3prov_json("rollback", "-i", rotated, "--yes")["engines"] == ["engine-1", "engine-2"]
    for host in cluster.hosts:
        assert [chat(f"http://{host.address}:8000/v1", key)[0] for key in (KEY, "s3cr3t-new")] == [401, 200]
        shown = host.run(
            "journalctl; cat /proc/[0-9]*/cmdline; grep -rh . /var/lib/k3prov /etc/k3prov/*.d"
        ).stdout
        assert "s3cr3t" not in shown
    reports += [k3prov(command, "-i", rotated) for command in ("status", "logs", "smoke")]
    print(reports[2].stdout)
    assert "s3cr3t" not in "".join(report.stdout + report.stderr for report in reports)
    assert "owner=search-2" in holder(cluster).run("journalctl -u k3prov-gateway").stdout
    k3prov("apply", "-i", inventory())


def test_the_routers_agree_on_a_conversations_engine(cluster, inventory):
    def engine_of(host, number, *more):
        messages = [{"role": "user", "content": f"Task {number}"}, *more]
        assert chat(f"http://{host.address}:8000/v1", KEY, messages=messages)[0] == 200
        time.sleep(0.3)
        return host.run("journalctl -u k3prov-router -o cat -g POST -n 1").stdout.split()[-1]

    reply = [{"role": "assistant", "content": "Paris"}, {"role": "user", "content": "Why?"}]
    first = {number: engine_of(cluster.hosts[0], number) for number in range(6)}
    assert len(set(first.values())) == 2
    assert {number: engine_of(cluster.hosts[1], number, *reply) for number in (0, 2, 4, 1, 3, 5)} == first


@pytest.mark.parametrize("fault", ["all processes", "the engine core"])
def test_a_frozen_engine_leaves_the_rotation_and_comes_back(fault, cluster, inventory):
    front, frozen = cluster.hosts
    before = runs(cluster)

    def freeze(on):
        if fault == "all processes":
            signal(frozen, "STOP" if on else "CONT")
        else:
            frozen.run(
                "curl -s -d @- localhost:8001/standin", stdin=json.dumps({"fault": "freeze" if on else None})
            )

    freeze(True)
    left = seconds_until(lambda: rotation(front) == rotation(frozen) == [front.address], cluster)
    assert [chat(ENDPOINT, KEY)[0] for _ in range(4)] == [200] * 4
    freeze(False)
    back = seconds_until(lambda: len(rotation(front)) == 2, cluster)
    print(f"{fault}: out after {left:.1f} s, and back after {back:.1f} s")
    assert runs(cluster) == before


@pytest.mark.parametrize("service", ["router", "gateway"])
def test_a_frozen_proxy_gives_up_the_address_and_is_restarted(service, cluster, inventory):
    host = holder(cluster)
    before = run_of(host, service)
    signal(host, "STOP", service)
    eventually(lambda: ADDRESS not in host.run("ip address").stdout, cluster.hosts, 30)
    eventually(lambda: run_of(host, service) not in ("", before), cluster.hosts, 60)
    eventually(lambda: host.run("cat /run/k3prov/front-down").stdout == "0\n", cluster.hosts, 30)
    assert [chat(url, KEY)[0] for url in (ENDPOINT, f"http://{host.address}:8000/v1")] == [200, 200]
    assert holder(cluster) != host


def test_the_address_moves_when_its_host_is_gone(cluster, inventory):
    host = holder(cluster)
    script = "sleep 2; ip link set eth0 down; sleep 20; ip link set eth0 up"
    host.run(f"systemd-run sh -c '{script}'")
    answered, end = [time.monotonic()], time.monotonic() + 15
    while time.monotonic() < end:
        try:
            answered += [time.monotonic()] * (ask(f"{ENDPOINT}/models", KEY, timeout=0.5)[0] == 200)
        except OSError:
            continue
        time.sleep(0.1)
    gap = max(later - earlier for earlier, later in zip(answered, [*answered[1:], end], strict=True))
    print(f"the address was silent for {gap:.1f} s")
    assert 0.5 < gap < 12  # the host stays away for longer
    time.sleep(12)
    assert holder(cluster) != host

    k3prov("down", "-i", inventory())
    left = (
        "ip address | grep -F .100/; systemctl list-units -a --no-legend 'k3prov-*'; find /etc/k3prov -type f"
    )
    assert [each.run(left).stdout for each in cluster.hosts] == ["", ""]
