"""The documentation of an action plugin, which runs on the controller."""

DOCUMENTATION = r"""
module: watch
short_description: Take one look at one host of a launch
description:
  - A loop of these, delegated to each host in turn, waits until every server has completed a prompt.
options:
  wave:
    description: The number of the wave, from 0.
    type: int
    required: true
  phase:
    description: V(engines) or V(routers).
    type: str
    required: true
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: A real completion comes back
  k3prov.cluster.watch:
    wave: 0
    phase: engines
  run_once: true
  delegate_to: tray-01
"""
