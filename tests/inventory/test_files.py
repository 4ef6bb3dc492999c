"""Inventory files as people write them give the clean form's inventory, or an error that names the cause."""

import re
from dataclasses import replace

import pytest
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible.plugins.loader import init_plugin_loader
from ansible.utils.collection_loader import AnsibleCollectionConfig
from ansible.vars.manager import VariableManager

from k3prov.cli.locate import find_inventory
from k3prov.common.errors import InputError
from k3prov.inventory.read import read_inventory
from k3prov.inventory.variables import resolve
from tests.support import playbook

YAML = """\
vllm:
  hosts:
    n1: {ansible_host: "fd00::1"}
    n2: {ansible_host: "fd00::2"}
  vars:
    k3prov_hardware: gb300
    k3prov_max_model_len: 131072
    k3prov_verbatim: true
    k3prov_features: [reasoning]
"""
INI = """\
[vllm]
n1 ansible_host=fd00::1
n2 ansible_host=fd00::2  # the second tray
[vllm:vars]
k3prov_hardware=GB300
k3prov_max_model_len=128K
k3prov_verbatim=yes
k3prov_features=reasoning
"""
BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(9))


def read(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    source, loader = find_inventory(str(folder / next(iter(files)))), DataLoader()
    if not AnsibleCollectionConfig.collection_finder:
        init_plugin_loader()
    manager = InventoryManager(loader, [source])
    variables = VariableManager(loader=loader, inventory=manager)
    return read_inventory(
        manager.get_groups_dict(),
        lambda host: resolve(host, variables.get_vars(host=manager.get_host(host)), loader),
        source,
    )


SAME = {
    "ini": {"hosts.ini": INI},
    "no ending": {"hosts": INI},
    "crlf": {"hosts.ini": INI.replace("\n", "\r\n")},
    "bom": {"hosts.yml": "\ufeff" + YAML.replace("\n", "\r\n")},
    "bom before a comment": {"hosts.ini": "\ufeff# trays\n" + INI},
    "latin-1 comment": {"hosts.ini": b"# caf\xe9\n" + INI.encode()},
    "comment after quotes": {"hosts.ini": INI.replace("GB300", '"GB300"  # trays')},
    "quoted true": {"hosts.yml": YAML.replace("true", '"true"')},
    "long address": {"hosts.ini": INI.replace("fd00::", "FD00:0:0:0:0:0:0:")},
    "user in the address": {"hosts.ini": INI.replace("=fd00", "=root@fd00")},
    "range": {
        "hosts.yml": re.sub(r"(    n.*\n)+", "    n[1:2]:\n", YAML),
        "host_vars/n1.yml": "ansible_host: fd00::1",
        "host_vars/n2/own.yml": "ansible_host: fd00::2",
    },
    "anchor": {
        "hosts.yml": "x: &x {k3prov_hardware: gb300}\n" + YAML.replace("k3prov_hardware: gb300", "<<: *x")
    },
    "the same twice": {"hosts.yml": YAML + "    k3prov_hardware: gb300\n"},
    "a site's own names": {"hosts.yml": YAML + "    k3s_port: 1\nk3prov_hosts:\n  children:\n    vllm:\n"},
}


@pytest.mark.parametrize("files", SAME.values(), ids=SAME)
def test_the_inventory_is_that_of_the_clean_form(files, tmp_path):
    assert replace(read(tmp_path / "own", files), name="clean") == read(
        tmp_path / "clean", {"hosts.yml": YAML}
    )


WRONG = [
    ("hosts.ini", "\ufeff" + INI, "hosts.ini:1: Ansible takes the byte order mark"),
    ("hosts.ini", INI.encode("utf-16"), "is UTF-16"),
    ("hosts.yml", YAML.encode("utf-16-le"), "is UTF-16"),
    ("hosts.yml", b"\n# caf\xe9\n" + YAML.encode(), "hosts.yml:2: is not UTF-8"),
    ("hosts.txt", YAML, "looks like YAML"),
    ("hosts.ini", INI + "k3prov_model_path=/s3cr3t # why", ":9: Ansible takes the comment"),
    ("hosts.ini", INI + "k3prov_revision=1.10", ":9: Ansible reads k3prov_revision as a number"),
    ("hosts.ini", INI.replace("n1 ", "n1 k3prov_engine=1e3 "), ":2: Ansible reads k3prov_engine as a number"),
    ("hosts.yml", YAML + "    k3prov_api_key: 0123456", ":10: Ansible reads k3prov_api_key as a number"),
    ("hosts.yml", YAML.replace('"fd00::1"', "2001:10:0:0:0:0:0:1"), ":3: Ansible reads ansible_host"),
    ("hosts.ini", "[vllm]\nn1\nk3prov_api_key=s3cr3t", "k3prov_api_key is among the hosts"),
    ("hosts.ini", INI.replace("n2", "n1"), ":3: the address of n1 is given here and on line 2"),
    ("hosts.yml", YAML.replace("n2", "n1"), ":4: n1 is given here and on line 3"),
    ("hosts.yml", YAML + "    k3prov_hardware: b300", ":10: k3prov_hardware is given here and on line 6"),
    ("hosts.yml", YAML + "  k3prov_api_key: s3cr3t", ":10: Ansible ignores k3prov_api_key here"),
    ("hosts.yml", YAML + "k3prov_port: 1", ":10: Ansible ignores k3prov_port here"),
    ("hosts.yml", YAML + "\xa0\xa0k3prov_port: 1", "Indent with plain spaces"),
    ("hosts.yml", YAML.replace("vars", "var"), ":5: Ansible ignores `var`"),
    ("hosts.yml", "all:\n  vllm:\n    hosts: {n1: }", "under `children:`"),
    ("hosts.yml", "vllm:\n  hosts:\n    - n1", "hosts is a list"),
    ("hosts.yml", "vllm: [n1]", "must have `hosts:`"),
    ("hosts.yml", YAML + "vlm:\n  vars: {k3prov_port: 1}", "variables for 'vlm', which has no hosts"),
    ("group_vars/VLLM.yml", "k3prov_port: 1", "Did you mean vllm?"),
    ("hosts.yml", YAML + "    k3prv_port: 1", "Did you mean k3prov_port?"),
    ("hosts.ini", "[vllm]\nn[01-18]", "written [01:18]"),
    ("hosts.ini", "[vllm]\nn[4:1]", "runs backwards"),
    ("hosts.ini", "[vllm]\nn1,n2", "Give one name"),
    ("hosts.ini", INI.replace("fd00::1", "[fd00::1]"), "without brackets"),
    ("hosts.ini", INI.replace("fd00::1", "10.0.0.1:2222"), "ansible_port"),
    ("hosts.ini", INI.replace("fd00::1", "10.0.0.1/24"), "prefix length"),
    ("hosts.ini", INI.replace("fd00::1", "FD00:0::2"), "n1 and n2 both have ansible_host fd00::2"),
    ("hosts.ini", INI.replace("n1 ", "n1 k3prov_address=fd00::2 "), "which is n2's ansible_host"),
    ("hosts.ini", "[vllm]\nr[1:999]n[1:999]", "more than 20,000 hosts"),
    ("hosts.yml", BOMB + YAML, "more than 1,000,000 values"),
    ("group_vars/all.yml", BOMB, "more than 1,000,000 values"),
    ("hosts.yml", YAML + "    a: &a [*a]", "inside its own anchor"),
    ("hosts.yml", YAML + "    a: " + "[" * 40 + "]" * 40, "nested more than 32 deep"),
    ("hosts.ini", INI + "k3prov_extra_args=" + "[" * 300, "nested more than 32 deep"),
    ("hosts.yml", YAML + "    k3prov_extra_args: " + "a" * 200_000, "longer than 131,072 characters"),
    ("hosts.yml", "#" * 2**24 + "\n", "larger than 16 MiB"),
]


@pytest.mark.parametrize(("name", "content", "message"), WRONG, ids=[case[2] for case in WRONG])
def test_the_cause_is_named_and_no_value_is_quoted(name, content, message, tmp_path):
    with pytest.raises(InputError, match=re.escape(message)) as error:
        read(tmp_path, ({"hosts.yml": YAML} if "/" in name else {}) | {name: content})
    assert "s3cr3t" not in str(error.value)


def test_too_many_hosts_are_refused_before_their_variables_are_read():
    with pytest.raises(InputError, match="10,001 hosts"):
        read_inventory({"vllm": [f"n{number}" for number in range(10_001)]}, None, "hosts.yml")


@pytest.mark.recorded
def test_ansible_playbook_too_refuses_a_variable_that_would_be_dropped(tmp_path):
    (tmp_path / "hosts.yml").write_text(YAML + "  k3prov_port: 1\n")
    refused = playbook("plan", tmp_path / "hosts.yml", "-e", "k3prov_offline=true", expect=2)
    assert "Ansible ignores k3prov_port here" in refused.stdout
