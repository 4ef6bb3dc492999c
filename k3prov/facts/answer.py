"""What a server did when it was asked for a completion."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Answer:
    """`answered`, `loading` (it does not listen, or is not healthy), `silent` (timed out) or `error`."""

    outcome: str
    text: str  # the completion, or what went wrong
