"""Two replicas of the stand-in behind the real router, and what their hosts show."""

import json

from tests import lab
from tests.in_lab.asking import engine, rotation, unit

HOSTS = ("n1", "n2")
REPLICAS = {"vllm": list(HOSTS)}
ROUTED = {"replicas": 2, "router_image": lab.ROUTER_IMAGE, "group": ["text"]}


def flags(*words):
    return "-e", json.dumps({"k3prov_extra_args": words})


def launches(cluster, service="vllm", hosts=HOSTS):
    return [unit(cluster, host, service, "InvocationID") for host in hosts]


def endpoint(cluster):
    return f"http://{cluster.host('n1').address}:8000/v1"


def workers(cluster):
    return len(rotation(cluster.host("n1")))


def marks(cluster, hosts=HOSTS, key=None):
    """Each engine's flags that begin with --mark, by which a test tells its launches apart."""
    argvs = (engine(cluster, host, key)["argv"] for host in hosts)
    return [[word for word in argv if word.startswith("--mark")] for argv in argvs]


def checksums(cluster):
    """By host, of k3prov's units, configuration and secrets."""
    command = "find /etc/k3prov /etc/systemd/system/k3prov-* -type f | sort | xargs sha256sum"
    found = {host.name: host.run(command).stdout.splitlines() for host in cluster.hosts}
    assert all(len(lines) > 1 for lines in found.values()), found
    return found


def assert_settled(cluster):
    """No host holds a lock or an unfinished change, and every watchdog runs."""
    for host in cluster.hosts:
        assert host.run("cat /var/lib/k3prov/lock.json").stdout == ""
        assert not json.loads(host.run("cat /var/lib/k3prov/launches.json").stdout)["unsettled"]
        assert unit(cluster, host.name, "watchdog", "ActiveState") == "active"
