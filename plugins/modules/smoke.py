"""The documentation of an action plugin, which runs on the controller."""

DOCUMENTATION = r"""
module: smoke
short_description: Run one step of the smoke test on a deployment
description:
  - Reaches each server through an SSH tunnel, with the settings that Ansible has for its host.
  - A server that fails a group fails only the step V(report).
options:
  step:
    description:
      - V(plan) returns C(steps), each with the host to delegate it to.
      - V(connect), V(warn), V(run) and V(finish) are those steps, and must be the items of one loop.
      - V(next) runs those steps in turn, as a loop of at most C(max_items) items. Each item is delegated to
        the host that the one before it, or V(plan), returned in C(next).
      - V(warn) warns if the server is going to get a prompt of over 128K tokens.
      - V(verdict) returns C(ok) and C(msg). V(report) ends the command.
      - V(arrive), V(ask), V(leave) and V(judge) are aliases of V(connect), V(run), V(finish) and V(verdict).
    type: str
    choices: [plan, next, connect, warn, run, finish, verdict, report, arrive, ask, leave, judge]
    required: true
  engine:
    description: Test only this engine of the plan, directly.
    type: str
  renew_lock:
    description: For V(plan) and V(next), renew this run's lock every two minutes, also during a group.
    type: bool
    default: false
  target:
    description: For V(warn) and V(run), the server.
    type: str
  group:
    description: For V(run), the group.
    type: str
  outcome:
    description: For V(verdict) and V(report), the C(outcome) that V(finish) returned.
    type: str
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Run the smoke test on the endpoint
  ansible.builtin.include_role:
    name: k3prov.cluster.smoke
"""
