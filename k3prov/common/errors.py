"""The error for wrong input, and "did you mean" hints."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """The user's input is wrong. The message names the file or variable, and the CLI exits 2."""


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known name that `word` most likely meant."""
    matches = difflib.get_close_matches(word.lower(), list(known), n=3, cutoff=cutoff)
    # difflib scores two swapped letters no better than two wrong ones.
    swapped = [name for name in matches if sorted(name) == sorted(word.lower())]
    return next(iter(swapped or matches), None)


def unknown(what: str, word: str, known: Iterable[str]) -> InputError:
    """An error for a name outside a short list, such as unknown("k3prov_strategy", "tpp", names)."""
    names = list(known)
    match = nearest(word, names)
    hint = f" Did you mean {match}?" if match else ""
    return InputError(f"{what}: {word!r} is not known.{hint} Choose from: {', '.join(names)}.")
