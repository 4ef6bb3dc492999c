"""The documentation of an action plugin, which runs on the controller."""

DOCUMENTATION = r"""
module: capacity
short_description: Run one step of the capacity curve, and save its results
description:
  - Saves the progress in C(capacity-progress.json) under C(k3prov_out), so that a run can resume.
options:
  step:
    description:
      - V(preflight), or its alias V(admit), checks the hosts, and asks for consent where a service runs.
      - V(choose) returns the inventory at one length, and V(plan) the C(trials) that are left to do.
      - V(launched) and V(tested) store a trial's start and its groups. V(tested) returns its C(loads).
      - V(counted) stores a load's hit rate.
      - V(report) ends the command.
    type: str
    choices: [preflight, plan, choose, launched, tested, counted, report, admit]
    required: true
  original:
    description: For V(choose) and V(plan), the C(original) inventory that V(preflight) returned.
    type: str
  length:
    description: For V(choose), the C(max-model-len).
    type: int
  key:
    description: For V(launched), V(tested) and V(counted), the trial's C(key).
    type: str
  keys:
    description: For V(report), the C(keys_in_order) that V(plan) returned.
    type: list
    elements: str
  outcome:
    description: What the role C(vllm) registered, of the trial for V(launched) and the restore for V(report).
    type: dict
  tested:
    description: For V(tested), the C(outcome) from M(k3prov.cluster.smoke).
    type: str
  concurrency:
    description: For V(counted), that of the load.
    type: int
  before:
    description: For V(counted), each host's C(counters) from M(k3prov.cluster.load) before the load.
    type: list
    elements: str
  after:
    description: The same after the load.
    type: list
    elements: str
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Measure the capacity
  ansible.builtin.include_role:
    name: k3prov.cluster.capacity
"""
