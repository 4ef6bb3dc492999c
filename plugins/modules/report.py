"""The documentation of an action plugin, which runs on the controller."""

DOCUMENTATION = r"""
module: report
short_description: End a command with its report
description:
  - Shows the report, and fails if the cluster, plan or endpoint falls short.
options:
  of:
    description: The command.
    type: str
    required: true
    choices: [plan, status, logs]
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Plan is shown
  k3prov.cluster.report:
    of: plan
  run_once: true
"""
