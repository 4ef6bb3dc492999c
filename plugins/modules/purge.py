"""The documentation of an action plugin, which runs on the controller."""

DOCUMENTATION = r"""
module: purge
short_description: Remove all that k3prov put on the hosts, except the weights
description: One step of the playbook C(k3prov.cluster.down) with C(k3prov_purge).
options:
  step:
    description:
      - V(validate) returns C(wanted), and refuses a purge of one engine.
      - V(read) lists what the host holds, once its services are removed.
      - V(select) decides what to remove, and reports if that is nothing or in check mode.
      - V(remove) removes that from the host.
      - V(report) ends the command, with the report of C(down) and the purge.
    type: str
    choices: [validate, read, select, remove, report]
    required: true
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Uninstall
  ansible.builtin.import_playbook: k3prov.cluster.down
  vars:
    k3prov_purge: true
"""
