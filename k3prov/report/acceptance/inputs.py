"""Checks the operator's input and output files before the first request, so that a typo wastes no run."""

import os
from pathlib import Path

from k3prov.common.errors import InputError
from k3prov.inventory.settings import Options
from k3prov.inventory.values import SMOKE_GROUPS
from k3prov.ops.capacity import progress
from k3prov.ops.smoke.inputs import read_image, ssl_context
from k3prov.report.acceptance.baseline import read_baseline

_FILES = {
    "smoke": ("smoke.json", "smoke.html"),
    "capacity": ("capacity.json", "capacity.html", progress.FILE),
}


def check_inputs(options: Options, command: str = "smoke") -> None:
    if bool(options.smoke_image) != bool((options.expect or "").strip()):
        raise InputError(
            "--image (k3prov_smoke_image) and --expect (k3prov_expect) go together: "
            "an image, and text that it shows."
        )
    if options.smoke_image:
        read_image(options.smoke_image)
    if options.ca_file:
        ssl_context(options.ca_file, None)
    if options.baseline:
        chosen = options.group or SMOKE_GROUPS
        if not read_baseline(options.baseline)["groups"].keys() & chosen:
            raise InputError(
                f"--baseline (k3prov_baseline): {options.baseline} ran none of {', '.join(chosen)}."
            )
    _check_outputs(options, command)


def _check_outputs(options: Options, command: str) -> None:
    outputs = [Path(options.out, name) for name in _FILES[command]] if options.out else []
    for path in outputs:
        _require_writable("--out (k3prov_out)", path)
    if options.junit:
        _require_writable("--junit (k3prov_junit)", Path(options.junit))
        _require_apart(options.junit, options.out)
        outputs.append(Path(options.junit))
    inputs = filter(None, (options.baseline, options.smoke_image, options.ca_file))
    used = {os.path.realpath(path) for path in inputs}
    for path in outputs:
        if os.path.realpath(path) in used:
            raise InputError(f"This run would write over {path}, which it also uses. Choose another place.")
        used.add(os.path.realpath(path))


def _require_apart(junit: str, out: str | None) -> None:
    """Both commands may share the folder. A file also cannot be where another needs a folder."""
    file = Path(os.path.realpath(junit))
    for name in (name for names in _FILES.values() for name in names) if out else ():
        report = Path(os.path.realpath(f"{out}/{name}"))
        if file.is_relative_to(report) or report.is_relative_to(file):
            raise InputError(
                f"--junit (k3prov_junit): {junit} would write over {Path(f'{out}/{name}')}, which --out "
                f"(k3prov_out) needs. Choose another file, such as {Path(f'{out}/junit.xml')}."
            )


def _require_writable(flag: str, path: Path) -> None:
    folder = next(parent for parent in path.absolute().parents if os.path.exists(parent))
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{flag}: {path} exists, and is not a plain file.")
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"{flag}: cannot write {path}: {folder} is not a folder that you may write to.")
