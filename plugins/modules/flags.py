"""Runs vLLM's parser in a passing container, and sees to it that the container ends."""

from __future__ import annotations

import json

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.container_engine import CommandError, run_container

DOCUMENTATION = r"""
module: flags
short_description: Have the image's own vLLM parse the planned flags
description:
  - Runs in a loop, each item delegated to the host that the one before named in C(next), until C(done).
  - Fails when the parser refuses a flag. Where the parser cannot be run, it warns.
options:
  hosts:
    description: The hosts whose engine is about to be replaced.
    type: list
    elements: str
    required: true
  step:
    description: The loop's item. Step 0 works out the trials, and each later one makes one.
    type: int
    required: true
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Flags are accepted
  ansible.builtin.include_role:
    name: k3prov.cluster.image
    tasks_from: flags
  vars:
    image_flags_hosts: "{{ groups.vllm }}"
"""

_TIMEOUT_S = 300


def main() -> None:
    # The action plugin of the same name turns the documented options into this.
    module = AnsibleModule(argument_spec={"request": {"required": True}}, no_log=True)
    try:
        module.exit_json(output=run_container(json.loads(module.params["request"]), "flags", _TIMEOUT_S))
    except CommandError as error:
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()
