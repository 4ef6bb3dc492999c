"""The real ufw, firewalld and iptables. Each verdict is compared with a connection, and each fix is run."""

import re

import pytest

from tests import lab
from tests.in_lab import repository
from tests.in_lab.support import booted, standin_inventory
from tests.support import k3prov_json

pytestmark = pytest.mark.slow
PORT = 40000
UFW_OFF, FIREWALLD_OFF = "ufw --force reset", "systemctl stop firewalld; rm -f /etc/firewalld/zones/*"
UFW = f"ufw allow ssh; ufw allow out to {lab.MACHINE_ADDRESS}; {{}}; ufw --force enable"
FIREWALLD = "systemctl start firewalld; {}; firewall-cmd --reload"
RICH = "firewall-cmd --permanent --add-rich-rule='rule family=ipv4 source address=PEER {}'"
SETUPS = {
    "ufw's default": (UFW.format("ufw allow 29501/tcp"), "ufw's default for incoming traffic"),
    "ufw rejects": (UFW.format("ufw default reject"), "ufw's default for incoming traffic"),
    "ufw denies the peer": (UFW.format("ufw default allow; ufw deny from PEER"), "the ufw rule"),
    "ufw closes the way out": (UFW.format("ufw allow from PEER; ufw default deny outgoing"), "outgoing"),
    "ufw allows the subnet": (UFW.format("ufw allow in on eth0 from PEER/24"), None),
    "ufw allows ranges": (UFW.format("ufw allow 8000:9000,29000:61000/tcp"), None),
    "firewalld's default": (FIREWALLD.format("true"), "firewalld's zone public"),
    "firewalld rejects the peer": (
        FIREWALLD.format(f"firewall-cmd --permanent --add-port=1-65535/tcp; {RICH.format('reject')}"),
        "a rich rule of firewalld's zone public",
    ),
    "firewalld trusts an ipset": (
        FIREWALLD.format(
            "firewall-cmd --permanent --new-ipset=ranks --type=hash:net; "
            "firewall-cmd --permanent --ipset=ranks --add-entry=PEER; "
            "firewall-cmd --permanent --zone=trusted --add-source=ipset:ranks"
        ),
        None,
    ),
    "firewalld trusts the interface": (
        FIREWALLD.format("firewall-cmd --permanent --zone=trusted --add-interface=eth0"),
        None,
    ),
    "iptables rejects all but SSH": (
        "iptables -A INPUT -m state --state RELATED,ESTABLISHED -j ACCEPT; "
        "iptables -A INPUT -p tcp -m state --state NEW --dport 22 -j ACCEPT; iptables -A INPUT -j REJECT",
        "the iptables rule `-A INPUT -j REJECT",
    ),
}


def sh(cluster, host, command):
    done = cluster.run(host, f"set -e; {command}", timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def cluster():
    with booted("podman", "podman", images=()) as hosts, repository.served(hosts):
        sh(hosts, "n2", "systemctl mask firewalld; apt-get update -qq")
        sh(
            hosts,
            "n2",
            "apt-get install --yes --no-install-recommends ufw firewalld; systemctl unmask firewalld",
        )
        for name in ("n1", "n2"):
            sh(hosts, name, f"systemd-run python3 -m http.server --directory /var/empty {PORT}")
        yield hosts


@pytest.fixture
def inventory(cluster, tmp_path):
    yield standin_inventory(cluster, tmp_path, strategy="tp", waive=["disk.space"])
    policies = "iptables -P INPUT ACCEPT; iptables -P OUTPUT ACCEPT; nft flush ruleset"
    sh(cluster, "n2", f"{UFW_OFF}; ufw default deny; ufw default allow outgoing; {FIREWALLD_OFF}; {policies}")


def connected(cluster):
    dial = "python3 -c 'import socket; socket.create_connection((\"{}\", {}), 2)'"
    pairs = (cluster.hosts, cluster.hosts[::-1])
    return all(source.run(dial.format(target.address, PORT)).returncode == 0 for source, target in pairs)


def finding(inventory, *arguments, expect=0):
    findings = k3prov_json("check", "-i", inventory, *arguments, expect=expect)["findings"]
    return next(found for found in findings if (found["host"], found["id"]) == ("n2", "net.firewall_rules"))


@pytest.mark.parametrize("name", SETUPS)
def test_check_agrees_with_the_kernel_and_its_fix_works(cluster, inventory, name):
    commands, cause = SETUPS[name]
    sh(cluster, "n2", commands.replace("PEER", cluster.host("n1").address))
    assert connected(cluster) == (cause is None)
    if cause:
        found = finding(inventory, expect=1)
        assert found["status"] == "fail" and cause in found["found"], found
        sh(cluster, "n2", re.search("`(.*)`", found["fix"])[1])
        assert connected(cluster)
    assert finding(inventory)["status"] == "pass"


@pytest.mark.parametrize(
    ("manager", "commands"), [("ufw", UFW), ("firewalld", FIREWALLD)], ids=["ufw", "firewalld"]
)
def test_without_root_check_says_that_it_cannot_read_the_rules(cluster, inventory, manager, commands):
    sh(cluster, "n2", commands.format("true"))
    found = finding(inventory, "-e", "ansible_user=operator", "-e", "k3prov_runtime=podman")
    assert (found["status"], found["found"]) == (
        "unknown",
        f"{manager} is on, and its rules cannot be read without root",
    )


def test_prepare_installs_nftables(cluster, tmp_path):
    sh(cluster, "n1", "dpkg --purge --force-depends nftables")
    path = standin_inventory(cluster, tmp_path, replicas=2, api_key="s3cr3t-s3cr3t", waive=["disk.space"])
    before = {found["id"] for found in k3prov_json("check", "-i", path, expect=1)["findings"] if found["fix"]}
    assert "net.firewall" in before
    (repair,) = k3prov_json("prepare", "-i", path, "--yes")["hosts"]["n1"]["repairs"]
    assert (repair["id"], repair["state"]) == ("programs", "done")
    assert sh(cluster, "n1", "nft list ruleset; systemctl is-enabled nftables || true").endswith("disabled\n")
