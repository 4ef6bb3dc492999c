"""The documentation of an action plugin, which runs on the controller."""

DOCUMENTATION = r"""
module: change
short_description: Take one step of a rollout on a host
description:
  - Takes a step of what M(k3prov.cluster.rollout) worked out.
  - It never fails. After one that did not work the others do nothing, and M(k3prov.cluster.outcome) says why.
options:
  step:
    description: The step. Those from V(leave) on belong to a wave.
    type: str
    required: true
    choices: [recall, lock, turn_back, unpin, renew, release, quiet, clear,
      leave, begin, change, start, join, keep]
  wave:
    description: The number of the wave, from 0.
    type: int
  phase:
    description: V(engines) or V(routers).
    type: str
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Lock is this run's
  k3prov.cluster.change:
    step: lock
"""
