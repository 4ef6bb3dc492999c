"""The documentation of an action plugin, which runs on the controller."""

DOCUMENTATION = r"""
module: prune
short_description: Remove the staged weights, images and caches that no launch needs
description: One step of the role C(k3prov.cluster.prune), which registers each for the next.
options:
  step:
    description:
      - V(read) lists what the host holds, or the host that the task is delegated to.
      - V(select) decides what to remove. It reports if that is nothing, in check mode, or with no consent.
      - V(remove) removes that from the host, under its lock.
      - V(report) ends the command.
    type: str
    choices: [read, select, remove, report]
    required: true
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Free disk space
  ansible.builtin.include_role:
    name: k3prov.cluster.prune
"""
