"""Adds engines to a running router, and removes them."""

from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.agent.last_engine import check_pool
from ..module_utils.agent.routers import change_engines

DOCUMENTATION = r"""
module: workers
short_description: Change the list of engines of the router on this host
description:
  - Requests that an engine is working on are not disturbed when it leaves.
options:
  address:
    description: The router's address. Loopback is tried when nothing listens there.
    type: str
    required: true
  port:
    description: The router's port.
    type: int
    required: true
  leave:
    description: The URLs of engines that are to get no more requests.
    type: list
    elements: str
    default: []
  join:
    description: The URLs of engines that are to get requests. Each must be healthy.
    type: list
    elements: str
    default: []
  mode:
    description:
      - The programs that have the list. V(both) is HAProxy before vllm-router.
      - With V(disaggregated), vllm-router's own list is fixed, and it follows HAProxy's.
    type: str
    choices: [vllm-router, haproxy, both, disaggregated]
    default: vllm-router
  arrival_timeout:
    description:
      - With V(disaggregated), the seconds to wait for requests that are still in prefill, and already bound
        for an engine in O(leave).
    type: int
    default: 0
  pools:
    description:
      - In place of a change, tell for each of these pools which engines take requests.
      - Each has the URLs C(leaving), C(others) and C(rejoin), the C(model), and the path of the C(secrets).
        Those in C(rejoin) that work and are off the list are put back.
    type: list
    elements: dict
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Remove an engine from the router
  k3prov.cluster.workers:
    address: 127.0.0.1
    port: 8000
    leave: ["http://192.0.2.2:8001"]
"""


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "address": {"type": "str", "required": True},
            "port": {"type": "int", "required": True},
            "leave": {"type": "list", "elements": "str", "default": []},
            "join": {"type": "list", "elements": "str", "default": []},
            "mode": {
                "choices": ["vllm-router", "haproxy", "both", "disaggregated"],
                "default": "vllm-router",
            },
            "arrival_timeout": {"type": "int", "default": 0},
            "pools": {"type": "list", "elements": "dict"},
        }
    )
    options = dict(module.params)
    try:
        if (pools := options.pop("pools")) is None:
            module.exit_json(changed=change_engines(**options))
        router = {name: options[name] for name in ("address", "port", "mode")}
        answers = [check_pool(router, **pool) for pool in pools]
        module.exit_json(changed=any(answer["rejoined"] for answer in answers), pools=answers)
    except (OSError, ValueError, LookupError) as error:
        module.fail_json(msg=f"the router would not change its list of engines: {error}")


if __name__ == "__main__":
    main()
