"""Runs exported files in real bash, to see what each rank would be started with."""

import os
import re
import subprocess
from itertools import takewhile

import yaml

from k3prov.plan.cluster import build_cluster
from k3prov.render.export.kubernetes import kubernetes_export
from k3prov.render.export.portable import portable_plan
from k3prov.render.export.slurm import slurm_export
from tests.support import inventory_of, run

INTERFACE = "eth0"
# A node's name is its address. A container's step prints its arguments, and `sleep` ends the job.
_SLURM = f"""
srun() {{
    case $* in
        *find_address*) echo "${{1#*=}} {INTERFACE}" ;;
        *" env "*) printf '%s\\0' "$@" ;;
    esac
}}
scontrol() {{ printf '%s\\n' $SLURM_JOB_NODELIST; }}
curl() {{ echo '{{"choices":[{{"text":" Paris"}}]}}'; }}
ip() {{ echo '2: {INTERFACE} inet 192.0.2.200/24'; }}
getent() {{ echo 192.0.2.200; }}
timeout() {{ return 1; }}
sleep() {{ wait; return 1; }}
"""
_POD = f"""
getent() {{ :; }}
python3() {{ echo {INTERFACE}; }}
exec() {{ env --null; printf '%s\\0' "$@"; }}
"""


def offline_cluster(count, groups=None, **settings):
    hosts = [f"n{number}" for number in range(1, count + 1)]
    return build_cluster(inventory_of(hosts, groups, **{"hardware": "gb300"} | settings), {})


def slurm_files(cluster):
    return slurm_export(cluster, portable_plan(cluster)).files


def kubernetes_files(cluster):
    return kubernetes_export(cluster, portable_plan(cluster)).files


def objects(files, kind=None):
    texts = (text for name, text in files.items() if name.endswith(".yaml"))
    documents = [document for text in texts for document in yaml.load_all(text, yaml.CSafeLoader)]
    return [document for document in documents if kind in (None, document["kind"])]


def pod_template(lws, rank):
    templates = lws["spec"]["leaderWorkerTemplate"]
    return templates["workerTemplate" if rank or "leaderTemplate" not in templates else "leaderTemplate"]


def split_env(words):
    """The variables and the command among the arguments of `env`."""
    assignments = list(takewhile(lambda word: "=" in word, words))
    return dict(word.split("=", 1) for word in assignments), words[len(assignments) :]


def run_script(folder, script, nodes, expect=0, **env):
    """The job's number and its output."""
    folder.mkdir(exist_ok=True)
    job = str(len(list(folder.glob("logs/*"))) + 1)
    env |= {"SLURM_JOB_ID": job, "SLURM_JOB_NODELIST": " ".join(nodes), "SLURMD_NODENAME": nodes[0]}
    done = run("bash", "-c", _SLURM + script, cwd=folder, env={"HF_HUB_CACHE": "/hub"} | env, expect=expect)
    return job, done.stdout


def run_job(folder, script, nodes):
    """The arguments of srun for each container, by the name of its log."""
    job, _ = run_script(folder, script, nodes)
    logs = folder.glob(f"logs/*-{job}.0/*.log")
    return {log.stem: log.read_bytes().decode().split("\0")[:-1] for log in logs}


def launch_in(srun):
    return split_env(srun[srun.index("env") + 1 :])


def expanded(text, variables):
    """As the kubelet does it: $$ is $, and $(NAME) is replaced if NAME is set."""
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda m: "$" if m[1] is None else variables.get(m[1], m[0]), text)


def container_launch(container, address, injected=(), secrets=None):
    """The variables and the command that the kubelet gives a container."""
    env = dict(injected)
    for variable in container.get("env", ()):
        source = variable.get("valueFrom", {})
        if "fieldRef" in source:
            env[variable["name"]] = {"status.podIP": address}[source["fieldRef"]["fieldPath"]]
        elif source:
            env[variable["name"]] = secrets[source["secretKeyRef"]["key"]]
        else:
            env[variable["name"]] = expanded(variable["value"], env)
    return env, [expanded(word, env) for word in (*container["command"], *container.get("args", ()))]


def lws_variables(lws, rank, leader):
    size = lws["spec"]["leaderWorkerTemplate"]["size"]
    return {"LWS_LEADER_ADDRESS": leader, "LWS_GROUP_SIZE": str(size), "LWS_WORKER_INDEX": str(rank)}


def run_pod(lws, rank, addresses):
    """The variables and the command that the pod's script ends in."""
    (container,) = pod_template(lws, rank)["spec"]["containers"]
    injected = lws_variables(lws, rank, addresses[0])
    env, (*shell, script) = container_launch(container, addresses[rank], injected)
    env |= {"PATH": os.defpath}
    output = subprocess.run([*shell, _POD + script], env=env, capture_output=True, check=True).stdout
    variables, argv = split_env(output.decode().split("\0")[:-1])
    of_pod = (*injected, "POD_IP", "PATH", "PWD", "SHLVL", "_")
    return {name: value for name, value in variables.items() if name not in of_pod}, argv
