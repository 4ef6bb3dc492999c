"""Does one operation of a copy of the compile caches on a host."""

import json
from dataclasses import asdict

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.agent.compile_cache import control
from ..module_utils.agent.compile_cache.job import CacheJob
from ..module_utils.agent.peer.networks import local_addresses
from ..module_utils.agent.process import CommandError

DOCUMENTATION = r"""
module: host_compile_cache
short_description: Serve or fetch the compile caches on one host
description:
  - The host's side of M(k3prov.cluster.compile_cache). Returns C(answer) as JSON.
options:
  operation:
    description:
      - V(addresses) returns the host's addresses.
      - V(start), V(poll) and V(stop) control the job. The first two return its status.
    choices: [addresses, start, poll, stop]
    required: true
  job: {description: "The job to start, as C(CacheJob) in C(k3prov/agent/compile_cache/job.py).", type: json}
  wait: {description: Seconds to wait for the job to end., type: float, default: 0}
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Stop serving the compile caches
  k3prov.cluster.host_compile_cache:
    operation: stop
"""


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "operation": {"choices": ["addresses", "start", "poll", "stop"], "required": True},
            "job": {"type": "json", "no_log": True},
            "wait": {"type": "float", "default": 0},
        },
        required_if=[("operation", "start", ["job"])],
        no_log=True,
    )
    operation = module.params["operation"]
    answer: object = None
    try:
        if operation == "addresses":
            answer = local_addresses()
        elif operation == "start":
            answer = asdict(control.start(CacheJob(**json.loads(module.params["job"]))))
        elif operation == "poll":
            answer = asdict(control.poll(module.params["wait"]))
        else:
            control.stop()
    except (CommandError, OSError) as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=False, answer=json.dumps(answer))


if __name__ == "__main__":
    main()
