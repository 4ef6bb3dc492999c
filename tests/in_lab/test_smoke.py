"""`smoke` on a deployment of stand-in engines, which answer the group `text` rightly and no other."""

import shlex

import pytest

from tests import lab
from tests.in_lab.support import booted, standin_inventory
from tests.support import k3prov, k3prov_json, run

KEY = "key-of-the-smoke-test"


def test_an_engine_that_listens_only_on_loopback_is_reached_and_judged(tmp_path):
    with booted("podman") as one:
        inventory = standin_inventory(one, tmp_path, extra_args=["--host", "127.0.0.1"], watchdog=False)
        k3prov("apply", "-i", inventory)
        report = k3prov_json("smoke", "-i", inventory, "--group", "text,long_text", expect=1)
    text, long_text = report["groups"].values()
    assert (text["status"], text["errors"], text["notes"]) == ("pass", [], [])
    assert {case["cause"] for case in long_text["cases"]} - {None} == {"wrong_answer"}
    assert report["record"]["image_digest"].startswith("sha256:")


@pytest.fixture(scope="module")
def cluster():
    with booted("docker", "podman", images=("standin", "router", "gateway")) as hosts:
        yield hosts


def inventory_of(cluster, folder, variables=None, **more):
    images = {"router_image": lab.ROUTER_IMAGE, "gateway_image": lab.GATEWAY_IMAGE}
    tls = {"tls_certificate": folder / "tls.pem", "tls_key": folder / "tls.pem"}
    settings = images | tls | {"replicas": 2, "api_key": KEY, "watchdog": False} | more
    return standin_inventory(cluster, folder, variables=variables, **settings)


@pytest.fixture(scope="module")
def folder(cluster, tmp_path_factory):
    """Two engines behind a router and a gateway, whose certificate names no host."""
    folder = tmp_path_factory.mktemp("smoke")
    name = ("-subj", "/CN=k3.invalid", "-addext", "subjectAltName=DNS:*.k3.invalid")
    files = ("-keyout", folder / "key.pem", "-out", folder / "cert.pem")
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *name, *files)
    (folder / "tls.pem").write_text((folder / "cert.pem").read_text() + (folder / "key.pem").read_text())
    k3prov("apply", "-i", inventory_of(cluster, folder))
    return folder


def set_fault(cluster, host, fault):
    port = "$(grep -o 'http_port\": [0-9]*' /etc/k3prov/deployment.json | head -n 1 | cut -d ' ' -f 2)"
    assert cluster.run(host, f"curl -sf -d '{{\"fault\": {fault}}}' 127.0.0.1:{port}/standin").returncode == 0


@pytest.mark.slow
def test_the_endpoint_and_each_engine_pass_and_what_runs_is_recorded(cluster, folder):
    inventory = inventory_of(cluster, folder, max_model_len=999, features=[])
    report = k3prov_json("smoke", "-i", inventory, "--group", "text,tool_calls", "--out", folder / "out")
    assert report["url"].startswith(f"https://{cluster.hosts[0].address}:8000")
    assert len(report["engines"]) == 2
    for target in (report, *report["engines"].values()):
        text, tools = target["groups"]["text"], target["groups"]["tool_calls"]
        assert (text["status"], text["errors"], text["notes"], text["vram_mib"]) == ("pass", [], [], None)
        assert text["kv_cache_usage"] is not None
        assert (tools["status"], target["max_model_len"]) == ("skipped", 2048)
    digest = cluster.run("n1", f"docker image inspect --format '{{{{.Id}}}}' {lab.STANDIN_IMAGE}").stdout
    assert report["record"]["image_digest"] == digest.strip()
    ranks = [rank for rank in report["record"]["ranks"] if rank["service"] == "vllm"]
    assert [(rank["host"], "2048" in rank["argv"]) for rank in ranks] == [("n1", True), ("n2", True)]
    assert not any(KEY in path.read_text() for path in (folder / "out").iterdir())


@pytest.mark.slow
def test_one_bad_engine_is_found_through_a_jump_host_passwords_and_an_sshd_that_forwards_nothing(
    cluster, folder
):
    first, second = cluster.hosts
    inventory = inventory_of(cluster, folder, {"ansible_user": lab.OPERATOR})
    jump = shlex.join([*first.ssh_argv()[:-1], "-W", "%h:%p", first.ssh_argv()[-1]])
    (folder / "host_vars").mkdir()
    (folder / "host_vars" / "n2.yml").write_text(
        f"ansible_ssh_extra_args: -o {shlex.quote(f'ProxyCommand={jump}')}"
    )
    passwords = (
        f"echo {lab.OPERATOR}:open-sesame | chpasswd; rm /etc/ssh/authorized_keys/{lab.OPERATOR}; "
        "sed -i s/NOPASSWD:// /etc/sudoers.d/*; "
        "echo PasswordAuthentication yes >/etc/ssh/sshd_config.d/a.conf; systemctl reload ssh"
    )
    assert cluster.run("n1", passwords).returncode == 0
    (folder / "host_vars" / "n1.yml").write_text(
        "{ansible_password: open-sesame, ansible_become_password: open-sesame}"
    )
    rules = f"AllowTcpForwarding no\nDenyUsers *@{lab.MACHINE_ADDRESS}\n"
    only_the_jump = f"printf '{rules}' >/etc/ssh/sshd_config.d/a.conf; systemctl reload ssh"
    set_fault(cluster, "n2", '"error"')
    assert cluster.run("n2", only_the_jump).returncode == 0
    assert second.run("true").returncode == 255

    report = k3prov_json("smoke", "-i", inventory, "-b", "--group", "text", expect=1)
    good, bad = (engine["groups"]["text"] for engine in report["engines"].values())
    assert (good["status"], bad["status"], report["groups"]["text"]["status"]) == ("pass", "fail", "fail")
    assert (good["notes"], bad["notes"]) == ([], [])
    assert {case["cause"] for case in bad["cases"]} == {"http_error"}
    assert {line["host"] for line in bad["error_lines"]} == {"n2"}
    assert len(bad["error_lines"]) == len(bad["cases"])
    assert cluster.run("n1", "pgrep -f 'k3prov-[wt][iu]'").stdout == ""
