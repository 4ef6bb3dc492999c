"""Runs vLLM's parser in a passing container, and sees to it that the container ends."""

from __future__ import annotations

import json
import os
from contextlib import suppress

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.container_engine import CommandError, call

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
    request = json.loads(module.params["request"])
    runtime, name = request["runtime"], f"k3stage-flags-{os.getpid()}"
    # A folder that the unit would make first is not there yet, and a trial makes none.
    volumes = [v for v in request["volumes"] if not v.startswith("/") or os.path.exists(v.partition(":")[0])]
    argv = [runtime, "run", "--rm", "--interactive", "--pull=never", f"--name={name}"]
    argv += [*(f"--volume={volume}" for volume in volumes), *request["arguments"]]
    try:
        module.exit_json(output=call(*argv, timeout=_TIMEOUT_S, stdin=request["input"])[-(2**20) :])
    except CommandError as error:
        # Killing the engine's client does not stop its container.
        with suppress(CommandError):
            call(runtime, "rm", "--force", name)
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()
