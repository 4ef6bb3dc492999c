"""Hands one request to the staging code, which comes with it, and which a job can go on running."""

from __future__ import annotations

import base64
import importlib
import json
import sys
import tempfile

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = r"""
module: weights
short_description: Take one step in staging the weights
description:
  - Runs in a loop. Each item returns C(next), the host for the following one. The last returns C(done).
  - The long work is a transient systemd unit on each host, which goes on when the play does not.
options:
  defer:
    description: Do not fail. Leave what fell short in C(outcome), for M(k3prov.cluster.stage) to report.
    type: bool
    default: false
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Weights are staged
  ansible.builtin.include_role:
    name: k3prov.cluster.weights
"""


def main() -> None:
    # The action plugin of the same name gives these. The code is too long for the journal.
    module = AnsibleModule(
        argument_spec={
            "code": {"required": True},
            "home": {"type": "list", "elements": "str", "required": True},
            "request": {"required": True, "no_log": True},
        },
        no_log=True,
    )
    code = base64.b64decode(module.params["code"])
    with tempfile.NamedTemporaryFile(suffix=".zip", dir="/run") as archive:
        archive.write(code)
        archive.flush()
        sys.path.insert(0, archive.name)
        agent = importlib.import_module("on_host.agent")
        answer = agent.serve(module.params["home"], code, json.loads(module.params["request"]))
    module.exit_json(changed=False, answer=json.dumps(answer))


if __name__ == "__main__":
    main()
