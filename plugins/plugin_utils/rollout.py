"""The base of a rollout's actions. Each task runs in a process of its own, so their state is in a file."""

import fcntl
import os
import pickle
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from ansible import constants
from ansible.utils.display import Display

from .action import Action, Result
from .limit import time_limit
from .remote import Remote

# isort: split
from k3prov.common.errors import InputError
from k3prov.facts.recording import ReadError
from k3prov.inventory.secrets import redact
from k3prov.ops.deploy.lock import LEASE_S, holder_for_process
from k3prov.ops.deploy.rollout_state import RolloutState

# Ansible makes this folder for the run, readable by its user alone, and removes it afterwards.
_STATE_FILE = Path(constants.DEFAULT_LOCAL_TMP, "k3prov-rollout")


def _read(file: BinaryIO) -> RolloutState:
    fcntl.flock(file, fcntl.LOCK_EX)
    file.seek(0)
    data = file.read()
    # Ansible forks a worker for each task, and the parent lives as long as the run.
    return pickle.loads(data) if data else RolloutState(holder_for_process(os.getppid()))


def _write(file: BinaryIO, state: RolloutState) -> None:
    data = pickle.dumps(state)
    file.truncate(0)
    file.write(data)


def load_state() -> RolloutState:
    with _STATE_FILE.open("a+b") as file:
        return _read(file)


def save_state(state: RolloutState) -> None:
    """For a `run_once` task. One that runs on several hosts at a time needs `updating_state`."""
    with _STATE_FILE.open("a+b") as file:
        _write(file, state)


@contextmanager
def updating_state() -> Iterator[RolloutState]:
    with _STATE_FILE.open("a+b") as file:
        yield (state := _read(file))
        _write(file, state)


class RolloutAction(Action):
    def call(self, host: str, module: str, /, **arguments: Any) -> dict[str, Any]:
        """Runs a module on a host. A failure is returned under `error`."""
        remote = Remote(self, host)
        try:
            with time_limit(LEASE_S):  # a step that takes longer has lost the lock
                result = remote.run(module, **arguments)
        except ReadError as error:
            return {"error": error.unavailable.reason}
        return result | ({"error": redact(result["error"], remote.secrets)} if "error" in result else {})

    def renew_lock(self, host: str) -> None:
        renewal = self.call(host, "services", **load_state().request("renew", host))
        with updating_state() as state:
            state.record("renew", host, renewal)


class StepAction(RolloutAction):
    """A failed task would take its host out of the play, with no rollback and with its lock held."""

    def run_step(self, host: str, arguments: Mapping[str, Any]) -> Result:
        raise NotImplementedError

    def step_name(self, arguments: Mapping[str, Any]) -> str:
        raise NotImplementedError

    def work(self, arguments: Mapping[str, Any]) -> Result:
        host = str(self._task.delegate_to or self.vars["inventory_hostname"])
        try:
            return self.run_step(host, arguments)
        except (KeyboardInterrupt, SystemExit, InputError):
            raise
        except BaseException as error:  # a task's timeout is no Exception
            secrets = self.secrets_of(host)
            Display().vvv(redact(traceback.format_exc(), secrets))
            reason = redact(str(error) or type(error).__name__, secrets)
        with updating_state() as state:
            failure = state.record_interrupted(self.step_name(arguments), host, reason)
        return {"msg": failure.headline, "step_failed": True} if failure else {}


Changing = RolloutAction  # its released name
