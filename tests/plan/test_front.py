"""Which programs stand before the engines, and the virtual address."""

import json
import re

import pytest

from k3prov.common.errors import InputError
from k3prov.facts import manifest
from k3prov.render.files import host_files
from k3prov.render.keepalived import CONFIG_FILE
from k3prov.report.endpoint import load_balancer, load_balancer_text
from k3prov.report.plan import plan_report
from tests.ops.deploy.support import deploy
from tests.ops.record.test_scrub import bundle, contents, replay
from tests.plan.clusters import args, plan
from tests.support import cluster_of, findings_of, machines
from tools.machines import address_of

PD = {"prefill": 2, "decode": 4}
KEY = {"secrets": ("VLLM_API_KEY",)}
ROUTERS = {"vllm": ["n1", "n2"], "router": ["n1", "n2"]}
ADDRESS = "192.0.2.200"


def front(made):
    services = made.hosts[made.endpoint_host].values()
    return {service.name: (service.argv[0], service.http_port) for service in services if not service.engine}


@pytest.mark.parametrize(
    ("hosts", "settings", "expected"),
    [
        (4, {"replicas": 2}, {"router": ("haproxy", 8000)}),
        (4, {"replicas": 2, "port": 443, **KEY}, {"router": ("haproxy", 8001), "gateway": ("nginx", 443)}),
        (
            4,
            {"replicas": 2, "router_args": ("--log-level", "debug")},
            {"router": ("vllm-router", 8002), "balancer": ("haproxy", 8000)},
        ),
        (4, {"replicas": 2, "router_args": ("--port", "9000")}, {"router": ("vllm-router", 9000)}),
        (4, {"replicas": 2, "router_args": ("--wasm-middleware", "/a")}, {"router": ("vllm-router", 8000)}),
        (PD, {}, {"router": ("vllm-router", 8002), "balancer": ("haproxy", 8000)}),
        (PD, {"verbatim": True}, {"router": ("vllm-router", 8000)}),
    ],
)
def test_the_programs_and_their_ports(hosts, settings, expected):
    made = plan("gb300", hosts, **settings)
    assert front(made) == expected
    assert made.endpoint.endswith(f":{[*expected.values()][-1][1]}/v1")
    alone = any("vllm-router alone" in finding.found for finding in made.findings)
    assert alone == ("haproxy" not in str(expected))


def test_a_router_that_must_see_every_request_is_still_only_behind_the_gateway():
    made = plan("gb300", 4, replicas=2, router_args=("--max-payload-size", "9"), **KEY)
    assert (front(made), args(made, service="router")["--host"]) == (
        {"router": ("vllm-router", 8002), "gateway": ("nginx", 8000)},
        "127.0.0.1",
    )
    assert "Remove --max-payload-size from k3prov_router_args." in [finding.fix for finding in made.findings]


def test_the_users_policy_and_health_check_win():
    own = ("--policy", "cache_aware", "--health-check-endpoint", "/ping")
    flags = args(plan("gb300", PD, router_args=own), "p1", "router")
    assert (flags["--policy"], flags["--health-check-endpoint"], flags["--health-check-interval-secs"]) == (
        *own[1::2],
        "10",
    )
    assert args(plan("gb300", PD), "p1", "router")["--policy"] == "consistent_hash"


def test_plan_says_what_prefill_and_decode_cannot_carry():
    report = plan_report(cluster_of(machines("b300", 3), {"prefill": ["n1"], "decode": ["n2", "n3"]}))
    assert "previous_response_id" in report.document["endpoint_limits"] in report.text
    assert plan_report(cluster_of(machines("b300", 2), replicas=2)).document["endpoint_limits"] is None


def test_a_template_that_would_ignore_the_named_keys_is_refused(tmp_path):
    (tmp_path / "nginx.j2").write_text("include {{ key_file }};\n")
    assert cluster_of(machines("b300", 1), api_key="x", gateway_template=str(tmp_path / "nginx.j2")).plan
    with pytest.raises(InputError, match="does not include `owners_file`"):
        cluster_of(machines("b300", 1), api_keys={"a": "x"}, gateway_template=str(tmp_path / "nginx.j2"))


def test_several_routers_get_the_settings_of_a_load_balancer():
    cluster = cluster_of(machines("b300", 2), ROUTERS, replicas=2, api_keys={"a": "x"})
    assert load_balancer(cluster)["targets"] == ["192.0.2.1:8000", "192.0.2.2:8000"]
    assert "HTTP GET /readiness, for status 200 with a metrics_only key" in load_balancer_text(cluster)
    assert load_balancer(cluster_of(machines("b300", 2), replicas=2)) is None
    assert load_balancer(floating(machines("b300", 2))) is None


def floating(hosts, address=ADDRESS, groups=ROUTERS, **settings):
    return cluster_of(hosts, groups, replicas=2, virtual_address=address, **settings)


def with_keepalived(count=2):
    hosts = machines("b300", count)
    for made in hosts.values():
        made.answers(manifest.KEEPALIVED, "Keepalived v2.2.7 (01/16,2022)\n")
    return hosts


def give_address(made):
    links = json.loads(made.commands[manifest.ADDRESSES]["stdout"])
    own = next(link for link in links if link["addr_info"][0]["local"].startswith("192.0.2."))
    own["addr_info"].insert(0, {"local": ADDRESS})
    made.answers(manifest.ADDRESSES, json.dumps(links))


def test_no_file_depends_on_where_the_address_is():
    hosts = with_keepalived()
    before = floating(hosts, api_key="x")
    give_address(hosts["n1"])
    after = floating(hosts, api_key="x")
    assert [host_files(before, host) for host in hosts] == [host_files(after, host) for host in hosts]
    assert after.plan.endpoint == f"http://{ADDRESS}:8000/v1"
    assert f"unicast_peer {{\n        {address_of(2)}\n" in host_files(after, "n1")[CONFIG_FILE]


def test_the_check_of_the_virtual_address():
    def verdict(hosts, *arguments, **settings):
        found = findings_of(floating(hosts, *arguments, **settings))["n2", "net.virtual_address"]
        return found.status, found.found

    assert verdict(with_keepalived())[0] == "pass"
    assert verdict(machines("b300", 2)) == ("fail", "no keepalived")
    assert verdict(with_keepalived(), cloud="aws")[0] == "warn"
    for address in ("198.51.100.1", "2001:db8::1"):
        assert "outside the subnet" in verdict(with_keepalived(), address)[1]
    hosts = with_keepalived()
    give_address(hosts["n1"])
    assert verdict(hosts) == ("fail", f"{ADDRESS} is in use on n1")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"groups": None}, "Add that group"),
        ({"address": address_of(2)}, "n2's own address"),
        ({"address": "127.0.0.1"}, "cannot connect"),
        ({"address": f"{ADDRESS}/24"}, "must be an IPv4 or IPv6 address"),
        ({"router_args": ["--host", address_of(1)]}, "Remove --host"),
    ],
)
def test_a_virtual_address_that_cannot_work_is_refused(settings, said):
    with pytest.raises(InputError, match=said):
        floating(machines("b300", 2), **settings)


def test_a_scrubbed_bundle_has_none_of_the_new_names_and_the_same_verdict(tmp_path):
    settings = {
        "name": "acme-prod",
        "balancer_image": "harbor.acme.corp/haproxy:3",
        "api_keys": {"acme-team": "x"},
    }
    settings["router_args"] = ["--policy", "random"]
    hosts = deploy(with_keepalived(), ROUTERS, replicas=2, virtual_address=ADDRESS, **settings)
    bundle(tmp_path, hosts, floating(hosts, **settings))
    assert not re.search(r"acme|192\.0\.2\.|\bn[12]\b", contents(tmp_path))
    assert findings_of(replay(tmp_path))["host-01", "net.virtual_address"].status == "pass"
