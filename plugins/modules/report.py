"""The documentation of an action plugin, which runs on the controller."""

DOCUMENTATION = r"""
module: report
short_description: End a command with its report
description:
  - Shows the report, and fails if the cluster, plan or endpoint has a fault.
options:
  of:
    description: The command. V(apply) and V(down) do as M(k3prov.cluster.outcome) does.
    type: str
    required: true
    choices: [plan, apply, status, logs, history, down]
  rollout:
    description: Accepted, and not needed.
    type: raw
  findings:
    description: Accepted, and not needed.
    type: raw
  answers:
    description: Accepted, and not needed.
    type: raw
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Show the plan
  k3prov.cluster.report:
    of: plan
  run_once: true
"""
