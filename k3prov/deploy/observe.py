"""One look at the services of a host: their units, their logs, and whether they answer."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol

from k3prov import paths
from k3prov.facts import attempt, known
from k3prov.facts.answer import Answer as Answer
from k3prov.facts.deployed import Deployed, read_deployed
from k3prov.facts.journal import LogLine, read_journal
from k3prov.facts.system import read_system
from k3prov.inventory.secrets import redact
from k3prov.probe import manifest
from k3prov.probe.manifest import Manifest
from k3prov.probe.recording import Recording, Unread, UnreadError

QUESTION = "The capital of France is"


class Remote(Protocol):
    """A host. Both methods raise UnreadError when it cannot be reached."""

    secrets: Mapping[str, str]

    def read(self, wanted: Manifest) -> Recording: ...

    def ask(self, address: str, port: int, model: str, timeout: int) -> Answer: ...


@dataclass(frozen=True)
class Observation:
    deployed: Deployed
    root: bool
    logs: dict[str, tuple[LogLine, ...] | Unread]  # by service, as are the answers
    answers: dict[str, Answer]


def observe(
    remote: Remote, *, log_lines: int = 0, ask: tuple[str, ...] = (), patience: int = 20
) -> Observation | Unread:
    """`ask` names the services to ask for a completion, where they run and serve HTTP."""
    try:
        recording = remote.read(manifest.services(log_lines))
        deployed = known(attempt("what is deployed", lambda: read_deployed(recording)))
        if log_lines and (helpers := [name for name in deployed.units if name not in paths.SERVICES]):
            recording = remote.read(manifest.services(log_lines, of=[*paths.SERVICES, *helpers]))
        state = deployed.state
        answers = {
            name: remote.ask(state.address, service.http_port, state.model, patience)
            for name, service in (state.services.items() if state else ())
            if state and name in ask and service.http_port and deployed.unit(name).running
        }
    except UnreadError as error:
        return error.unread
    names = (*paths.SERVICES, *deployed.units) if log_lines else ()
    logs = {name: _log(recording, name, log_lines, remote.secrets) for name in dict.fromkeys(names)}
    answers = {name: replace(said, text=redact(said.text, remote.secrets)) for name, said in answers.items()}
    return Observation(deployed, read_system(recording).user_id == "0", logs, answers)


def _log(
    recording: Recording, service: str, count: int, secrets: Mapping[str, str]
) -> tuple[LogLine, ...] | Unread:
    command = manifest.journal(service, count)
    lines = attempt("the journal", lambda: read_journal(recording.output(command)))
    if isinstance(lines, Unread):
        return lines
    if not lines and "not seeing messages" in recording.errors(command):
        return Unread("this user may not read the journal; pass -b")
    return tuple(replace(line, text=redact(line.text, secrets)) for line in lines)
