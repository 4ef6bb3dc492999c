"""Exported jobs under real Slurm, with Podman and Apptainer."""

import json
import urllib.request

import pytest

from tests import lab
from tests.in_lab.conda import conda_environment, host_prefix
from tests.in_lab.real_vllm import vllm_inventory
from tests.in_lab.slurm import running_slurm
from tests.in_lab.support import standin_inventory
from tests.lab.shell import wait_until
from tests.support import k3prov, k3prov_json

pytestmark = pytest.mark.slow

ENDPOINT = r"Endpoint: (\S+)"
AWKWARD = "a b 'c' \"d\" $HOME $(id) `id` \\ #e %j é\n#SBATCH --time=1"


def _smoke(url, **options):
    k3prov("smoke", "--url", url, "--group", "text", "--max-tokens", "32", **options)


def _get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30) as response:
        return json.load(response)


def _kill_engine(host):
    assert host.run("podman kill $(podman ps --quiet)").returncode == 0


def _first_hosts(cluster, count):
    return lab.Lab(cluster.hosts[:count])


def test_real_vllm_answers_across_two_nodes_and_again_after_a_killed_follower(tmp_path):
    with running_slurm(2, images=["vllm"]) as slurm:
        settings = {"strategy": "tp_dp", "slurm_runtime": "podman", "model_path": lab.MODEL_PATH}
        slurm.export(vllm_inventory(slurm.cluster, tmp_path, **settings))
        job = slurm.submit("engine-1")
        _smoke(slurm.wait_for(job, ENDPOINT, seconds=600))
        assert k3prov_json("diagnose", "--log", slurm.logs(job))["causes"] == []

        _kill_engine(slurm.cluster.host("n2"))
        slurm.wait_for(job, "Rank 1 on n2 exited with status 137")
        _smoke(slurm.wait_for(job, ENDPOINT, times=2, seconds=600))
        cause = k3prov_json("diagnose", "--log", slurm.logs(job), expect=1)["causes"][0]
        assert (cause["id"], cause["host"]) == ("process-killed", "n2")

        slurm.run(f"scancel {job}")
        slurm.wait_until_idle()
        assert slurm.leftovers() == []
        assert k3prov_json("diagnose", "--log", slurm.logs(job, 1))["causes"] == []


@pytest.fixture(scope="class")
def slurm():
    apptainer = {host_prefix("apptainer"): conda_environment("apptainer", "apptainer=1.4")}
    with running_slurm(3, images=["standin", "router"], shared=apptainer) as running:
        yield running


class TestWithStandIns:
    @pytest.fixture(autouse=True)
    def _cancel_leaves_nothing(self, slurm):
        yield
        slurm.run("scancel --partition batch; scancel --partition gpu")
        slurm.wait_until_idle()
        assert slurm.leftovers() == []

    def _export(self, slurm, folder, groups=None, **settings):
        defaults = {"slurm_runtime": "podman", "model_path": "/root/.cache", "router_image": lab.ROUTER_IMAGE}
        slurm.export(standin_inventory(_first_hosts(slurm.cluster, 2), folder, groups, **defaults | settings))

    def test_settings_and_text_arrive_unchanged_and_the_key_stays_out_of_sight(self, slurm, tmp_path):
        comment = "a \"b\" #c 'd' \\e $f"
        self._export(
            slurm,
            tmp_path,
            strategy="tp",
            extra_env={"NOTE": AWKWARD},
            api_key="from-the-inventory",
            slurm_partition="gpu",
            slurm_time="1:30:00",
            slurm_options=["--comment", comment],
        )
        slurm.wait_for(slurm.submit("engine-1"), "secrets.env needs a line VLLM_API_KEY=VALUE")
        key = "s3cret $x 'y'"
        (slurm.folder / "secrets.env").write_text(f"# The key\nVLLM_API_KEY={key}")
        job = slurm.submit("engine-1")
        url = slurm.wait_for(job, ENDPOINT)
        assert slurm.run(f"squeue -h -j {job} -o '%P|%l|%D|%k'") == f"gpu|1:30:00|2|{comment}"
        assert _get(url.removesuffix("v1") + "standin")["env"]["NOTE"] == AWKWARD
        _smoke(url, env={"K3PROV_API_KEY": key})
        _smoke(url, expect=1)
        shown = slurm.run("ps -ww -eo args; podman inspect --latest; cat *.out *.sbatch logs/*/*")
        assert "s3cret" not in shown

    def test_a_rank_that_exits_with_0_requeues_the_job_until_the_limit(self, slurm, tmp_path):
        self._export(slurm, tmp_path, strategy="tp", slurm_requeues=1)
        job = slurm.submit("engine-1")
        for attempt in (1, 2):
            slurm.wait_for(job, ENDPOINT, times=attempt)
            slurm.run("podman stop $(podman ps --quiet)")
            slurm.wait_for(job, "Rank 0 on n1 exited with status 0", times=attempt)
        slurm.wait_until_idle()
        assert "Giving up" in slurm.output(job)
        assert slurm.run(f"squeue -h -t all -j {job} -o %T") == "FAILED"

    def test_a_missing_model_is_named_before_any_rank_starts(self, slurm, tmp_path):
        self._export(slurm, tmp_path, strategy="tp", model_path="/srv/no such model", slurm_requeues=0)
        job = slurm.submit("engine-1")
        slurm.wait_for(job, "(?s)/srv/no such model.*n1 lacks a path to mount.*Giving up")
        assert list(slurm.logs(job).iterdir()) == []

    def test_the_router_follows_an_engine_to_another_node(self, slurm, tmp_path):
        self._export(slurm, tmp_path, replicas=2)
        router, first = slurm.submit("router", "--nodelist=n1"), slurm.submit("engine-1", "--nodelist=n2")
        url = slurm.wait_for(router, ENDPOINT)
        _smoke(url)
        slurm.wait_for(slurm.submit("engine-1", "--nodelist=n3"), "Ready for the router")
        slurm.wait_for(router, "1 of 2 engines serve")
        slurm.run(f"scancel {first}")
        assert wait_until(lambda: not slurm.run(f"squeue -h -j {first} -t R,CG"), 60)
        _smoke(url)
        slurm.submit("engine-2")
        slurm.wait_for(router, "2 of 2 engines serve")

    def test_a_user_without_root_serves_through_the_router_with_apptainer(self, slurm, tmp_path):
        install = f"""set -e; ln -s {host_prefix("apptainer")}/bin/apptainer /usr/local/bin/
            for name in standin balancer; do
                apptainer build --sandbox /srv/$name docker-archive:/opt/k3prov-lab/images/$name.tar
            done; mkdir /srv/model; chmod -R a+rX /srv/standin /srv/balancer
            chown -R {lab.OPERATOR}: /srv/standin"""
        for host in slurm.cluster.hosts:
            assert (done := host.run(install)).returncode == 0, done.stderr
        self._export(
            slurm,
            tmp_path,
            {"vllm": ["n1", "n2"], "router": ["n1"]},
            strategy="tp",
            api_key="unused",
            extra_env={"NOTE": AWKWARD},
            model_path="/srv/model",
            slurm_runtime="apptainer",
            slurm_images={"vllm": "/srv/standin", "router": "/srv/balancer"},
        )
        (slurm.folder / "secrets.env").write_text("VLLM_API_KEY=a $key\n")
        slurm.run(f"chmod 600 secrets.env && chown -R {lab.OPERATOR} .")
        router = slurm.submit("router", "--nodelist=n1", user=lab.OPERATOR)
        engine = slurm.submit("engine-1", user=lab.OPERATOR)
        _smoke(slurm.wait_for(router, ENDPOINT), env={"K3PROV_API_KEY": "a $key"})
        head = slurm.wait_for(engine, r"Ready for the router: (\S+)/v1")
        assert _get(f"{head}/standin")["env"]["NOTE"] == AWKWARD
        # As FlashInfer does. The engine's flag allows it, in an image that belongs to the user.
        link = "apptainer exec --no-mount cwd {} /srv/standin ln -s a /usr/lib/link"
        slurm.run(f"! {link.format('')} && {link.format('--writable-tmpfs')}", user=lab.OPERATOR)

    def test_prefill_and_decode_answer_through_the_router_also_after_they_swap_nodes(self, slurm, tmp_path):
        groups = {"prefill": ["n1"], "decode": ["n2"]}
        self._export(slurm, tmp_path, groups, api_key="unused", waive=["plan.gateway"])
        (slurm.folder / "secrets.env").write_text("VLLM_API_KEY=for-the-engines\n")
        router = slurm.submit("router", "--nodelist=n1")
        jobs = [slurm.submit("prefill-1", "--nodelist=n2"), slurm.submit("decode-1", "--nodelist=n3")]
        url = slurm.wait_for(router, ENDPOINT)
        _smoke(url, env={"K3PROV_API_KEY": "for-the-engines"})
        slurm.run(f"scancel {' '.join(jobs)}")
        slurm.submit("prefill-1", "--nodelist=n3")
        slurm.submit("decode-1", "--nodelist=n2")
        slurm.wait_for(router, ENDPOINT, times=2)
        _smoke(url, env={"K3PROV_API_KEY": "for-the-engines"})
