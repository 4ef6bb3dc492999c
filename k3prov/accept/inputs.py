"""The operator's files. All are tried before the first request, so that a slip costs no run."""

import io
import os
import ssl
from pathlib import Path

from k3prov.accept.baseline import read_baseline
from k3prov.errors import InputError
from k3prov.inventory.settings import Options
from k3prov.inventory.topics.smoke import GROUPS

_IMAGE = "--image (k3prov_smoke_image)"


def check_inputs(options: Options) -> None:
    if bool(options.smoke_image) != bool((options.expect or "").strip()):
        raise InputError(
            f"{_IMAGE} and --expect (k3prov_expect) go together: an image, and text that it shows."
        )
    if options.smoke_image:
        read_image(options.smoke_image)
    if options.ca_file:
        trust(options.ca_file, None)
    written = [Path(options.out, name) for name in ("smoke.json", "smoke.html")] if options.out else []
    for path in written:
        _require_writable("--out (k3prov_out)", path)
    if options.junit:
        _require_writable("--junit (k3prov_junit)", Path(options.junit))
        written.append(Path(options.junit))
    if options.baseline:
        chosen = options.group or GROUPS
        if not read_baseline(options.baseline)["groups"].keys() & chosen:
            raise InputError(
                f"--baseline (k3prov_baseline): {options.baseline} ran none of {', '.join(chosen)}."
            )
    inputs = filter(None, (options.baseline, options.smoke_image, options.ca_file))
    taken = {os.path.realpath(path) for path in inputs}
    for path in written:
        if os.path.realpath(path) in taken:
            raise InputError(f"This run would write over {path}, which it also uses. Choose another place.")
        taken.add(os.path.realpath(path))


def read_image(path: str) -> tuple[str, bytes]:
    """Its media type and its bytes, which are sent as they are."""
    from PIL import Image

    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{_IMAGE}: cannot read {path}: {error.strerror}.") from None
    try:
        with Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF")) as image:
            image.load()
            # A phone's photo is a JPEG with more pictures inside.
            return f"image/{'jpeg' if image.format == 'MPO' else str(image.format).lower()}", data
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise InputError(
            f"{_IMAGE}: {path} is not a whole PNG, JPEG, WebP, GIF, BMP or TIFF image."
        ) from None


def trust(ca_file: str | None, ca_text: str | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_file, cadata=ca_text)
    except OSError as error:
        why = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(f"--ca-file (k3prov_ca_file): cannot use {ca_file or 'the text'}: {why}.") from None
    # The server's own certificate will do, without the authority that signed it.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # from Python 3.13 it refuses many a site's own CA
    return context


def _require_writable(flag: str, path: Path) -> None:
    folder = next(parent for parent in path.absolute().parents if os.path.exists(parent))
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{flag}: {path} is there already, and is not a plain file.")
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"{flag}: cannot write {path}: {folder} is not a folder that you may write to.")
