"""The documentation of an action plugin, which runs on the controller."""

DOCUMENTATION = r"""
module: outcome
short_description: Say how a change stands, or report it
description:
  - Reads what the steps of M(k3prov.cluster.change) have noted.
options:
  of:
    description:
      - V(waves) says whether to go on, and V(smoke) first takes in the verdict on O(engine).
      - V(command) gives the report, and V(trial) returns it without failing.
    type: str
    choices: [waves, smoke, trial, command]
    default: command
  engine:
    description: For V(smoke), the engine that was tried.
    type: str
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Outcome is reported
  k3prov.cluster.outcome:
  run_once: true
"""
