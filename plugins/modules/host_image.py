"""Does one operation on a host's container images."""

from __future__ import annotations

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.agent.files import write_atomic
from ..module_utils.agent.image import jobs, runtime
from ..module_utils.agent.peer.networks import local_addresses, source_address
from ..module_utils.agent.process import CommandError, output

DOCUMENTATION = r"""
module: host_image
short_description: Resolve, pull, run or pin a container image on one host
description:
  - The host's side of M(k3prov.cluster.image), M(k3prov.cluster.flags) and M(k3prov.cluster.devices).
  - Returns C(reply).
options:
  operation:
    description:
      - V(resolve) asks a registry for an image's digest and layers.
      - V(measure) reads the image store's kind and free space, and the host's addresses.
      - V(start) begins a pull or load in a transient unit, and V(poll) returns its progress.
      - V(run) runs a short-lived container. V(pin) updates the tags, and writes the pins to a file.
      - V(devices) runs a container that may fail, adds its output to the JSON in O(text), and saves that.
    choices: [resolve, measure, start, poll, run, pin, devices]
    required: true
  runtime: {description: The container engine., choices: [docker, podman], required: true}
  registry: {description: The registry for V(resolve) and V(start).}
  login: {description: "The registry's C(USER:PASSWORD) in base64. By default, root's saved login."}
  repository: {description: The image's path in the registry.}
  version: {description: The tag or digest to resolve.}
  architecture: {description: The architecture to resolve it for.}
  name: {description: "The job's name, or for V(run) a part of the container's."}
  names:
    description:
      - For V(measure), jobs of which to list those that run.
      - For V(start), the images to record as staged by k3prov, if they are new to the host.
    type: list
    elements: str
  archives: {description: Image archives whose size V(measure) reads., type: list, elements: str}
  route_to: {description: An address. V(measure) returns the one from which the host reaches it.}
  argv: {description: The command that pulls or loads., type: list, elements: str}
  layers: {description: "The size of each layer by digest, for the progress.", type: dict}
  spread: {description: "For V(start), this host's part in passing the image between hosts.", type: dict}
  secret: {description: What the hosts in O(spread) know each other by.}
  wait: {description: Seconds to wait for the job to end., type: float, default: 0}
  volumes: {description: The container's volumes., type: list, elements: str}
  arguments: {description: "The container's other options, image and command.", type: list, elements: str}
  input: {description: The container's standard input., default: ""}
  timeout: {description: Seconds that the container or a job with O(spread) may run., type: int, default: 120}
  tags: {description: "The tags to add, each with its image.", type: dict}
  untag: {description: The tags to remove., type: list, elements: str}
  path: {description: "The file for the pins, or for the result of V(devices)."}
  text: {description: The content of that file.}
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Resolve a tag
  k3prov.cluster.host_image:
    operation: resolve
    runtime: docker
    registry: docker.io
    repository: vllm/vllm-openai
    version: kimi-k3
    architecture: arm64
"""

_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")


def resolve(options: dict[str, Any]) -> dict[str, Any]:
    from ..module_utils.agent.image.registry import RegistryClient  # slow to import

    engine, registry = options["runtime"], options["registry"]
    login = options["login"] or runtime.stored_login(engine, registry)
    try:
        client = RegistryClient(registry, options["repository"], login, runtime.is_insecure(engine, registry))
        return client.describe(options["version"], options["architecture"])
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        # The container engine is tried next, and its own error says best what is wrong.
        return {}


def measure(options: dict[str, Any]) -> dict[str, Any]:
    archives = {}
    for path in filter(os.path.isfile, options["archives"]):
        with open(path, "rb") as file:
            compressed = file.read(8).startswith(_COMPRESSED)
        archives[path] = {"bytes": os.path.getsize(path), "compressed": compressed}
    kind, folder = runtime.image_store(options["runtime"])
    return {
        "kind": kind,
        "folder": folder,
        "free": shutil.disk_usage(folder).free,
        "running": list(filter(jobs.is_working, options["names"])),
        "serving": jobs.is_serving(),
        "archives": archives,
        "addresses": local_addresses(),
        "address": source_address(options["route_to"]) if options["route_to"] else None,
    }


def pin(options: dict[str, Any]) -> dict[str, Any]:
    for tag, image in options["tags"].items():
        output(options["runtime"], "tag", image, tag)
    os.umask(0o022)
    write_atomic(Path(options["path"]), options["text"])
    for tag in options["untag"]:
        # The engine rightly refuses while a container of the user's has the image.
        with suppress(CommandError):
            output(options["runtime"], "rmi", tag)
    return {}


def devices(options: dict[str, Any]) -> dict[str, Any]:
    text = json.dumps(json.loads(options["text"]) | runtime.try_container(options), indent=2) + "\n"
    os.umask(0o022)
    with suppress(OSError):  # only `check` reads it
        write_atomic(Path(options["path"]), text)
    return {"text": text}


# Each with the options that it requires.
_OPERATIONS = {
    "resolve": (resolve, ["registry", "repository", "version", "architecture"]),
    "measure": (measure, ["names", "archives"]),
    "start": (jobs.start, ["name", "argv", "layers"]),
    "poll": (jobs.poll, ["name"]),
    "run": (runtime.run_container, ["name", "volumes", "arguments"]),
    "pin": (pin, ["tags", "untag", "path", "text"]),
    "devices": (devices, ["name", "volumes", "arguments", "path", "text"]),
}


def main() -> None:
    strings = {"type": "list", "elements": "str"}
    module = AnsibleModule(
        argument_spec={
            "operation": {"choices": list(_OPERATIONS), "required": True},
            "runtime": {"choices": ["docker", "podman"], "required": True},
            **{k: {"no_log": True} for k in ("login", "secret")},
            "route_to": {},
            "wait": {"type": "float", "default": 0},
            "input": {"default": ""},
            "timeout": {"type": "int", "default": 120},
            **{k: {} for k in ("registry", "repository", "version", "architecture", "name", "path", "text")},
            **dict.fromkeys(("names", "archives", "argv", "volumes", "arguments", "untag"), strings),
            **{k: {"type": "dict"} for k in ("layers", "tags", "spread")},
        },
        required_if=[("operation", name, required) for name, (_, required) in _OPERATIONS.items()],
        no_log=True,
    )
    try:
        module.exit_json(reply=_OPERATIONS[module.params["operation"]][0](module.params))
    except (CommandError, OSError) as error:
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()
