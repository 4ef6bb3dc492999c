from itertools import pairwise

import pytest

from k3prov.common import paths
from k3prov.facts import manifest
from k3prov.render.container import container_argv
from k3prov.render.files import host_files
from k3prov.render.units import quote_argument
from tests.support import cluster_of, machines

COMPILED = "/var/cache/k3prov:/var/cache/k3prov"


def command(hosts, service="vllm", **settings):
    cluster = cluster_of(hosts, **settings)
    return container_argv(cluster, "n1", cluster.services("n1")[service])


def values(argv, flag):
    return [value for name, value in pairwise(argv) if name == flag]


@pytest.mark.parametrize(
    ("hardware", "count", "devices"),
    [
        ("gb300", 2, ["nvidia.com/gpu=all", paths.IMEX_CHANNELS]),
        ("h200", 2, ["nvidia.com/gpu=all", "/dev/infiniband"]),
        ("b300", 1, ["nvidia.com/gpu=all"]),
        ("mi355x", 1, ["/dev/kfd", "/dev/dri"]),
        ("mi355x", 2, ["/dev/kfd", "/dev/dri", "/dev/infiniband"]),
    ],
)
def test_a_container_gets_the_devices_that_the_plan_uses_and_no_privilege(hardware, count, devices):
    argv = command(machines(hardware, count))
    assert values(argv, "--device") == devices
    assert values(argv, "--network") == values(argv, "--ipc") == ["host"]
    assert values(argv, "--entrypoint") == ["vllm"]
    assert "memlock=-1" in values(argv, "--ulimit")
    assert "--privileged" not in argv


def test_docker_without_cdi_takes_the_gpus_by_its_own_flag():
    hosts = machines("b300", 1)
    hosts["n1"].answers(manifest.DOCKER_CDI, "[]")
    argv = command(hosts)
    assert (values(argv, "--gpus"), values(argv, "--device")) == (["all"], [])


@pytest.mark.parametrize(
    ("image", "run"),
    [
        ("vllm/vllm-openai:x", "docker.io/vllm/vllm-openai:x"),
        ("reg.local:5000/v:x",) * 2,
        ("localhost/v:x",) * 2,
    ],
)
def test_podman_is_told_the_registry(image, run):
    argv = command(machines("b300", 1), runtime="podman", image=image)
    assert (argv[0], argv[argv.index("--entrypoint") + 2]) == ("podman", run)


def test_a_model_path_is_mounted_read_only_and_served_under_the_models_name():
    argv = command(machines("b300", 1), model_path="/models/k3")
    assert values(argv, "--volume") == [COMPILED, "/models/k3:/models/k3:ro"]
    assert values(argv, "serve") == ["/models/k3"]
    assert values(argv, "--served-model-name") == ["moonshotai/Kimi-K3"]


def test_a_snapshot_of_the_cache_is_mounted_with_its_blobs():
    argv = command(machines("b300", 1), model_path="/hub/models--a--b/snapshots/123")
    assert values(argv, "--volume") == [COMPILED, "/hub/models--a--b:/hub/models--a--b:ro"]


def test_without_a_path_the_hosts_cache_is_used_at_the_revision_given():
    argv = command(machines("b300", 1), revision="abc123", ulimits={})
    assert values(argv, "--volume") == [f"{paths.HF_CACHE}:{paths.HF_CACHE}", COMPILED]
    assert (values(argv, "--revision"), values(argv, "--ulimit")) == (["abc123"], [])


def test_a_router_gets_no_gpu_and_no_weights():
    argv = command(machines("b300", 2), "router", replicas=2, container_args=["--privileged"])
    assert not {"--device", "--privileged"} & set(argv)
    mounted = [value.partition(":")[0] for option, value in pairwise(argv) if option == "--volume"]
    assert mounted == ["/etc/k3prov/router.d", "/run/k3prov/haproxy"]


def test_secrets_are_in_no_file_but_their_own():
    files = host_files(cluster_of(machines("b300", 1), api_key="s3cr3t-key", hf_token="s3cr3t-token"), "n1")
    assert f"--env-file {paths.SECRETS}" in files[paths.unit_file("vllm")]
    assert "s3cr3t" not in str(files)


@pytest.mark.parametrize(
    ("word", "written"),
    [
        ("--a=b", "--a=b"),
        ("", '""'),
        (";", '";"'),
        ("$HOME ${X} %n", '"$$HOME $${X} %%n"'),
        ('{"a": "b\\c"}', '"{\\"a\\": \\"b\\\\c\\"}"'),
        ("a\n[Service]", '"a\\n[Service]"'),
    ],
)
def test_words_are_quoted_for_systemd(word, written):
    assert quote_argument(word) == written


def open_files(argv):
    return [limit for limit in values(argv, "--ulimit") if limit.startswith("nofile=")]


@pytest.mark.parametrize("runtime", ["docker", "podman"])
@pytest.mark.parametrize("service", ["vllm", "lmcache", "router", "gateway"])
def test_every_container_may_open_files_and_start_tasks(service, runtime):
    settings = {"replicas": 2, "kv_offload": "lmcache", "api_key": "s3cr3t-key", "runtime": runtime}
    argv = command(machines("b300", 2), service, **settings)
    assert (open_files(argv), values(argv, "--pids-limit")) == (["nofile=524288"], ["-1"])


@pytest.mark.parametrize(("allowed", "asked"), [(4096, 4096), (1073741816, 524288), ("unlimited", 524288)])
def test_no_container_asks_for_more_files_than_the_host_allows(allowed, asked):
    hosts = machines("b300", 2)
    hosts["n1"].files[manifest.INIT_LIMITS] += f"Max open files            1024    {allowed}    files\n"
    for service in ("vllm", "router"):
        assert open_files(command(hosts, service, replicas=2)) == [f"nofile={asked}"]


@pytest.mark.parametrize(
    ("runtime", "can_raise", "ulimits", "asked"),
    [
        ("podman", False, None, ["nproc=65536"]),
        ("podman", False, {"nproc": 900}, ["nproc=900"]),
        ("podman", False, {}, []),
        ("podman", True, None, []),
        ("docker", False, None, []),
    ],
)
def test_podman_is_kept_from_asking_for_more_processes_than_it_may(runtime, can_raise, ulimits, asked):
    hosts = machines("b300", 1)
    hosts["n1"].files[manifest.INIT_LIMITS] += "Max processes    96345    96345    processes\n"
    hosts["n1"].files[manifest.INIT_STATUS] = f"CapBnd:\t000001fff{'f' if can_raise else 'e'}ffffff\n"
    limits = values(command(hosts, ulimits=ulimits, runtime=runtime), "--ulimit")
    assert [limit for limit in limits if limit.startswith("nproc=")] == asked


def test_the_users_limits_keep_or_replace_the_one_on_files():
    hosts = machines("b300", 2)
    assert values(command(hosts, ulimits={"memlock": -1}), "--ulimit") == ["memlock=-1", "nofile=524288"]
    for service in ("vllm", "router"):
        assert open_files(command(hosts, service, replicas=2, ulimits={"nofile": 9000})) == ["nofile=9000"]
    assert values(command(hosts, container_args=["--pids-limit", "500"]), "--pids-limit")[-1] == "500"


def test_flashinfers_kernels_are_kept_on_the_host():
    kept = "FLASHINFER_WORKSPACE_BASE=/var/cache/k3prov/flashinfer"
    argv = command(machines("b300", 1))
    assert kept in values(argv, "--env") and COMPILED in values(argv, "--volume")
    assert kept not in command(machines("mi355x", 1))
    assert kept not in command(machines("b300", 1), extra_env={"FLASHINFER_WORKSPACE_BASE": "/fast"})
