"""The documentation of an action plugin, which runs on the controller."""

DOCUMENTATION = r"""
module: smoke
short_description: Take one step of the acceptance run on a deployment
description:
  - Reaches each server through an SSH tunnel, with the settings that Ansible has for its host.
  - A server that fails a group fails only the step V(report).
options:
  step:
    description:
      - V(plan) returns C(steps), each with the host to delegate it to.
      - V(arrive), V(warn), V(ask) and V(leave) are those steps, and must be the items of one loop.
      - V(warn) warns if the server is going to get a prompt of over 128K tokens.
      - V(judge) returns C(ok) and C(msg). V(report) ends the command.
    type: str
    choices: [plan, arrive, warn, ask, leave, judge, report]
    required: true
  engine:
    description: Ask only this engine of the plan, directly.
    type: str
  target:
    description: For V(warn) and V(ask), the server.
    type: str
  group:
    description: For V(ask), the group.
    type: str
  outcome:
    description: For V(judge) and V(report), the C(outcome) that V(leave) returned.
    type: str
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Endpoint passes the acceptance groups
  ansible.builtin.include_role:
    name: k3prov.cluster.smoke
"""
