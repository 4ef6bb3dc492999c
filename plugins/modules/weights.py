"""The documentation of an action plugin, which runs on the controller."""

DOCUMENTATION = r"""
module: weights
short_description: Stage the weights on every host, one host call at a time
description:
  - Runs in a loop. Each item returns C(next), the host for the following one. The last returns C(done).
  - The long work is a transient systemd unit on each host, which keeps running if the play ends.
options:
  defer:
    description: Do not fail. Leave the errors in C(outcome), for M(k3prov.cluster.stage) to report.
    type: bool
    default: false
  with_images:
    description: Do the work of M(k3prov.cluster.image) too, while the hosts work on the weights.
    type: bool
    default: false
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Stage the weights
  ansible.builtin.include_role:
    name: k3prov.cluster.weights
"""
