"""Reads a host's services in one call: their units, their logs, and whether they answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from k3prov.common import paths
from k3prov.facts import Facts, manifest, require, try_read
from k3prov.facts.answer import METRICS, PROGRESS, REPLY, WAITING, Answer, read_answers
from k3prov.facts.deployed import Deployed, read_deployed
from k3prov.facts.journal import LogLine, read_journal
from k3prov.facts.key_usage import KeyUsage
from k3prov.facts.launch_times import LaunchLog, read_launch_log
from k3prov.facts.manifest import Manifest
from k3prov.facts.recording import ReadError, Recording, Unavailable
from k3prov.facts.system import read_system
from k3prov.inventory.secrets import redact

PROMPT = "The capital of France is"
SERVERS = ("vllm", *paths.PROXIES)  # the services that may serve the OpenAI API


@dataclass(frozen=True)
class ProbeRequest(Manifest):
    """A manifest, plus the test completions and logs that the probe also collects."""

    servers: tuple[str, ...] = ()  # the services to request a completion from, if they run and serve HTTP
    timeout: int = 20
    wait_if_busy: bool = True  # even when the engine's metrics show that it works on other requests
    log_lines: int = 0  # of every deployed unit, whatever its name

    @property
    def completion_seconds(self) -> int:
        """The longest it may take, including the /health and /metrics requests around it."""
        return self.timeout + 20 if self.servers else 0

    @property
    def module_arguments(self) -> dict[str, Any]:
        """The probe module's arguments for the completions and the logs."""
        question = {
            "services": self.servers,
            "prompt": PROMPT,
            "timeout": self.timeout,
            "queue": self.wait_if_busy,
            "state": paths.DEPLOYMENT_FILE,
            "env_file": paths.SECRETS,
            "units": manifest.UNITS,
            "reply": REPLY,
            "metrics": {"all": METRICS, "progress": PROGRESS, "waiting": WAITING},
        }
        logs = {
            "files": paths.unit_file("*"),
            "command": manifest.journal("*", self.log_lines),
            "mark": paths.unit("*"),
        }
        return {
            "question": question if self.servers else None,
            "for_each_unit": logs if self.log_lines else None,
        }


class RemoteHost(Protocol):
    """A host. Both methods raise ReadError when it cannot be reached."""

    secrets: Mapping[str, str]

    def read(self, wanted: Manifest) -> Recording: ...

    def ask(self, address: str, port: int, model: str, timeout: int, tls: bool = False) -> Answer: ...


@dataclass(frozen=True)
class Observation:
    """The state of one host's services."""

    deployed: Deployed
    root: bool
    logs: dict[str, tuple[LogLine, ...] | Unavailable]  # by service, as are the answers
    answers: dict[str, Answer]
    uptime_s: float | None = None  # the host's; only status reads this and the following
    facts: Facts | None = None  # those that a plan needs
    key_usage: KeyUsage | None = None
    launch_log: LaunchLog | None = None


def observe(
    remote: RemoteHost,
    *,
    log_lines: int = 0,
    servers: tuple[str, ...] = (),
    timeout: int = 20,
    journals: Sequence[str] | None = None,
) -> Observation | Unavailable:
    """Read a host once. `servers` names the services to request a test completion from.

    `journals` names those whose logs are read: by default the usual ones, and all that are deployed.
    """
    base = manifest.services(log_lines, of=paths.SERVICES if journals is None else journals)
    unit_lines = log_lines if journals is None else 0
    request = ProbeRequest(base.files, base.commands, servers, timeout, log_lines=unit_lines)
    try:
        return parse_observation(remote, remote.read(request), request, log_lines, journals)
    except ReadError as error:
        return error.unavailable


def observe_launch(remote: RemoteHost) -> LaunchLog | None:
    """Read the timings of a host's running launch."""
    request = ProbeRequest((), (manifest.UNITS, manifest.LAUNCH_LOG))
    try:
        return parse_observation(remote, remote.read(request), request, log_lines=0).launch_log
    except ReadError:
        return None


def parse_observation(
    remote: RemoteHost,
    recording: Recording,
    request: ProbeRequest,
    log_lines: int,
    journals: Sequence[str] | None = None,
) -> Observation:
    """Parse a probe's recording, and request any completion that it lacks."""
    deployed = require(try_read("what is deployed", lambda: read_deployed(recording)))
    replies, answers = read_answers(recording, remote.secrets), {}
    if state := deployed.state:
        for name, service in state.services.items():
            if name in request.servers and service.http_port and deployed.unit(name).running:
                tls = {"tls": True} if name == "gateway" and state.endpoint.startswith("https:") else {}
                answer = replies.get(name) or remote.ask(
                    state.address, service.http_port, state.model, request.timeout, **tls
                )
                answers[name] = replace(answer, text=redact(answer.text, remote.secrets))
    names = (*paths.SERVICES, *deployed.units) if journals is None else journals
    logs = {name: _log(recording, name, log_lines, remote.secrets) for name in names if log_lines}
    launch_log = read_launch_log(recording, deployed.unit("vllm"))
    return Observation(deployed, read_system(recording).user_id == "0", logs, answers, launch_log=launch_log)


def _log(
    recording: Recording, service: str, count: int, secrets: Mapping[str, str]
) -> tuple[LogLine, ...] | Unavailable:
    command = manifest.journal(service, count)
    lines = try_read("the journal", lambda: read_journal(recording.output(command)))
    if isinstance(lines, Unavailable):
        return lines
    if not lines and "not seeing messages" in recording.errors(command):
        return Unavailable("this user may not read the journal; pass -b")
    return tuple(replace(line, text=redact(line.text, secrets)) for line in lines)
