"""The documentation of an action plugin, which runs on the controller."""

DOCUMENTATION = r"""
module: guard
short_description: Wait until another engine takes requests, before one is stopped
description:
  - It asks the router on this host, and sends the other engines a test prompt.
  - An engine that works and is missing from the router's list is put back first.
  - It waits at most C(k3prov_ready_timeout), and not at all with C(k3prov_allow_outage).
options:
  step:
    description: V(recheck) follows the drain. While it has to wait, the drained engine takes requests again.
    type: str
    choices: [guard, recheck]
    default: guard
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Wait until another engine takes requests
  k3prov.cluster.guard:
"""
