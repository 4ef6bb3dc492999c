"""The documentation of an action plugin, which runs on the controller."""

DOCUMENTATION = r"""
module: change
short_description: Run one step of a rollout on a host
description:
  - M(k3prov.cluster.rollout) computes the rollout, and M(k3prov.cluster.outcome) gives the next steps.
  - It never fails. After a failed step the others are skipped, and M(k3prov.cluster.outcome) says why.
options:
  step:
    description:
      - The step. Those from V(begin) to V(save) belong to a batch.
      - Those from V(recall) on are the names that earlier releases used.
    type: str
    required: true
    choices: [lock, renew, mark, log, begin, start, stop, deregister, write, register, save,
      read_revisions, begin_rollback, restore_pins, unlock, stop_watchdog, remove,
      recall, turn_back, unpin, release, quiet, clear, leave, change, join, keep]
  batch: {description: "The batch's number, from 0. By default the current one.", type: int, aliases: [wave]}
  phase: {description: "For V(start), V(engines) or V(routers). For V(log), V(start) or none.", type: str}
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Lock the host
  k3prov.cluster.change:
    step: lock
"""
