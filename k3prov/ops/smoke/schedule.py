"""The order of a smoke run's steps, with renewals of the lock between them and during a long one.

An action reaches only the host that its loop's item is delegated to. So a group runs in a thread, and while
it does, the loop visits each locked host.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, wait

SmokeStep = dict[str, str]  # `step` and `host`, and for some steps `target` and `group`

# A loop's length is fixed before it starts. At a round every two minutes, these last for two days.
MAX_ROUNDS = 1440


def max_items(steps: Sequence[SmokeStep], locked: Sequence[str]) -> int:
    """A round takes an item for each host, and one to go on waiting."""
    return len(steps) + (MAX_ROUNDS * (len(locked) + 1) if locked else 0)


class SmokeSchedule:
    def __init__(self, steps: Iterable[SmokeStep], locked: Sequence[str], interval: float) -> None:
        """The first round comes at once, since a launch may have taken most of the lease."""
        self._steps, self._locked, self._interval = deque(steps), locked, interval
        self._rounds_left = MAX_ROUNDS if locked else 0
        self._due = time.monotonic()
        self._job: Future[None] | None = None

    @property
    def is_busy(self) -> bool:
        """Whether a job has begun, and its step has not seen it end."""
        return self._job is not None

    def next_step(self) -> SmokeStep:
        """The step of the next item. Call it once for each."""
        if self._rounds_left and time.monotonic() >= self._due and self._steps[0]["step"] != "renew":
            self._rounds_left -= 1
            self._steps.extendleft({"step": "renew", "host": host} for host in reversed(self._locked))
        step = self._steps.popleft()
        if step["step"] == "renew":
            self._due = time.monotonic() + self._interval
        return step

    def run(self, step: SmokeStep, job: Callable[[], None]) -> None:
        """Runs the job until it ends or a renewal is due. Then the step comes again, and goes on waiting."""
        if not (self._rounds_left or self._job):
            job()
            return
        self._job = self._job or _in_thread(job)
        if wait([self._job], max(self._due - time.monotonic(), 0) if self._rounds_left else None).done:
            finished, self._job = self._job, None
            finished.result()
        else:
            self._due = 0
            self._steps.appendleft(step)


def _in_thread(job: Callable[[], None]) -> Future[None]:
    """Unlike an executor's thread, this one does not hold up the exit after Ctrl-C."""
    future: Future[None] = Future()

    def work() -> None:
        try:
            job()
            future.set_result(None)
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future
