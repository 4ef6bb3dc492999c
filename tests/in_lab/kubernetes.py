"""A real Kubernetes API server on loopback, and pods that run on lab hosts without a kubelet."""

import secrets
import shlex
import subprocess
from contextlib import ExitStack, contextmanager

from tests.in_lab.conda import conda_environment
from tests.lab.shell import call, wait_until
from tests.render.export.support import container_launch
from tests.scenarios import closed_port
from tests.support import run

_PACKAGES = ("kubernetes-server=1.34", "kubernetes-client=1.34", "etcd")


@contextmanager
def api_server(folder):
    """Yields a function that runs kubectl against it."""
    programs, token = conda_environment("kubernetes", *_PACKAGES) / "bin", secrets.token_hex()
    store, peer, port = (closed_port() for _ in range(3))
    call("openssl", "genrsa", "-out", folder / "accounts.key", "2048")
    (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    etcd = f"""etcd --data-dir=etcd --listen-peer-urls=http://127.0.0.1:{peer}
        --listen-client-urls=http://127.0.0.1:{store} --advertise-client-urls=http://127.0.0.1:{store}"""
    server = f"""kube-apiserver --etcd-servers=http://127.0.0.1:{store} --cert-dir=. --token-auth-file=tokens
        --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}
        --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key
        --service-account-issuer=lab --endpoint-reconciler-type=none
        --disable-admission-plugins=ServiceAccount"""
    login = [f"--server=https://127.0.0.1:{port}", f"--token={token}", "--kubeconfig=/dev/null"]
    login += [f"--certificate-authority={folder}/apiserver.crt", f"--cache-dir={folder}/kubectl"]

    def kubectl(*arguments, **options):
        return run(programs / "kubectl", *login, *arguments, **options)

    with ExitStack() as stack:
        log = stack.enter_context((folder / "servers.log").open("w"))
        for name, *arguments in map(str.split, (etcd, server)):
            process = subprocess.Popen([programs / name, *arguments], cwd=folder, stdout=log, stderr=log)
            stack.enter_context(process)
            stack.callback(process.kill)
        ready = wait_until(lambda: kubectl("get", "--raw=/readyz", expect=None).returncode == 0, 90)
        assert ready, (folder / "servers.log").read_text()[-3000:]
        yield kubectl


def start_pod(host, pod, names, injected=(), folders=None):
    """`names` has the address of each name in the cluster's DNS, and `folders` the host's for a volume."""
    paths = {volume["name"]: volume["hostPath"]["path"] for volume in pod["volumes"] if "hostPath" in volume}
    paths |= folders or {}
    inits = pod.get("initContainers", [])
    for container in (*inits, *pod["containers"]):
        env, argv = container_launch(container, host.address, injected)
        security = container.get("securityContext", {})
        options = ["--rm"] if container in inits else ["--detach", f"--name={container['name']}"]
        options += ["--network=host", "--shm-size=1g", "--log-driver=k8s-file", "--entrypoint="]
        options += [f"--user={security['runAsUser']}"] if "runAsUser" in security else []
        options += ["--read-only"] if security.get("readOnlyRootFilesystem") else []
        options += [f"--cap-drop={name}" for name in security.get("capabilities", {}).get("drop", ())]
        options += [f"--add-host={name}:{address}" for name, address in names.items()]
        options += [f"--env={name}={value}" for name, value in env.items()]
        options += [
            f"--volume={paths[mount['name']]}:{mount['mountPath']}:{'ro' if mount.get('readOnly') else 'rw'}"
            for mount in container.get("volumeMounts", ())
            if mount["name"] in paths
        ]
        done = host.run(shlex.join(["podman", "run", *options, container["image"], *argv]))
        assert done.returncode == 0, done.stderr
