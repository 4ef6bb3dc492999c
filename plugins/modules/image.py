"""Does one step of staging the images on a host. It decides nothing."""

from __future__ import annotations

import json
import os
import shutil
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import container_engine as engine
from ..module_utils import image_jobs
from ..module_utils.registry import Repository

DOCUMENTATION = r"""
module: image
short_description: Take one step towards the pinned images on every host
description:
  - Runs in a loop, each item delegated to the host that the one before named in C(next), until C(done).
  - Fails when a host that the launch needs cannot get an image. A spare that cannot is a warning.
options:
  step:
    description: The loop's item. Step 0 begins the work.
    type: int
    required: true
  of:
    description: How many items the loop has.
    type: int
    required: true
author: k3prov maintainers
"""

EXAMPLES = r"""
- name: Images are on every host
  ansible.builtin.include_role:
    name: k3prov.cluster.image
"""

_RUN_S = 120
_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")


def ask(request: dict[str, Any], login: str | None) -> dict[str, Any]:
    runtime, registry = request["runtime"], request["registry"]
    login = login or engine.stored_login(runtime, registry)
    try:
        repository = Repository(registry, request["path"], login, engine.is_insecure(runtime, registry))
        return repository.describe(request["version"], request["architecture"])
    except (OSError, HTTPException, ValueError, LookupError, TypeError, AttributeError):
        # The engine is asked next, and its own words say best what is wrong.
        return {}


def measure(request: dict[str, Any]) -> dict[str, Any]:
    archives = {}
    for path in filter(os.path.isfile, request["archives"]):
        with open(path, "rb") as file:
            compressed = file.read(8).startswith(_COMPRESSED)
        archives[path] = {"bytes": os.path.getsize(path), "compressed": compressed}
    folder = engine.store_folder(request["runtime"])
    running = list(filter(image_jobs.is_running, request["names"]))
    return {
        "folder": folder,
        "free": shutil.disk_usage(folder).free,
        "running": running,
        "archives": archives,
    }


def keep(request: dict[str, Any]) -> None:
    for tag, image in request["tags"].items():
        engine.call(request["runtime"], "tag", image, tag)
    path = Path(request["path"])
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    os.umask(0o022)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with draft.open("w", encoding="utf-8") as file:
            file.write(request["text"])
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    for tag in request["release"]:
        # The engine refuses while a container of the user's has the image, which is as it should be.
        with suppress(engine.CommandError):
            engine.call(request["runtime"], "rmi", tag)


def serve(request: dict[str, Any], registry: str | None, login: str | None) -> dict[str, Any]:
    if request["do"] == "ask":
        return ask(request, login)
    if request["do"] == "measure":
        return measure(request)
    if request["do"] == "run":
        return {"output": engine.run_container(request, "version", _RUN_S)}
    if request["do"] == "keep":
        keep(request)
        return {}
    if request["do"] == "start":
        image_jobs.start(request, registry, login)
    return image_jobs.follow(request["name"], request.get("wait", 0))


def main() -> None:
    # The action plugin of the same name turns the documented options into these.
    module = AnsibleModule(
        argument_spec={"request": {"required": True}, "registry": {}, "login": {"no_log": True}}, no_log=True
    )
    try:
        reply = serve(json.loads(module.params["request"]), module.params["registry"], module.params["login"])
    except (engine.CommandError, OSError) as error:
        module.fail_json(msg=str(error))
    module.exit_json(reply=reply)


if __name__ == "__main__":
    main()
