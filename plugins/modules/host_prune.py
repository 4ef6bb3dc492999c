"""Lists what k3prov holds on a host, or removes some of it."""

import json
import os

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.agent.process import CommandError
from ..module_utils.agent.prune.agent import PruneAgent
from ..module_utils.agent.weights.base import StageError, error_message

DOCUMENTATION = r"""
module: host_prune
short_description: List or remove the weights, images and files of k3prov on one host
description:
  - The host's side of M(k3prov.cluster.prune) and M(k3prov.cluster.purge). Use those instead.
  - Returns C(answer) as JSON, with C(error) if it failed.
options:
  operation:
    description:
      - V(read) returns what the host holds, and the launches that it runs or has saved.
      - V(remove) removes O(items), except those that k3prov did not write or that a user's container uses.
    choices: [read, remove]
    required: true
  model_path: {description: This host's C(k3prov_model_path).}
  archives: {description: This host's C(k3prov_image_archive)., type: list, elements: str, default: []}
  items: {description: The keys of the items to remove., type: list, elements: str}
  expect_digest: {description: Refuse unless the launches and pins still have this digest from V(read).}
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: List what k3prov holds
  k3prov.cluster.host_prune:
    operation: read
"""


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "operation": {"choices": ["read", "remove"], "required": True},
            "model_path": {},
            "archives": {"type": "list", "elements": "str", "default": []},
            "items": {"type": "list", "elements": "str"},
            "expect_digest": {},
        },
        required_if=[("operation", "remove", ["items", "expect_digest"])],
        supports_check_mode=True,
        no_log=True,
    )
    options = module.params
    removes = options["operation"] == "remove"
    if removes and module.check_mode:
        module.exit_json(skipped=True)
    os.umask(0o022)
    try:
        if os.geteuid() != 0:
            raise StageError("this needs root; pass -b")
        agent = PruneAgent(options["model_path"], options["archives"])
        answer = agent.remove(options["items"], options["expect_digest"]) if removes else agent.read()
    except (StageError, CommandError, OSError) as error:
        answer = {"error": error_message(error)}
    module.exit_json(changed=removes and "error" not in answer, answer=json.dumps(answer))


if __name__ == "__main__":
    main()
