"""The documentation of an action plugin, which runs on the controller."""

DOCUMENTATION = r"""
module: compile_cache
short_description: Give new hosts and spares the compile caches of their peers
description:
  - Runs in a loop. Each item calls one host and returns C(next). The last returns C(done) and C(outcome).
  - A copy that fails is a warning, and never fails the task.
options:
  after_launch:
    description: A rollout has changed the hosts since they were read. Those that have the caches are skipped.
    type: bool
    default: false
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Stage the images, the weights and the compile caches
  ansible.builtin.include_role:
    name: k3prov.cluster.stage
"""
