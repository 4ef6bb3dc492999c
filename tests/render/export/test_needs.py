import pytest

from k3prov.render.export.kubernetes import kubernetes_export
from k3prov.render.export.portable import portable_plan
from k3prov.render.export.slurm import slurm_export
from tests.render.export.support import offline_cluster
from tests.render.export.test_launches import cluster_named

on_both = pytest.mark.parametrize("export", [slurm_export, kubernetes_export])
DIGEST = "vllm/vllm-openai@sha256:" + "a" * 64


def _needs(export, cluster, word):
    return [need for need in export(cluster, portable_plan(cluster)).needs if word in need]


def test_the_routers_job_needs_one_more_node():
    (need,) = _needs(slurm_export, cluster_named("gb300-pd"), "k3prov_slurm_router_partition")
    assert "besides the 18 nodes" in need
    (need,) = _needs(slurm_export, offline_cluster(4, replicas=2, slurm_router_partition="cpu"), "router")
    assert "comes from cpu" in need
    assert _needs(slurm_export, offline_cluster(2), "router") == []


@on_both
def test_efa_needs_its_libraries_in_the_image_unless_the_nodes_own_are_mounted(export):
    cluster = offline_cluster(2, hardware="b200", cloud="aws", kubernetes_rdma_resource="none")
    (need,) = _needs(export, cluster, "libfabric and aws-ofi-nccl")
    assert "k3prov record" in need
    for other in (cluster_named("demo-aws"), offline_cluster(2, hardware="b200")):
        assert _needs(export, other, "libfabric") == []


@on_both
def test_the_paths_to_mount_are_listed(export):
    assert _needs(export, cluster_named("demo-azure"), "to mount") == [
        "On every engine's node, to mount: /etc/nccl.conf, /opt/microsoft/ndv5-topo.xml."
    ]
    assert _needs(export, offline_cluster(2), "to mount") == []


@on_both
def test_a_draft_model_is_in_the_cache_or_else_downloaded(export):
    draft = "Inferact/Kimi-K3-DSpark"
    (need,) = _needs(export, offline_cluster(2, features=["spec_decoding"], model_path="/m"), draft)
    assert "vLLM downloads it" in need
    (need,) = _needs(export, offline_cluster(2, features=["spec_decoding"]), draft)
    assert "Hugging Face cache" in need
    assert _needs(export, offline_cluster(2, model_path="/m"), "draft") == []


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "pyxis and enroot, "),
        ({"image": DIGEST}, "pyxis and enroot 4 or newer"),
        ({"image": DIGEST, "slurm_images": {"vllm": "/k3.sqsh"}}, "pyxis and enroot, "),
        ({"model_path": "/K 3"}, "pyxis 0.24 or newer"),
        ({"image": DIGEST, "model_path": "/K 3", "slurm_runtime": "apptainer"}, "Apptainer 1.1 or newer, "),
    ],
)
def test_the_runtimes_version(settings, expected):
    assert _needs(slurm_export, offline_cluster(2, **settings), f"Nodes with {expected}")
