"""An entry of the log of changes, which each command that changes a deployment leaves on its hosts."""

from dataclasses import dataclass

STARTED, DONE, FAILED, ROLLED_BACK = "started", "done", "failed", "rolled back"


@dataclass(frozen=True)
class ChangeEvent:
    """A run logs one as it starts, and one with the same `id` as it ends. A killed run has only the first."""

    id: str
    command: str  # as typed, with the flags that say what it acted on, such as `drain --engine engine-2`
    who: str  # user@machine
    result: str = STARTED
    message: str | None = None  # --message, or drain's --reason
    changes: tuple[str, ...] = ()  # a line for each, such as `engine-1: with --enforce-eager`
    revision: int | None = None  # the one that it deploys or goes back to
    error: str | None = None
    pid: int = 0  # as in the lock, which tells a run that is still going from one that was killed
