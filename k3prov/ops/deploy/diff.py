"""The difference between a host and its target: the files to write, and the services to stop and start."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from k3prov.common import paths
from k3prov.facts.deployed import Deployed
from k3prov.facts.history import is_confirmed
from k3prov.facts.state import DeploymentRecord, parse_state
from k3prov.facts.unit_file import restart_fingerprint
from k3prov.ops.deploy.routers import without_workers


@dataclass(frozen=True)
class HostDiff:
    """Applied in this order. A unit stops before its file changes, so a rerun sees what was interrupted."""

    stop: tuple[str, ...] = ()  # services, as are `remove`, `start` and `reload`
    remove: tuple[str, ...] = ()
    delete: tuple[str, ...] = ()  # paths, as are `secrets`
    write: dict[str, str] = field(default_factory=dict)
    write_secrets: bool = False  # paths.SECRETS is among `secrets`
    start: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()
    reload: tuple[str, ...] = ()
    disable: tuple[str, ...] = ()  # they keep their files, and do not start at boot

    def __bool__(self) -> bool:
        return any(vars(self).values())

    @property
    def services(self) -> set[str]:
        return {*self.stop, *self.start, *self.reload}


@dataclass(frozen=True)
class HostTarget:
    """What a host should hold. It comes from the plan, or from a saved revision."""

    files: dict[str, str] = field(default_factory=dict)
    readers: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the services of each secret file
    stale_secrets: tuple[str, ...] = ()  # the secret files that differ on the host, or are missing
    engine_hosts: tuple[str, ...] | None = None  # where the files may have names from before a rename

    @property
    def services(self) -> tuple[str, ...]:
        return in_start_order(paths.service_of(path) for path in self.files if path.startswith(paths.UNITS))

    @property
    def state(self) -> DeploymentRecord | None:
        state = parse_state(self.files.get(paths.DEPLOYMENT_FILE, ""))
        return replace(state, engine_hosts=self.engine_hosts) if state and self.engine_hosts else state

    def new_secrets(self, service: str) -> list[str]:
        return [path for path in self.stale_secrets if service in self.readers.get(path, ())]


def is_engine_service(service: str) -> bool:
    """An engine's own services restart together, on all its hosts. The others restart alone."""
    return service not in (*paths.FRONT, paths.WATCHDOG, paths.FIREWALL)


def in_start_order(services: Iterable[str]) -> tuple[str, ...]:
    """In the order that they start. An engine's helpers, whatever their names, come just before it."""
    order = (paths.FIREWALL, "", "vllm", paths.WATCHDOG, *paths.FRONT)
    return tuple(sorted(dict.fromkeys(services), key=lambda name: order.index(name if name in order else "")))


def owner(path: str) -> str | None:
    """The service whose unit or configuration this is."""
    if path.startswith(paths.UNITS):
        return paths.service_of(path)
    if path == paths.NAMING_RULE:
        return "vllm"
    folder = path.rpartition("/")[0]
    return folder.rpartition("/")[2].removesuffix(".d") if folder.endswith(".d") else None


def action_needed(deployed: Deployed, target: HostTarget, service: str) -> str | None:
    """What the service needs in order to run as the target says: `restart`, `reload` or nothing."""
    unit = paths.unit_file(service)
    old, new = (without_workers(files.get(unit, "")) for files in (deployed.files, target.files))
    if (old != new and restart_fingerprint(old) != restart_fingerprint(new)) or not deployed.unit(
        service
    ).running:
        return "restart"
    old_files, new_files = (_configuration(files, service) for files in (deployed.files, target.files))
    if target.new_secrets(service) or old_files != new_files:
        return "reload" if "\nExecReload=" in new else "restart"
    return None


def diff_host(
    deployed: Deployed, target: HostTarget, services: Collection[str], restart: Collection[str]
) -> HostDiff:
    """Only `services` are touched. Those in `restart` restart although they may be up to date."""
    planned = [name for name in target.services if name in services]
    obsolete = in_start_order(
        name for name in deployed.units if name in services and name not in target.services
    )
    actions = {
        name: "restart" if name in restart else action_needed(deployed, target, name) for name in planned
    }
    # A change that was interrupted may have written the gateway's keys, and not loaded them.
    if "gateway" in actions and not is_confirmed(deployed):
        actions["gateway"] = actions["gateway"] or "reload"
    files = {path: text for path, text in deployed.files.items() if owner(path) not in (None, *services)}
    files |= {path: text for path, text in target.files.items() if owner(path) in services}
    files |= _state_file(deployed, target, services, files) if files else {}
    secrets = tuple(dict.fromkeys(path for name in planned for path in target.new_secrets(name)))
    before, after = ("".join(texts.values()) for texts in (deployed.files, files))
    unused = paths.SECRETS in before and paths.SECRETS not in after and paths.SECRETS not in target.readers
    return HostDiff(
        stop=in_start_order(n for n in deployed.units if n in obsolete or actions.get(n) == "restart")[::-1],
        remove=obsolete,
        delete=(
            *(path for path in deployed.files if path not in files),
            *([paths.SECRETS] if unused else []),
        ),
        write={path: text for path, text in files.items() if deployed.files.get(path) != text},
        write_secrets=paths.SECRETS in secrets,
        start=tuple(
            name for name in planned if actions[name] == "restart" or not deployed.unit(name).enabled
        ),
        secrets=secrets,
        reload=tuple(name for name in planned if actions[name] == "reload"),
    )


def _configuration(files: Mapping[str, str], service: str) -> dict[str, str]:
    folder = f"{paths.service_folder(service)}/"
    return {
        path: text for path, text in files.items() if path.startswith(folder) and path != paths.EVICT_PROGRAM
    }


def _state_file(
    deployed: Deployed, target: HostTarget, services: Collection[str], files: Collection[str]
) -> dict[str, str]:
    """It lists the units among `files`. Those that are not touched keep their entries."""
    old, new = deployed.state, target.state
    state = new.merged_with(old, lambda name: name not in services) if new and old else new or old
    if state is None:
        return {}
    state = state.with_services(lambda name: paths.unit_file(name) in files)
    # The hosts keep the names that the engine's other files have.
    untouched = old and "vllm" not in services
    stored = deployed.stored_state if untouched or not new else HostTarget(target.files).state
    if stored and state.engine_hosts:
        state = replace(state, engine_hosts=stored.engine_hosts)
    return {paths.DEPLOYMENT_FILE: state.dumps()}
