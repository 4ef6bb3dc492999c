"""Describes the action plugin that takes the role prepare from one engine to the next."""

DOCUMENTATION = r"""
module: rolling
short_description: Decide the order and the progress of prepare with C(k3prov_rolling)
description:
  - Changes no host. The role prepare makes the repairs, and the role vllm drains and resumes.
  - Each step but V(read) and V(report) runs once, and is registered as C(_prepare_state).
options:
  step:
    description:
      - V(read) probes a host, and sends its servers a test prompt.
      - V(plan) orders the engines. It fails with the list if it must refuse, or needs C(k3prov_yes).
      - V(begin) gives the next engine's drain and rounds, and V(repaired) its resume. V(end) counts it
        as done. Each fails with a report if the work must stop.
      - V(failed) keeps the cause of a failed drain or resume for V(end).
      - V(report) says what was done, and fails if a host is still not ready.
    type: str
    required: true
    choices: [read, plan, begin, repaired, failed, end, report]
  wait:
    description: For V(read), wait for a router or gateway that the repairs have restarted.
    type: bool
    default: false
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Order the engines, and require consent
  k3prov.cluster.rolling:
    step: plan
  run_once: true
  register: _prepare_state
"""
