"""The documentation of an action plugin, which runs on the controller."""

DOCUMENTATION = r"""
module: export
short_description: Write the plan as files for Slurm or Kubernetes
description:
  - Plans for the inventory, or for C(k3prov_nodes) nodes, and writes files for C(k3prov_to) in C(k3prov_out).
  - It connects to no host and no scheduler. In check mode it writes nothing.
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Export the plan
  k3prov.cluster.export:
  run_once: true
  vars:
    k3prov_to: slurm
    k3prov_out: jobs
"""

RETURN = r"""
files:
  description: The names of the files in C(k3prov_out).
  returned: success
  type: list
  elements: str
"""
