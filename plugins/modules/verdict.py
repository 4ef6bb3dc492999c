"""The documentation of an action plugin, which runs on the controller."""

DOCUMENTATION = r"""
module: verdict
short_description: Report all findings at once, and fail if any falls short
description:
  - Adds the hosts that did not answer, and the plan's own findings.
options:
  findings:
    description: What M(k3prov.cluster.judge) returned. Without it, every role's checks are made here.
    type: list
    elements: dict
  defer:
    description: Only return the roles' findings, for a later verdict.
    type: bool
    default: false
  before_apply:
    description: Hosts are about to be changed, which needs root.
    type: bool
    default: false
  staged:
    description: After staging, check the plan again. The hosts keep the findings of the earlier check.
    type: bool
    default: false
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Every host passes
  k3prov.cluster.verdict:
    findings: "{{ _nvidia_checks.findings + _rdma_checks.findings }}"
  run_once: true
"""
