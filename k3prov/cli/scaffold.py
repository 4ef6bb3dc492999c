"""`init`: a copy of a shipped inventory, for the user to edit."""

import re
import shutil
import tempfile
from pathlib import Path

from k3prov.cli.locate import ENDINGS
from k3prov.common.errors import InputError, unknown
from k3prov.common.templates import collection
from k3prov.inventory.model import as_deployment_name
from k3prov.report import DONE, Report

_DEFAULT = "gb300-prod"
_MORE_VARIABLES = """
# More that you may want under `vars`:
#   ansible_user: ubuntu                   # who logs in; with ansible_become, one who may use sudo
#   k3prov_strategy: tp                    # `k3prov plan --compare` shows what fits
#   k3prov_max_model_len: 128K
#   k3prov_port: 8000
#   k3prov_extra_args: [--max-num-seqs, "64"]
#   k3prov_hf_token: "{{ vault_hf_token }}"
# Keep secrets beside this file: ansible-vault create group_vars/all/vault.yml
"""


def shipped_inventories() -> list[str]:
    return sorted(path.parent.name for path in (collection() / "inventories").glob("*/hosts.yml"))


def scaffold(name: str, source: str | None) -> Report:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise InputError(f"NAME must be a name of letters, digits, '_', '.' and '-', not {name!r}.")
    shipped = shipped_inventories()
    if source is None:
        source = name if name in shipped else _DEFAULT
    if source not in shipped:
        raise unknown("--from", source, shipped)
    folder = Path("inventories", name)
    for taken in (Path(f"{folder}{ending}") for ending in ENDINGS):
        if taken.exists() or taken.is_symlink():
            raise InputError(f"{taken} exists, and init replaces nothing. Edit it, or choose another name.")
    try:
        folder.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
            _copy(collection() / "inventories" / source, Path(scratch, name), name)
            Path(scratch, name).rename(folder)
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error.strerror}.") from None
    file = folder / "hosts.yml"
    headline = f"Wrote {file}, from {source}."
    steps = "".join(f"\n  k3prov {step} -i {name}" for step in ("plan --offline", "check", "apply"))
    first = (
        "Its hosts are recorded. Try" if (folder / ".recordings").is_dir() else "Put in your hosts, then run"
    )
    others = f"\n\n--from starts from another: {', '.join(other for other in shipped if other != source)}."
    return Report(
        DONE, headline, f"{headline} {first}:{steps}{others}", {"ok": True, "path": str(file), "from": source}
    )


def _copy(source: Path, target: Path, name: str) -> None:
    """Without the modes, since an installation may be read-only."""
    for file in (path for path in source.rglob("*") if path.is_file()):
        (copy := target / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    text = (target / "hosts.yml").read_text(encoding="utf-8")
    named = f'  vars:\n    k3prov_name: "{as_deployment_name(name)}"  # its hosts refuse any other name\n'
    (target / "hosts.yml").write_text(text.replace("  vars:\n", named, 1) + _MORE_VARIABLES, encoding="utf-8")
