"""The documentation of an action plugin, which runs on the controller."""

DOCUMENTATION = r"""
module: stage
short_description: Say what there is to stage, or report what each host has
description:
  - Works from the probe's facts alone, and returns whether there is any C(image), C(weights) or C(caches)
    to stage.
options:
  step:
    description:
      - V(pending) only returns that. V(check) first fails if a host cannot be staged.
      - V(report) ends the command, and fails if a host lacks anything.
    type: str
    choices: [check, pending, report]
    required: true
  outcome:
    description: The C(outcome) that M(k3prov.cluster.weights) returned, if it ran.
    type: str
  changed:
    description: Whether an image or its pin changed.
    type: bool
    default: false
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Stage the images and the weights
  ansible.builtin.include_role:
    name: k3prov.cluster.stage
"""
