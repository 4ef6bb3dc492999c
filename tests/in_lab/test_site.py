"""A site's own Ansible set-up, with nothing about connections in the inventory."""

import json
import sys

import pytest

from tests import lab
from tests.in_lab.support import booted
from tests.support import BIN, k3prov, k3prov_json, run

pytestmark = pytest.mark.slow

SUDO, VAULT, TOKEN = "sudo pass", "vault pass", "hf_from_the_vault"
CONFIG = """
[defaults]
inventory = cloud.py
remote_user = {operator}
vault_password_file = vault-password
interpreter_python = auto_silent
host_key_checking = true
strategy = free
forks = 1
display_ok_hosts = false
callback_result_format = yaml
callback_plugins = callbacks
callbacks_enabled = audit
[privilege_escalation]
become = true
[ssh_connection]
ssh_args = -F {folder}/ssh_config -o ControlMaster=auto -o ControlPersist=20s
"""
SSH_CONFIG = """
Host bastion
  HostName {jump.address}
  User {operator}
Host gpu-a
  HostName {target.address}
  ProxyJump bastion
Host *
  IdentityFile {jump.key}
  UserKnownHostsFile {folder}/known_hosts
"""
AUDIT = """
from ansible.plugins.callback import CallbackBase

class CallbackModule(CallbackBase):
    CALLBACK_TYPE, CALLBACK_NEEDS_ENABLED = "notification", True

    def v2_playbook_on_play_start(self, play):
        open("audit.log", "a").write(play.name + "\\n")
"""


@pytest.fixture(scope="module")
def cluster():
    with booted("none", "podman") as hosts:
        yield hosts


@pytest.fixture
def site(cluster, tmp_path):
    jump, target = cluster.hosts
    words = {"jump": jump, "target": target, "folder": tmp_path, "operator": lab.OPERATOR}
    variables = {
        "k3prov_hardware": "cpu",
        "k3prov_recipe": str(lab.RECIPE),
        "k3prov_image": lab.STANDIN_IMAGE,
        "k3prov_ready_timeout": 120,
    }
    listing = {"vllm": {"hosts": ["gpu-a"], "vars": variables}, "_meta": {"hostvars": {}}}
    files = {
        "ansible.cfg": CONFIG.format(**words),
        "ssh_config": SSH_CONFIG.format(**words),
        "known_hosts": jump.known_hosts.read_text(),
        "cloud.py": f"#!{sys.executable}\nprint({json.dumps(listing)!r})\n",
        "callbacks/audit.py": AUDIT,
        "vault-password": VAULT,
        "group_vars/all/vault.yml": f"k3prov_hf_token: {TOKEN}\n",
        "site.yml": "- ansible.builtin.import_playbook: k3prov.cluster.status\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "cloud.py").chmod(0o755)
    run(BIN / "ansible-vault", "encrypt", "group_vars/all/vault.yml", cwd=tmp_path)
    return tmp_path


def test_an_unknown_host_key_is_refused_as_the_site_asks(site):
    (site / "known_hosts").write_text("")
    (finding, *_) = k3prov_json("check", "-i", "cloud.py", cwd=site, expect=1, timeout=120)["findings"]
    assert (finding["id"], finding["status"]) == ("host.reachable", "fail")


def test_a_deployment_through_a_jump_host_with_sudo_vault_and_a_dynamic_inventory(cluster, site):
    jump, target = cluster.hosts
    applied = k3prov("apply", "-i", "cloud.py", cwd=site)
    assert "Paris" in applied.stdout
    assert TOKEN not in applied.stdout + applied.stderr
    assert f"HF_TOKEN={TOKEN}" in target.run("cat /etc/k3prov/secrets.env").stdout
    logins = target.run(
        f"journalctl -o cat | grep 'Accepted publickey for {lab.OPERATOR}'"
    ).stdout.splitlines()
    assert {login.split()[5] for login in logins} == {jump.address}
    assert (site / "audit.log").read_text()
    assert "serving" in run(BIN / "ansible-playbook", "site.yml", cwd=site).stdout

    rule = f"{lab.OPERATOR} ALL=(ALL) PASSWD: ALL"
    target.run(
        f"echo '{rule}' > /etc/sudoers.d/zz; chpasswd", stdin=f"{lab.OPERATOR}:{SUDO}\n"
    ).check_returncode()
    assert "sudo" in k3prov("status", "-i", "cloud.py", cwd=site, expect=1).stdout
    run("setsid", "--wait", BIN / "k3prov", "down", "-i", "cloud.py", "-K", cwd=site, stdin=f"{SUDO}\n")
    assert target.run("ls /etc/systemd/system/k3prov-*").stdout == ""
