"""What is deployed on a host: its files, its units' states and its processes."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from k3prov.common import paths
from k3prov.facts import manifest
from k3prov.facts.recording import ReadError, Recording
from k3prov.facts.state import DeploymentRecord, parse_state

# Among a recording's files, though no host has it: see `needs_saved_state`.
SAVED_STATE = f"{paths.DEPLOYMENT_FILE}.saved"
_REWRITTEN = ("cluster", "launches")


@dataclass(frozen=True)
class Unit:
    active_state: str = "inactive"
    enabled: bool = False
    exit_status: int = 0
    started_us: int = 0  # on the host's monotonic clock

    @property
    def running(self) -> bool:
        return self.active_state in ("active", "activating")

    @property
    def has_processes(self) -> bool:
        """A frozen engine keeps its ports and its GPUs for the half minute that it takes to stop."""
        return self.running or self.active_state == "deactivating"


@dataclass(frozen=True)
class Deployed:
    files: dict[str, str]  # by path
    units: dict[str, Unit]  # by service
    state: DeploymentRecord | None
    state_files: dict[str, str] = field(default_factory=dict)  # NAME.json in /var/lib/k3prov, by NAME
    drop_ins: tuple[str, ...] = ()  # the paths of the site's systemd drop-ins for k3prov's units
    saved_state: str = ""  # in place of a damaged deployment.json, the last good revision's

    @property
    def stored_state(self) -> DeploymentRecord | None:
        """With the hosts' names as they were when it was written."""
        return parse_state(self.files.get(paths.DEPLOYMENT_FILE, "")) or parse_state(self.saved_state)

    @property
    def damaged(self) -> tuple[str, ...]:
        """The paths of the state files that cannot be read, of those that apply writes again."""
        text = self.files.get(paths.DEPLOYMENT_FILE)
        lost = self.saved_state or (text is not None and not parse_state(text))
        names = (name for name in _REWRITTEN if not _is_object(self.state_files.get(name, "{}")))
        return (*([paths.DEPLOYMENT_FILE] if lost else ()), *(f"{paths.STATE_DIR}/{n}.json" for n in names))

    def unit(self, service: str) -> Unit:
        return self.units.get(service, Unit())

    @property
    def engine_services(self) -> set[str]:
        """Those that run and may hold GPU memory: vLLM, and any helper that the recipe brings."""
        running = {name for name, unit in self.units.items() if unit.has_processes}
        return running - {*paths.FRONT, paths.WATCHDOG, paths.FIREWALL}


def read_deployed(recording: Recording) -> Deployed:
    names = [name for name in recording.children(paths.UNITS) if fnmatchcase(name, paths.unit("*"))]
    files = {f"{paths.UNITS}/{name}": recording.file(f"{paths.UNITS}/{name}") for name in names}
    units = {paths.service_of(name): Unit() for name in names}
    for block in recording.output(manifest.UNITS).strip().split("\n\n"):
        properties = dict(line.split("=", 1) for line in block.splitlines())
        if not properties:
            continue
        # systemd calls a unit "activating" while it waits to start it again after an exit.
        exited = properties.get("SubState", "").startswith("auto-restart")
        unit = Unit(
            active_state="failed" if exited else properties["ActiveState"],
            enabled=properties.get("UnitFileState") in ("enabled", "static"),
            exit_status=int(properties.get("ExecMainStatus", 0)),
            started_us=int(properties.get("ExecMainStartTimestampMonotonic", 0)),
        )
        service = paths.service_of(properties["Id"])
        if service in units or unit.active_state != "inactive":
            units[service] = unit
    if paths.DEPLOYMENT_FILE in recording.files:
        files[paths.DEPLOYMENT_FILE] = recording.file(paths.DEPLOYMENT_FILE)
    saved = recording.value(SAVED_STATE) or ""
    state = parse_state(files.get(paths.DEPLOYMENT_FILE, "")) or parse_state(saved)
    files |= {path: recording.file(path) for path in _matching(recording, f"{paths.service_folder('*')}/*")}
    if (recording.value(paths.NAMING_RULE) or "").startswith(paths.NAMING_RULE_MARK):
        files[paths.NAMING_RULE] = recording.file(paths.NAMING_RULE)
    state_files = {
        path.rpartition("/")[2].removesuffix(".json"): text
        for path in _matching(recording, f"{paths.STATE_DIR}/*.json")
        if isinstance(text := recording.files[path], str)
    }
    drop_ins = tuple((recording.try_output(manifest.DROP_INS) or "").splitlines())
    return Deployed(files, units, state, state_files, drop_ins, saved)


def needs_saved_state(recording: Recording) -> bool:
    """Whether deployment.json is damaged or missing. The saved revisions have a copy, which root can read."""
    has_units = bool(_matching(recording, paths.unit_file("*")))
    return has_units and not _is_object(recording.value(paths.DEPLOYMENT_FILE) or "")


def saved_state(recording: Recording, revisions: Iterable[Mapping[str, str]]) -> str:
    """deployment.json from the newest of these revisions that has the units which the host has now."""
    units = {path: recording.files[path] for path in _matching(recording, paths.unit_file("*"))}
    same = [files for files in revisions if all(files.get(path) == text for path, text in units.items())]
    return same[-1].get(paths.DEPLOYMENT_FILE, "") if same else ""


def _is_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def _matching(recording: Recording, pattern: str) -> list[str]:
    return [path for path in recording.files if fnmatchcase(path, pattern)]


def read_deployment_pids(recording: Recording) -> tuple[int, ...]:
    """The descendants of each k3prov container's first process, which also adopts orphans."""
    children: dict[int, list[int]] = {}
    for line in recording.output(manifest.PROCESSES).splitlines():
        pid, parent = map(int, line.split())
        children.setdefault(parent, []).append(pid)
    asked_by_name = (recording.try_output(manifest.DOCKER_PIDS, any_status=True) or "").strip("0\n")
    if asked_by_name and (helpers := read_deployed(recording).engine_services - set(paths.SERVICES)):
        raise ReadError(f"the recording does not cover {paths.container(min(helpers))}")
    commands = (manifest.DOCKER_UNIT_PIDS, manifest.DOCKER_PIDS, manifest.PODMAN_PIDS)
    words = " ".join(recording.try_output(command, any_status=True) or "" for command in commands).split()
    # Docker gives 0 for a container that has stopped.
    pending = [int(word) for word in words if word.isdecimal() and word != "0"]
    if not pending:
        raise ReadError("this deployment's containers were not seen")
    pids: set[int] = set()
    while pending:
        pids.add(pid := pending.pop())
        pending += children.pop(pid, [])
    return tuple(sorted(pids))
