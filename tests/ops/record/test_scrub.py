"""A scrubbed bundle names nothing of the site, and is judged as the site was."""

import ipaddress
import json
import re
from dataclasses import replace

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from k3prov.common import paths
from k3prov.common.errors import InputError
from k3prov.facts import cluster_record, manifest, read_facts
from k3prov.facts import manifest as m
from k3prov.facts.cluster_record import ClusterRecord, DrainMark, Maintenance
from k3prov.facts.recording import load_recording
from k3prov.facts.state import DeploymentRecord
from k3prov.inventory.read import read_inventory
from k3prov.inventory.settings import Options
from k3prov.ops.record.aliases import Aliases
from k3prov.ops.record.folder import write_bundle
from k3prov.plan.cluster import build_cluster
from tests.checks import faults as f
from tests.checks.faults import FAULTS
from tests.shared import shared
from tests.support import cluster_of, findings_of, machines
from tools.machines import imex_settings, imex_table, machine


def bundle(out, hosts, cluster, scrub=True):
    inventory = replace(cluster.inventory, options=Options(scrub=scrub))
    return write_bundle(out, inventory, {name: made.recording for name, made in hosts.items()}, {})


def replay(out):
    top = yaml.safe_load((out / "hosts.yml").read_text())["all"]
    groups = {name: list(group["hosts"]) for name, group in top["children"].items()}
    inventory = read_inventory(
        groups, lambda name: top["vars"] | top["hosts"][name] | {"inventory_dir": out}, ""
    )
    facts = {
        name: read_facts(
            load_recording(host.settings.recording), "moonshotai/Kimi-K3", host.settings.model_path
        )
        for name, host in inventory.hosts.items()
    }
    return build_cluster(inventory, facts)


def assert_same_verdicts(out, hosts, cluster):
    names = bundle(out, hosts, cluster)
    before = {
        (names[host], check_id): found.status for (host, check_id), found in findings_of(cluster).items()
    }
    assert {key: found.status for key, found in findings_of(replay(out)).items()} == before


def contents(out):
    return "\n".join(f"{path.name}\n{path.read_text()}" for path in out.iterdir())


@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_every_fault_survives_a_scrub(fault, tmp_path):
    assert_same_verdicts(tmp_path, fault.machines(), fault.cluster())


def test_hosts_may_have_names_that_tools_print_too(tmp_path):
    names = ("gpu", "docker", "eth0", "gb300")
    hosts = {name: machine("gb300", name, number) for number, name in enumerate(names, start=1)}
    assert_same_verdicts(tmp_path, hosts, cluster_of(hosts, hardware="gb300", runtime="docker"))


def test_imex_may_know_a_tray_without_its_domain(tmp_path):
    hosts = {f"t{n}.acme.com": machine("gb300", f"t{n}.acme.com", n) for n in (1, 2)}
    for made in hosts.values():
        made.files[m.IMEX_NODES] = "t1\nt2\n"
    assert findings_of(cluster_of(hosts))["t1.acme.com", "nvlink.imex"].status == "pass"
    assert_same_verdicts(tmp_path, hosts, cluster_of(hosts))


def test_nothing_of_the_site_is_left(tmp_path):
    xml = shared("captures/nvidia/qx-h100-r570.xml").read_text()
    hosts = {f"tray{n}": machine("gb300", f"acme{n}.dc.acme.com", n) for n in (1, 2)}
    state = DeploymentRecord(
        "k3", "http://192.0.2.1:8000/v1", "192.0.2.1", "docker", "tray1", ("tray1", "tray2"), {}
    )
    link = '"mtu": 1500, "address": "b8:3f:d2:11:22:33", "altnames": ["enxb83fd2112233"]'
    for made in hosts.values():
        f.each(
            f.answers(m.NVIDIA_SMI, xml),
            f.process(7, 9, "/home/acme/bin/python"),
            f.writes(m.IMEX_NODES, "# acme's rack\nacme1\nacme2.dc.acme.com\nacme3.dc.acme.com\n"),
            f.writes(paths.DEPLOYMENT_FILE, state.dumps()),
            f.writes(f"{m.INFINIBAND}/mlx5_0/device/vpd", "SN\x0cMT2312acme"),
            f.writes(f"{m.LIMITS_FOLDER}/a.conf", "@acme - nofile 9\n"),
            f.port("mlx5_0", "gids/0", "fe80:0000:0000:0000:ba3f:d203:0011:2233"),
            f.edit(m.ADDRESSES, '"mtu": 1500', link),
            f.answers(m.DOCKER_IMAGES, "arm64 acme/other:1\namd64 reg.acme.com/vllm:1\n"),
            f.edit(m.CACHE_SPACE, "/dev/md0", "filer.acme.com:/acme"),
        )(made)
    proxy = {"HTTPS_PROXY": "http://proxy.acme.com:3128", "NO_PROXY": "tray1,192.0.2.0/24"}
    cluster = cluster_of(hosts, hardware="gb300", image="reg.acme.com/vllm:1", extra_env=proxy)
    assert_same_verdicts(tmp_path, hosts, cluster)
    identifiers = re.findall(r"<(?:serial|uuid)>(.*?)<", xml)
    assert len(identifiers) == 16
    for private in (*identifiers, "acme", "tray1", "tray2", "192.0.2.", "11:22:33", "d2112233", "11:2233"):
        assert private not in contents(tmp_path)


def test_no_path_or_mirror_of_the_site_is_left(tmp_path):
    hosts, path = machines("h200", 2), "/mnt/acme's disk/k3"
    for made in hosts.values():
        made.answers(
            m.weights_location("moonshotai/Kimi-K3", path), "mounted /mnt/acme's disk\nunmounted /mnt/acme\n"
        )
        made.files[f"{paths.STATE_DIR}/weights.json"] = '{"mount": "/mnt/acme"}'
        made.answers(
            manifest.DOCKER_IDS, "sha256:1 acme:5000/hub/vllm/vllm-openai:1\nsha256:2 acme/other:1\n"
        )
    mirrors = {
        "registry": "acme:5000/hub",
        "registry_username": "acme",
        "hf_endpoint": "https://hub.acme.com",
    }
    bundle(tmp_path, hosts, cluster_of(hosts, model_path=path, image_archive="/acme/k3.tar", **mirrors))
    assert "acme" not in contents(tmp_path)
    scrubbed = load_recording(str(tmp_path / "host-01.json"))
    assert scrubbed.output(m.weights_location("moonshotai/Kimi-K3", "/models/weights-1")).startswith(
        "mounted /volume\n"
    )
    assert scrubbed.output(manifest.DOCKER_IDS) == "sha256:1 registry.example/vllm/vllm-openai:1\n"


@given(st.data(), st.sampled_from([4, 6]))
def test_addresses_keep_their_subnets_and_their_kind(data, version):
    aliases = Aliases()
    first, second = (data.draw(st.ip_addresses(v=version)) for _ in range(2))
    one, other = (ipaddress.ip_address(aliases.replace(str(address))) for address in (first, second))
    assert (int(first) ^ int(second)).bit_length() == (int(one) ^ int(other)).bit_length()
    assert (one.is_loopback, one.is_link_local) == (first.is_loopback, first.is_link_local)


def test_versions_times_and_pci_addresses_are_no_addresses():
    text = (
        "96.00.74.00.01 libx.so.1.2.3.4 00000000:9B:00.0 0000:9b:00 12:55:43 [::]:22 0.0.0.0/0 VLLM::Worker"
    )
    assert Aliases().replace(text) == text


def test_the_sites_names_in_its_scheduler_are_left_out(tmp_path):
    names = ("slurm_account", "slurm_partition", "slurm_router_partition")
    settings = dict.fromkeys((*names, "kubernetes_namespace", "kubernetes_weights_claim"), "acme")
    settings |= {"slurm_options": ["--qos=acme"], "slurm_images": {"vllm": "/acme/k3.sif"}}
    settings |= {"slurm_router_options": ["--qos=acme"]}
    hosts = machines("mi355x", 1)
    bundle(tmp_path, hosts, cluster_of(hosts, **settings))
    assert "acme" not in (tmp_path / "hosts.yml").read_text()


def test_a_scrub_removes_earlier_recordings_and_refuses_other_files(tmp_path):
    hosts = machines("h200", 2)
    bundle(tmp_path, hosts, cluster_of(hosts), scrub=False)
    bundle(tmp_path, hosts, cluster_of(hosts))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["host-01.json", "host-02.json", "hosts.yml"]
    (tmp_path / "notes.json").write_text(json.dumps("n1"))
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"holds notes\.json"):
        bundle(tmp_path, hosts, cluster_of(hosts))
    assert contents(tmp_path) == before


def test_a_scrub_does_not_destroy_the_recordings_that_it_reads(tmp_path):
    hosts = machines("h200", 2)
    bundle(tmp_path, hosts, cluster_of(hosts), scrub=False)
    with pytest.raises(InputError, match=r"holds n1\.json"):
        bundle(tmp_path, hosts, replay(tmp_path))


@pytest.mark.parametrize("path", ["/mnt/acme/nodes.cfg", "/opt/parallelcluster/shared/nodes_acme.cfg"])
def test_a_node_list_in_another_place_is_scrubbed_too(tmp_path, path):
    hosts, nodes = machines("gb300", 2), ["192.0.2.1", "n2", "acme3"]
    for made in hosts.values():
        made.answers(m.IMEX_SETTINGS, imex_settings(path, "\n".join(["# acme's rack", *nodes])))
        made.answers(m.IMEX_TABLE, imex_table(nodes))
    assert_same_verdicts(tmp_path, hosts, cluster_of(hosts))
    assert "acme" not in contents(tmp_path)


def test_the_deployments_record_keeps_what_is_drained_and_names_nobody(tmp_path):
    hosts, marks = machines("h200", 2), {"n2": DrainMark("ada@acme-ops", 5, "acme's fan")}
    f.serving(hosts["n1"])
    record = ClusterRecord(1, "acme-prod", {"n2": "192.0.2.2"}, maintenance=Maintenance(marks))
    hosts["n1"].files[cluster_record.FILE] = record.dumps()
    assert_same_verdicts(tmp_path, hosts, cluster_of(hosts, name="acme-prod"))
    assert list(replay(tmp_path).maintenance.drained) == ["host-02"]
    assert "acme" not in contents(tmp_path)
