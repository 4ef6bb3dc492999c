"""The documentation of an action plugin, which runs on the controller."""

DOCUMENTATION = r"""
module: rollout
short_description: Compute what must change on each host, and in which order
description:
  - Compares what is deployed with the plan, or with a revision that the hosts have saved. It changes no host.
  - Fails if a running engine would be interrupted, unless C(k3prov_yes) is true.
  - Where nothing is to be done, it gives the command's report.
options:
  state:
    description:
      - V(present) and V(trial) aim at the plan, and V(absent) at nothing.
      - The others need the step V(read_revisions) of M(k3prov.cluster.change) first.
    type: str
    choices: [present, absent, trial, restart, rollback, restore, drain, undo]
    default: present
  staged:
    description: The images and the weights have just been staged.
    type: bool
    default: false
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Compute the rollout
  k3prov.cluster.rollout:
  run_once: true
  register: _vllm_rollout
"""
