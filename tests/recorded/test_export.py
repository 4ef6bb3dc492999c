"""The command and the playbook `export`."""

import json

import pytest

from k3prov.checks.export import export_findings
from k3prov.common.errors import InputError
from tests.render.export.support import kubernetes_files, objects, offline_cluster, slurm_files
from tests.shared import ROOT
from tests.support import BIN, k3prov, k3prov_json, playbook, run

NODES = ("--nodes", "2", "-e", "k3prov_hardware=gb300")
PD = {"prefill": ["n1", "n2"], "decode": ["n3", "n4", "n5", "n6"]}


def _contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_the_playbook_writes_what_the_command_does_from_the_recordings(tmp_path):
    report = k3prov_json("export", "--to", "slurm", "-i", "demo-h200", "--out", tmp_path)
    assert (report["ok"], report["files"]) == (True, ["engine-1.sbatch", "NOTES.txt"])
    written = _contents(tmp_path)
    assert "NCCL_IB_HCA='=mlx5_" in written["engine-1.sbatch"]
    assert all(name in written["NOTES.txt"] for name in report["site_must_supply"])
    assert report["site_must_supply"]["Staging"].startswith("No weights are fetched in advance")
    variables = ("-e", "k3prov_to=slurm", "-e", f"k3prov_out={tmp_path}")
    assert "changed=0" in playbook("export", ROOT / "inventories/demo-h200", *variables).stdout
    assert _contents(tmp_path) == written


def test_nodes_stand_in_for_an_inventory_and_check_mode_writes_nothing(tmp_path):
    k3prov("export", "--to", "kubernetes", *NODES, "--out", "first", cwd=tmp_path)
    variables = {
        "k3prov_to": "kubernetes",
        "k3prov_nodes": 2,
        "k3prov_hardware": "gb300",
        "k3prov_out": "second",
    }
    command = (BIN / "ansible-playbook", ROOT / "playbooks/export.yml", "-e", json.dumps(variables))
    assert "changed=1" in run(*command, "--check", cwd=tmp_path).stdout
    assert not (tmp_path / "second").exists()
    run(*command, cwd=tmp_path)
    assert _contents(tmp_path / "second") == _contents(tmp_path / "first")


def test_a_deployment_that_was_recorded_with_a_key_still_needs_one(tmp_path):
    arguments = ("--to", "slurm", "-i", "demo", "-e", "k3prov_recorded_with_key=true", "--out", tmp_path)
    assert "VLLM_API_KEY" in " ".join(k3prov_json("export", *arguments)["needs"])


def test_a_refused_plan_is_not_exported(tmp_path):
    arguments = ("--to", "slurm", "--nodes", "1", "-e", "k3prov_hardware=h100", "--out", tmp_path / "out")
    report = k3prov_json("export", *arguments, expect=1)
    assert "plan.fit" in [finding["id"] for finding in report["findings"] if finding["status"] == "fail"]
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("scheduler", ["slurm", "kubernetes"])
def test_secrets_are_named_and_never_written(scheduler, tmp_path):
    secrets = {
        "k3prov_api_key": "hush-1",
        "k3prov_hf_token": "hush-2",
        "k3prov_extra_env": {"A_SECRET": "hush-3"},
    }
    output = k3prov("export", "--to", scheduler, *NODES, "-e", json.dumps(secrets), "--out", tmp_path).stdout
    assert "A_SECRET, HF_TOKEN, VLLM_API_KEY" in " ".join(output.split())
    assert "hush" not in output + "".join(_contents(tmp_path).values())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "Give either --inventory or --nodes"),
        (("--nodes", "2"), "k3prov_hardware is not set"),
        (("-i", "demo", "-e", "k3prov_nodes=2"), "Give only one of them"),
    ],
)
def test_wrong_input(arguments, message, tmp_path):
    assert message in k3prov("export", "--to", "slurm", "--out", tmp_path, *arguments, expect=2).stderr
    assert _contents(tmp_path) == {}


@pytest.mark.parametrize(
    ("count", "groups", "settings", "expected"),
    [
        (2, None, {"api_key": "key"}, []),
        (2, None, {"api_keys": {"team": "key"}}, ["fail"]),
        (6, PD, {"api_key": "key"}, ["fail"]),
        (6, PD, {"api_key": "key", "waive": ["plan.gateway"]}, ["warn"]),
    ],
)
def test_keys_that_only_the_gateway_checks_need_a_waiver(count, groups, settings, expected):
    findings = export_findings(offline_cluster(count, groups, **settings), [])
    assert [finding.status for finding in findings if finding.id == "plan.gateway"] == expected


def test_a_sites_template_may_extend_the_shipped_one(tmp_path):
    template = tmp_path / "pool.j2"
    template.write_text('{% include "pool.yaml.j2" %}\n---\nkind: PodMonitor\nname: {{ lws | yaml }}\n')
    files = kubernetes_files(offline_cluster(2, kubernetes_pool_template=str(template)))
    assert objects(files, "PodMonitor")[0]["name"] == objects(files, "LeaderWorkerSet")[0]["metadata"]["name"]


@pytest.mark.parametrize(
    ("setting", "text", "message"),
    [
        ("slurm_engine_template", "srun true\n", "does not start with #!"),
        ("slurm_router_template", "#!/bin/bash\n{{ nodes }}\n", "site.j2:2: 'nodes' is undefined"),
        ("kubernetes_pool_template", "a: [\n", "while parsing"),
        ("kubernetes_router_template", "# nothing\n", "has no object"),
    ],
)
def test_a_faulty_template_is_named(setting, text, message, tmp_path):
    (tmp_path / "site.j2").write_text(text)
    cluster = offline_cluster(4, replicas=2, **{setting: str(tmp_path / "site.j2")})
    with pytest.raises(InputError, match=f"k3prov_{setting}: .*{message}"):
        (slurm_files if setting.startswith("slurm") else kubernetes_files)(cluster)
