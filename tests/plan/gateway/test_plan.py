"""Where the gateway stands, and that no HTTP port is left open behind it."""

import json
import re
from dataclasses import replace
from itertools import product

import pytest

from k3prov.common import paths
from k3prov.common.addresses import is_loopback
from k3prov.common.errors import InputError
from k3prov.facts import manifest
from k3prov.facts.answer import Answer
from k3prov.ops.deploy.diff import HostDiff
from k3prov.ops.deploy.rollout import plan_rollout
from k3prov.plan.gateway import nginx
from k3prov.render.container import container_argv
from k3prov.render.files import host_files
from k3prov.render.firewall import RULES_FILE, firewall_files
from k3prov.render.metrics_urls import metrics_url
from k3prov.render.secret_files import secret_files, secrets_needed
from k3prov.report.plan import plan_report
from tests.ops.deploy.support import deploy, set_units
from tests.ops.record.test_scrub import bundle, contents, replay
from tests.plan.clusters import args, finding, ids, plan
from tests.support import cluster_of, findings_of, machines
from tools.machines import address_of, machine

KEY = {"secrets": ("VLLM_API_KEY",)}
REPLICAS = {"replicas": 2, "api_key": "s3cr3t-key"}


def http_ports(made, host="n1"):
    return {name: service.http_port for name, service in made.hosts[host].items()}


def config(made, host="n1"):
    return made.hosts[host]["gateway"].files[nginx.CONFIG]


def test_without_a_key_there_is_a_warning_and_no_gateway():
    assert (finding(plan(), "plan.api_key").status, http_ports(plan())) == ("warn", {"vllm": 8000})
    assert "plan.api_key" not in ids(plan("gb300", {"prefill": 2, "decode": 4}, **KEY), "warn")


def test_a_lone_engine_moves_to_loopback():
    made = plan(**KEY)
    assert (http_ports(made), http_ports(made, "n2")) == ({"vllm": 8001, "gateway": 8000}, {"vllm": None})
    assert (made.endpoint, made.hosts["n1"]["vllm"].closed) == ("http://192.0.2.1:8000/v1", ())
    assert {(change.key, change.new) for change in made.changes} >= {
        ("--host", "127.0.0.1"),
        ("--port", "8001"),
    }


def test_a_key_changes_nothing_in_the_launch_of_engines_behind_a_router():
    made, bare = plan("gb300", 4, replicas=2, **KEY), plan("gb300", 4, replicas=2)
    assert http_ports(made) == {"vllm": 8001, "router": 8002, "gateway": 8000}
    assert made.hosts["n1"]["router"].bound == "127.0.0.1"
    assert [args(made, host) for host in made.hosts] == [args(bare, host) for host in made.hosts]


def test_under_verbatim_the_engine_stays_and_the_gateway_moves():
    made = plan(verbatim=True, **KEY)
    assert made.hosts["n1"]["vllm"].argv == plan(verbatim=True).hosts["n1"]["vllm"].argv
    assert (made.endpoint, made.hosts["n1"]["vllm"].closed) == ("http://192.0.2.1:8001/v1", (8000,))
    assert http_ports(plan(verbatim=True, port=443, **KEY)) == {"vllm": 8000, "gateway": 443}


LAYOUTS = [
    {"hosts": 2},
    {"hosts": 4, "replicas": 2},
    {"hosts": 2, "groups": {"router": ("r1", "n2")}},
    {"hosts": {"prefill": 2, "decode": 4}},
]
CHOICES = [
    {},
    {"verbatim": True},
    {"port": 8001},
    {"port": 28999},
    {"extra_args": ("--host", "0.0.0.0", "--port", "8000")},
    {"router_args": ("--host", "0.0.0.0", "--port", "8000")},
    {"node": {"address": "2001:db8::1"}},
]


@pytest.mark.parametrize(("layout", "choice"), list(product(LAYOUTS, CHOICES)))
def test_every_http_port_but_the_gateways_is_closed(layout, choice):
    made = plan(**layout, **choice, **KEY)
    assert "plan.ports" not in ids(made)
    for services in made.hosts.values():
        for name, service in services.items():
            if service.http_port:
                assert (is_loopback(service.bound) or service.http_port in service.closed) == (
                    name != "gateway"
                )
        assert "gateway" in services or "router" not in services
    assert made.endpoint.endswith(f":{made.hosts[made.endpoint_host]['gateway'].http_port}/v1")


def test_an_endpoint_that_was_kept_to_one_address_stays_there():
    made = plan(extra_args=("--host", "127.0.0.1"), **KEY)
    assert made.endpoint == "http://127.0.0.1:8000/v1"
    assert re.findall(r'listen "(.*)"', config(made)) == ["127.0.0.1:8000"]


def test_ipv6_is_served_only_where_the_host_has_it():
    assert re.findall(r'listen "(.*)"', config(plan(**KEY))) == ["0.0.0.0:8000"]
    assert re.findall(r'listen "(.*)"', config(plan(node={"ipv6": True}, **KEY))) == [
        "0.0.0.0:8000",
        "[::]:8000",
    ]


@pytest.mark.parametrize(("given", "seconds"), [((), 3660), (("--request-timeout-secs", "7200"), 7260)])
def test_the_gateway_waits_longer_than_the_router(given, seconds):
    assert f"proxy_read_timeout {seconds}s;" in config(plan("gb300", 4, replicas=2, router_args=given, **KEY))


@pytest.mark.parametrize(
    ("settings", "said"),
    [({"gateway_routes": ['/a" 1; }']}, "must list plain paths"), ({"api_key": "$" * 1001}, "too long")],
)
def test_what_nginx_could_not_take_is_refused(settings, said):
    with pytest.raises(InputError, match=said):
        cluster_of(machines("b300", 1), **settings)


def allowed(cluster, host):
    return re.findall(r"saddr (\S+)", firewall_files(cluster, host)[RULES_FILE])


def test_other_router_hosts_change_the_rules_and_no_engines_unit():
    hosts = machines("b300", 4)
    before = cluster_of(hosts, {"vllm": ["n1", "n2"], "router": ["n3"]}, **REPLICAS)
    after = cluster_of(hosts, {"vllm": ["n1", "n2"], "router": ["n1", "n4"]}, **REPLICAS)
    assert (allowed(before, "n2"), allowed(after, "n2")) == ([address_of(3)], [address_of(1), address_of(4)])
    assert firewall_files(before, "n3") == {}
    for host, unit in product(("n1", "n2"), map(paths.unit_file, ("vllm", "firewall"))):
        assert host_files(before, host)[unit] == host_files(after, host)[unit]
    assert f"ExecStartPre=nft -f {RULES_FILE}" in host_files(after, "n2")[paths.unit_file("vllm")]


def test_a_router_is_known_by_the_addresses_that_lead_to_the_engine():
    hosts = machines("b300", 2)
    links = json.loads(hosts["n1"].commands[manifest.ADDRESSES]["stdout"])
    own = next(link for link in links if {"local": address_of(1)}.items() <= link["addr_info"][0].items())
    own["addr_info"].append({"local": "198.51.100.7"})
    links.append({"ifname": "mgmt0", "flags": ["UP"], "addr_info": [{"local": "203.0.113.9"}]})
    hosts["n1"].answers(manifest.ADDRESSES, json.dumps(links))
    assert set(allowed(cluster_of(hosts, **REPLICAS), "n2")) == {address_of(1), "198.51.100.7"}


def test_ports_may_change_hands_within_the_deployment():
    def verdict(hosts, **settings):
        return findings_of(cluster_of(hosts, replicas=2, **settings))["n1", "net.ports"].status

    hosts = deploy(machines("b300", 2), replicas=2)
    assert verdict(hosts, api_key="s3cr3t") == "pass"
    # As an apply leaves it that was cut off after it wrote the state.
    hosts["n1"].files[paths.DEPLOYMENT_FILE] = host_files(cluster_of(hosts, **REPLICAS), "n1")[
        paths.DEPLOYMENT_FILE
    ]
    assert verdict(hosts, api_key="s3cr3t") == "pass"
    hosts["n1"].answers(manifest.LISTENERS, "LISTEN 0 5 *:8002 *:*\nLISTEN 0 5 *:9000 *:*\n")
    assert verdict(hosts, api_key="s3cr3t", port=9000) == "fail"
    assert verdict(deploy(machines("b300", 2), **REPLICAS)) == "pass"


def test_metrics_come_through_the_gateway():
    guarded, bare = cluster_of(machines("b300", 2), **REPLICAS), cluster_of(machines("b300", 2), replicas=2)
    assert metrics_url(bare, "n2") == f"http://{address_of(2)}:8001/metrics"
    assert metrics_url(bare, "n1", "router") == f"http://{address_of(1)}:8000/router/metrics"
    assert metrics_url(guarded, "n2") == f"http://{address_of(1)}:8000/metrics/n2"
    assert metrics_url(guarded, "n1", "router") == f"http://{address_of(1)}:8000/router/metrics"


def test_the_key_is_in_private_files_alone():
    cluster = cluster_of(machines("b300", 2), **REPLICAS)
    host, gateway = cluster.inventory.hosts["n1"], cluster.services("n1")["gateway"]
    private = secret_files(host, {"VLLM_API_KEY": "s3cr3t-key"})
    assert {path for path, text in private.items() if "s3cr3t-key" in text} < {*secrets_needed(host, gateway)}
    as_shell = replace(cluster.inventory, options=replace(cluster.inventory.options, shell=True))
    reports = [plan_report(cluster), plan_report(replace(cluster, inventory=as_shell))]
    assert "s3cr3t" not in repr([host_files(cluster, "n1"), reports])
    assert "nft -f - <<'END'" in reports[1].text
    assert gateway.files[nginx.CONFIG] in reports[1].text
    assert "--env-file" not in container_argv(cluster, "n1", gateway)


def test_only_an_engine_is_privileged_and_only_when_asked():
    def privileged(**settings):
        cluster = cluster_of(machines("b300", 2), **REPLICAS, **settings)
        services = cluster.services("n1").values()
        return [s.name for s in services if "--privileged" in container_argv(cluster, "n1", s)]

    assert (privileged(), privileged(container_args=["--privileged"])) == ([], ["vllm"])


def test_a_scrubbed_bundle_names_no_host_in_the_gateways_files_and_has_the_same_ports(tmp_path):
    hosts = {name: machine("b300", name, number) for number, name in enumerate(("ada", "bob"), start=1)}
    cluster = cluster_of(deploy(hosts, **REPLICAS), **REPLICAS)
    assert "/metrics/bob" in hosts["ada"].files[nginx.CONFIG_FILE]
    bundle(tmp_path, hosts, cluster)
    assert not re.search(r"\bbob\b|192\.0\.2\.", contents(tmp_path))
    assert http_ports(replay(tmp_path).plan, "host-01") == http_ports(cluster.plan, "ada")


def test_engines_let_a_new_router_in_no_later_than_it_starts():
    hosts = machines("b300", 2)
    deploy({"n1": hosts["n1"]}, {"vllm": ["n1"], "router": ["n1"]}, api_key="s3cr3t")
    set_units(hosts["n1"], **dict.fromkeys(("vllm", "router", "gateway", "firewall"), "active"))
    cluster = cluster_of(hosts, {"vllm": ["n1"], "router": ["n2"]}, api_key="s3cr3t")
    serving = replace(
        cluster.facts["n1"], secrets_current=True, answers={"vllm": Answer("answered", "Paris")}
    )
    batches = plan_rollout(replace(cluster, facts=cluster.facts | {"n1": serving})).batches
    opens = next(
        n for n, batch in enumerate(batches) if "firewall" in batch.diffs.get("n1", HostDiff()).reload
    )
    assert opens <= next(
        n for n, batch in enumerate(batches) if "router" in batch.diffs.get("n2", HostDiff()).start
    )


def test_the_watchdogs_port_must_be_free_or_its_own():
    def verdict(hosts, **settings):
        return findings_of(cluster_of(hosts, **settings))["n2", "net.ports"].status

    hosts = deploy(machines("h200", 2))
    hosts["n2"].answers(manifest.LISTENERS, "LISTEN 0 5 *:29700 *:*\n")
    set_units(hosts["n2"], vllm="active", watchdog="active")
    assert verdict(hosts) == "pass"
    set_units(hosts["n2"], vllm="active", watchdog="failed")
    assert verdict(hosts) == "fail"
    clash = findings_of(cluster_of(machines("h200", 2), watchdog_port=8000))["n1", "net.ports"]
    assert (clash.status, clash.fix) == ("fail", "Change k3prov_watchdog_port.")
    clash = findings_of(cluster_of(machines("h200", 2), stage_port=7999))["n1", "net.ports"]
    assert (clash.status, clash.found) == ("warn", "port 8000 planned for staging too")
