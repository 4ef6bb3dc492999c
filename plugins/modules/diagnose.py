"""The documentation of an action plugin, which runs on the controller."""

DOCUMENTATION = r"""
module: diagnose
short_description: Name the first cause of a failure, and its host
description:
  - Weighs the logs of all ranks against each other, and fails if they show a cause.
  - Comes after M(k3prov.cluster.journal), whose result is registered as C(_diagnose_journals).
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: No log shows a cause of failure
  k3prov.cluster.diagnose:
  run_once: true
"""
