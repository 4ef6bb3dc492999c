"""What a host's firewall rules do with its peers' connections. The lab compares this with the kernel."""

import pytest

from k3prov.common.codec import decode, encode
from k3prov.facts import manifest as m
from k3prov.facts.firewall import read_firewall
from k3prov.facts.packet_filter import Packet
from k3prov.facts.packet_filter.iptables import parse_iptables
from tests.checks import faults as f
from tests.checks.faults import after, objections
from tests.support import machines

ID = "net.firewall_rules"
ACCEPT = {"accept": None}
ALL_HIGH = "-p tcp -m multiport --dports 8000:9000,29000:61000"


def match(left, right, op="=="):
    return {"match": {"op": op, "left": left, "right": right}}


def header(protocol, field):
    return {"payload": {"protocol": protocol, "field": field}}


@pytest.mark.parametrize(
    ("rules", "status"),
    [
        (f.ufw("-s 192.0.2.0/24 -j ACCEPT"), "pass"),
        (f.ufw("-s 198.51.100.0/24 -j ACCEPT"), "fail"),
        (f.ufw("! -s 192.0.2.0/24 -j ACCEPT"), "fail"),
        (f.ufw("-m iprange --src-range 192.0.2.1-192.0.2.9 -j ACCEPT"), "pass"),
        (f.ufw("-i eth+ -j ACCEPT"), "pass"),
        (f.ufw("-i ib0 -j ACCEPT"), "fail"),
        (f.ufw("-p udp -j ACCEPT"), "fail"),
        (f.ufw('-m comment --comment "not \\" -j DROP" -j ACCEPT'), "pass"),
        (f.ufw("-s 192.0.2.1/32 -j DROP", "-j ACCEPT"), "fail"),
        (f.ufw(f"{ALL_HIGH} -j ACCEPT"), "pass"),
        (f.ufw("-p tcp -m tcp --dport 40000 -j DROP", "-j ACCEPT"), "pass"),
        (f.ufw("-p tcp -m tcp --dport 40000:45000 -j DROP", "-j ACCEPT"), "fail"),
        (f.ufw("-p tcp -m tcp --dport 29700 -j DROP", "-j ACCEPT"), "warn"),
        (f.each(f.ufw("-p tcp --dport 8000:41000 -j ACCEPT"), f.writes(m.HIGH_PORTS, "40000 41000")), "pass"),
        (f.ufw("-m set --match-set ranks src -j ACCEPT"), "unknown"),
        (f.ufw("-j NFQUEUE --queue-num 1"), "unknown"),
        (f.ufw('-m limit --limit 3/min -j LOG --log-prefix "[UFW BLOCK] "'), "fail"),
        (f.iptables("-A INPUT -m mark --mark 0x8000/0x8000 -j DROP"), "pass"),
        (f.iptables("-A INPUT -p tcp -m tcp --tcp-flags FIN,SYN,RST,ACK SYN -j DROP"), "fail"),
        (f.iptables("-A INPUT -g a", "-A INPUT -j DROP", chains=["a"]), "pass"),
        (
            f.iptables("-A INPUT -j a", "-A a -j RETURN", "-A a -j ACCEPT", policy="DROP", chains=["a"]),
            "fail",
        ),
        (f.iptables("-A OUTPUT -d 192.0.2.1/32 -j REJECT"), "fail"),
        (f.iptables(policy="DROP", command=m.IP6TABLES), "pass"),
        (f.writes(m.UFW_CONFIG, "ENABLED=no\n"), "pass"),
        (f.answers(m.IPTABLES, rc=1, stderr="Protocol not supported"), "pass"),
        (f.each(f.ufw(), f.answers(m.IPTABLES, rc=1)), "unknown"),
        (f.answers(m.IPTABLES, rc=None), "unknown"),
        (f.each(f.ufw(), f.edit(m.IPTABLES, "COMMIT\n", "")), "unknown"),
        (
            f.firewalld(match(header("ip", "saddr"), {"prefix": {"addr": "192.0.2.0", "len": 24}}), ACCEPT),
            "pass",
        ),
        (f.firewalld(match(header("ip6", "saddr"), "2001:db8::1", "!="), ACCEPT), "fail"),
        (f.firewalld(match(header("tcp", "dport"), {"range": [1024, 65535]}), ACCEPT), "pass"),
        (f.firewalld(match(header("udp", "dport"), {"range": [1024, 65535]}), ACCEPT), "fail"),
        (f.firewalld(match(header("ether", "saddr"), "02:00:00:00:00:01"), ACCEPT), "unknown"),
        (f.each(f.firewalld(), f.edit(m.FIREWALLD, "]}\n", "")), "unknown"),
        (f.answers(m.FIREWALLD), "pass"),
    ],
)
def test_rules(rules, status):
    found = after(rules)[ID]
    assert (found.status, found.blocks) == (status, status == "fail"), found


def test_the_finding_names_the_ports_the_peers_and_the_command():
    hosts = machines("h200", 2)
    f.ufw()(hosts["n1"])
    ((key, found),) = objections(hosts).items()
    assert key == ("n1", ID)
    assert found.found == (
        "ufw's default for incoming traffic blocks TCP 32768-60999 (NCCL, Gloo, ZeroMQ), 29501 from n2"
    )
    assert "`for peer in 192.0.2.2; do ufw prepend allow from $peer to 192.0.2.1; done`" in found.fix


def test_engines_of_one_host_need_only_the_routers_port():
    found = after(f.ufw("-p tcp --dport 8873:8874 -j ACCEPT"), "b300", replicas=2)[ID]
    assert found.status == "fail" and found.found.endswith("blocks TCP 8001 from n1")


def test_a_spare_that_is_shut_out_does_not_stop_the_engine():
    hosts = machines("h200", 3)
    f.ufw("-s 192.0.2.2/32 -j ACCEPT")(hosts["n1"])
    (found,) = objections(hosts, groups={"vllm": ["n1", "n2"], "spare": ["n3"]}).values()
    assert found.status == "warn" and found.found.endswith("from n3")


@pytest.mark.parametrize(("name", "rules"), [("ufw", f.ufw()), ("firewalld", f.firewalld())])
def test_without_root_the_rules_are_unknown(name, rules):
    found = after(f.each(rules, f.answers(m.USER_ID, "1000\n")))[ID]
    assert (found.status, found.blocks) == ("unknown", False)
    assert found.found == f"{name} is on, and its rules cannot be read without root"


def test_a_single_host_and_an_older_recording_are_not_checked():
    assert ID not in after(f.ufw(), "b300", 1)
    assert {ID, "host.programs"}.isdisjoint(after(f.lacks(m.HIGH_PORTS, m.MISSING_PROGRAMS)))


def test_ipv6():
    rules = "*filter\n:INPUT DROP [0:0]\n-A INPUT -s 2001:db8::/64 -j ACCEPT\nCOMMIT\n"
    ruleset = parse_iptables(rules, 6)
    assert ruleset.refusal(Packet("input", "2001:db8::2", "2001:db8::1", 80, "eth0")) is None
    assert ruleset.refusal(Packet("input", "2001:db8:1::2", "2001:db8::1", 80, "eth0")).action == "drop"


def test_the_rules_pass_between_tasks_without_the_chains_of_forwarded_traffic():
    (made,) = machines("h200", 1).values()
    f.iptables("-A INPUT -j a", "-A a -p tcp -j DROP", "-A pods -j DROP", chains=["a", "pods"])(made)
    firewall = read_firewall(made.recording)
    assert set(firewall.rulesets[0].chains) == {"INPUT", "OUTPUT", "a"}
    assert decode(encode(firewall)) == firewall
