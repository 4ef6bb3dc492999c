"""Reading an inventory in this process, for the commands that touch no host."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ansible import constants, context
from ansible.cli import CLI
from ansible.errors import AnsibleError
from ansible.inventory.manager import InventoryManager
from ansible.module_utils.common.collections import ImmutableDict
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.vault import VaultSecret
from ansible.plugins.loader import init_plugin_loader
from ansible.utils.display import Display
from ansible.utils.vars import load_extra_vars
from ansible.vars.hostvars import HostVars
from ansible.vars.manager import VariableManager

from k3prov.cli.request import Request
from k3prov.common.errors import InputError
from k3prov.inventory.model import Inventory
from k3prov.inventory.read import read_inventory
from k3prov.inventory.variables import describe_error, resolve

_YAML = (".yml", ".yaml", ".json")
# Ansible quotes a faulty line of an INI file, and the line may hold a secret.
_QUOTED_LINE = re.compile(r", got: (.*)(?=\.$)|(?<=host definition) '(.*)'(?=:)", re.DOTALL)


def load_inventory(
    request: Request, run_dir: Path, read: Callable[..., Inventory] = read_inventory
) -> Inventory:
    context.CLIARGS = ImmutableDict(extra_vars=request.extra_vars(run_dir))
    init_plugin_loader()
    loader = DataLoader()
    try:
        secrets = CLI.setup_vault_secrets(
            loader, list(constants.DEFAULT_VAULT_IDENTITY_LIST), list(request.vault_files), auto_prompt=False
        )
        if request.vault_password is not None:
            secrets.append((constants.DEFAULT_VAULT_IDENTITY, VaultSecret(request.vault_password.encode())))
        load_extra_vars(loader)  # first, or a mistake in -e would be attributed to the inventory
        manager = (
            _parse(request.inventory, loader) if request.inventory else InventoryManager(loader, parse=False)
        )
        variables = VariableManager(loader=loader, inventory=manager)
        HostVars(manager, variables, loader)  # registers itself, for templates that use hostvars
        return read(
            manager.get_groups_dict(),
            lambda host: resolve(host, variables.get_vars(host=manager.get_host(host)), loader),
            request.inventory,
        )
    except AnsibleError as error:
        raise InputError(
            f"{_location(error, run_dir) or request.inventory}: {describe_error(error)}"
        ) from None


def _parse(source: str, loader: DataLoader) -> InventoryManager:
    """Ansible tries each inventory plugin and only warns. The one for the file's type has the real reason."""
    failures: list[tuple[str, Any]] = []
    display = Display()
    display.error_as_warning = lambda msg, exception, **_: failures.append((msg, exception))
    constants.INVENTORY_ANY_UNPARSED_IS_FAILED = True
    try:
        return InventoryManager(loader, [source])
    except AnsibleError as error:
        file = str(error).rpartition("inventory source ")[2]
        if not failures:
            raise
        plugin = "yaml" if file.endswith(_YAML) else "ini"
        if plugin == "ini" and file.lower().endswith(_YAML):
            raise InputError(
                f"{file}: Ansible reads YAML only from a file whose ending is in lower case."
            ) from None
        # `auto` is the only one to give the line of a YAML error, and a dynamic inventory's own error.
        useful = [failure for failure in failures if "no root 'plugin' key" not in str(failure[1])]
        order = ("'script'", "'auto'", f"'{plugin}'")
        _, cause = min(useful or failures, key=lambda failure: [name not in failure[0] for name in order])
        location = _location(cause, None) or file
        reason = describe_error(cause)
        if quoted := _QUOTED_LINE.search(reason):
            location, reason = _line_of(file, quoted[1] or quoted[2]), reason.replace(quoted[0], "")
        raise InputError(f"{location} is not a valid inventory: {reason}") from None
    finally:
        del display.error_as_warning


def _line_of(file: str, text: str) -> str:
    lines = Path(file).read_text(errors="replace").splitlines()
    return next((f"{file}:{number}" for number, line in enumerate(lines, start=1) if text in line), file)


def _location(error: BaseException | None, run_dir: Path | None) -> str | None:
    """The file and line of the innermost cause that has one. The line itself may hold a secret."""
    if error is None:
        return None
    origin = str(getattr(error, "obj", "") or "")
    if run_dir and origin.startswith(str(run_dir)):
        return "-e"
    location = origin if re.fullmatch(r"/.*:[0-9]+", origin) else None
    return _location(error.__cause__, run_dir) or location
