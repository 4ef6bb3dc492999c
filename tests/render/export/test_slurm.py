import re
import socket

import pytest

from k3prov.common.errors import InputError
from tests.render.export.support import launch_in, offline_cluster, run_job, run_script, slurm_files


def _directives(script):
    return re.findall(r"^#SBATCH (.*)", script, re.MULTILINE)


def _srun(tmp_path, **settings):
    script = slurm_files(offline_cluster(1, **{"hardware": "b300"} | settings))["engine-1.sbatch"]
    return " ".join(run_job(tmp_path, script, ["a"])["a"])


def test_the_sites_settings_become_directives():
    site = {"slurm_account": "ml", "slurm_partition": "gpu", "slurm_router_partition": "cpu"}
    site |= {"slurm_time": "2-00:00:00", "slurm_gpus": "gres", "slurm_options": "--qos high --comment='a #b'"}
    files = slurm_files(offline_cluster(4, replicas=2, **site))
    common = {"--account=ml", "--time=2-00:00:00", "--requeue", "--qos high", '"--comment=a #b"'}
    engine, router = (set(_directives(files[f"{name}.sbatch"])) for name in ("engine-2", "router"))
    assert engine >= common | {"--partition=gpu", "--nodes=2", "--gres=gpu:4", "--segment=2", "--exclusive"}
    assert router >= common | {"--partition=cpu", "--nodes=1"}
    assert not re.search("gres|segment|exclusive", " ".join(router))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ["--gpus-per-node=4", "--segment=2"]),
        ({"slurm_segment": 0, "slurm_gpus": "none"}, []),
        ({"hardware": "h200"}, ["--gpus-per-node=8"]),
    ],
)
def test_gpus_and_segment(settings, expected):
    directives = _directives(slurm_files(offline_cluster(2, **settings))["engine-1.sbatch"])
    assert [each for each in directives if re.search("gpu|segment", each)] == expected


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"slurm_segment": 3}, "3 does not divide the 2 nodes of engine-1"),
        ({"slurm_time": 14400}, "must be in quotes"),
        ({"slurm_time": "4h"}, "must be a time"),
        ({"slurm_account": "a\n#SBATCH --uid=0"}, "must be one line"),
        ({"slurm_options": ["--comment=a\nb"]}, "line break"),
        ({"slurm_options": ["hetjob"]}, "must list options"),
        ({"slurm_images": {"engine": "/a.sif"}}, "not one of vllm"),
        ({"slurm_images": {"vllm": "/a.sif"}, "slurm_runtime": "podman"}, "for pyxis and Apptainer"),
        ({"port": 443}, "may not listen on port 443"),
        ({"model_path": "/a,b"}, "pyxis cannot mount /a,b"),
        ({"model_path": "/a,b", "slurm_runtime": "apptainer"}, "apptainer cannot mount /a,b"),
        ({"container_args": ["--privileged"]}, "pyxis cannot take --privileged"),
    ],
)
def test_what_slurm_cannot_take_is_refused(settings, reason):
    with pytest.raises(InputError, match=reason):
        slurm_files(offline_cluster(2, **settings))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "--container-image=vllm/vllm-openai:kimi-k3 --container-mounts=/hub:/var/lib/k3prov/hub:ro,"),
        ({"registry": "mirror.lan:5000"}, "--container-image=mirror.lan:5000#vllm/vllm-openai:kimi-k3"),
        ({"slurm_images": {"vllm": "/k3.sqsh"}}, "--container-image=/k3.sqsh"),
        ({"slurm_runtime": "apptainer"}, "--nv .* docker://docker.io/vllm/vllm-openai:kimi-k3 env"),
        ({"slurm_runtime": "apptainer", "hardware": "mi355x"}, "--writable-tmpfs --rocm"),
        ({"slurm_runtime": "podman", "model_path": "/a,b"}, "nvidia.com/gpu=all .* --volume /a,b:/a,b:ro"),
        ({"slurm_runtime": "podman", "hardware": "mi355x"}, "/dev/kfd .* --group-add keep-groups"),
    ],
)
def test_each_runtime_gets_the_image_devices_and_weights(settings, expected, tmp_path):
    assert re.search(expected, _srun(tmp_path, **settings))


@pytest.mark.parametrize("character", ',$`\\"')
def test_pyxis_gets_no_path_that_its_shell_would_read(character, tmp_path):
    name, refused = f"a{character}b", "A container cannot mount"
    for mount in (f"/{name}:/c", f"/c:/{name}"):
        with pytest.raises(InputError, match=re.escape(f"pyxis cannot mount /{name},")):
            slurm_files(offline_cluster(2, container_args=["--volume", mount]))
    script = slurm_files(offline_cluster(2))["engine-1.sbatch"]
    assert f"{refused} {tmp_path / name}." in run_script(tmp_path / name, script, ["a"], expect=1)[1]
    assert f"{refused} /{name}." in run_script(tmp_path, script, ["a"], expect=1, HF_HUB_CACHE=f"/{name}")[1]


def test_apptainer_takes_the_paths_that_pyxis_cannot(tmp_path):
    assert '--bind /$`":/$`":ro' in _srun(tmp_path / '$`"', slurm_runtime="apptainer", model_path='/$`"')


@pytest.mark.parametrize(
    ("own", "expected"), [(None, ["--gres=nvme:1"]), ([], []), (["--qos=cpu"], ["--qos=cpu"])]
)
def test_the_router_may_have_its_own_options(own, expected):
    cluster = offline_cluster(4, replicas=2, slurm_options=["--gres=nvme:1"], slurm_router_options=own)
    files = slurm_files(cluster)
    engine, router = (_directives(files[f"{name}.sbatch"]) for name in ("engine-1", "router"))
    assert engine[-2:] == ["--open-mode=append", "--gres=nvme:1"]
    assert router[router.index("--open-mode=append") + 1 :] == expected


def _run_router(folder, port, functions, **options):
    """On loopback, with one engine that serves. Returns the job's output, and whether a router started."""
    cluster = offline_cluster(4, replicas=2, port=port)
    state = folder / "state" / cluster.inventory.name
    state.mkdir(parents=True, exist_ok=True)
    (state / "engine-1").write_text("7 127.0.0.1\n")
    loopback = "ip() { echo '1: lo inet 127.0.0.1/8'; }; getent() { echo 127.0.0.1; }"
    script = f"{loopback}\n{functions}\n{slurm_files(cluster)['router.sbatch']}"
    job, output = run_script(folder, script, ["r"], **options)
    return output, any(folder.glob(f"logs/*-{job}.*/*.log"))


def test_the_router_starts_only_on_a_free_port(tmp_path):
    with socket.socket() as other:
        other.bind(("127.0.0.1", 0))
        port = other.getsockname()[1]
        assert _run_router(tmp_path, port, "unset -f timeout")[1]
        other.listen()
        output, started = _run_router(tmp_path, port, "unset -f timeout", expect=1)
    assert f"Failed: Port {port} of r is in use. Set another k3prov_port" in output
    assert not started


@pytest.mark.parametrize(("held", "starts"), [(30, True), (90, False)])
def test_a_requeued_router_waits_a_minute_for_its_port(held, starts, tmp_path):
    clock = f"""timeout() {{ ((SECONDS < {held})); }}
        sleep() {{ wait; timeout && SECONDS=$((SECONDS + $1)); }}"""
    assert _run_router(tmp_path, 8000, clock, expect=int(not starts), SLURM_RESTART_COUNT="1")[1] == starts


def test_a_helper_runs_beside_its_rank(tmp_path):
    cluster = offline_cluster(1, hardware="b300", kv_offload="lmcache")
    steps = run_job(tmp_path, slurm_files(cluster)["engine-1.sbatch"], ["a"])
    assert launch_in(steps["a.lmcache"])[1] == list(cluster.services("n1")["lmcache"].argv)


def test_haproxy_needs_no_root_and_its_servers_keep_their_names():
    script = slurm_files(offline_cluster(4, replicas=2))["router.sbatch"]
    assert "server engine-2.0:8001 @engine-2.0@:8001 id" in script
    assert not re.search(r"^ +(uid|gid|stats socket) |k3prov-host", script, re.MULTILINE)
