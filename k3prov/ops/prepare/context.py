"""Everything that one host's repairs are computed from."""

from dataclasses import dataclass

from k3prov.checks.base import HostContext
from k3prov.facts.daemons import Daemon
from k3prov.facts.software import Modules
from k3prov.ops.prepare.model import NEEDS_DRIVERS, DriverVersions
from k3prov.ops.prepare.repositories import PackageRepo, VendorRepos, normalize_url
from k3prov.ops.prepare.setup import RESTART_MARKERS, HostSetup
from k3prov.ops.prepare.systems import Distribution


@dataclass(frozen=True)
class PrepareContext(HostContext):
    system: Distribution
    setup: HostSetup
    versions: DriverVersions
    failed_checks: frozenset[str]  # the ids of the checks that it does not pass

    @property
    def packages(self) -> dict[str, str]:
        return self.facts.packages if isinstance(self.facts.packages, dict) else {}

    def lacks(self, *names: str) -> tuple[str, ...]:
        """Of these packages, the ones that are known not to be installed."""
        known = isinstance(self.facts.packages, dict)
        return tuple(name for name in names if known and name not in self.packages)

    def daemon(self, name: str) -> Daemon | None:
        return self.facts.daemons.get(name) if isinstance(self.facts.daemons, dict) else None

    def runs(self, name: str) -> bool:
        daemon = self.daemon(name)
        return daemon is not None and daemon.state in ("active", "activating", "reloading")

    @property
    def modules(self) -> Modules:
        return self.facts.modules if isinstance(self.facts.modules, Modules) else Modules((), ())

    @property
    def repos(self) -> VendorRepos:
        return VendorRepos(self.system, self.settings.mirrors)

    def to_add(self, *repositories: PackageRepo) -> tuple[PackageRepo, ...]:
        """Those that the site has not configured. apt breaks when two files give a source different keys."""
        known = self.setup.site_sources
        return tuple(
            r
            for r in repositories
            if normalize_url(r.url) not in known and (r.name != "epel" or "epel" not in known)
        )

    def mark_outdated(self, unit: str) -> dict[str, str]:
        """The marker file that tells later runs that the unit has yet to restart."""
        invocation = self.setup.invocations.get(unit)
        return {f"{RESTART_MARKERS}/{unit}": f"{invocation}\n"} if invocation and self.runs(unit) else {}

    @property
    def in_maintenance(self) -> bool:
        """It is drained, or prepare drains whatever it must."""
        return self.cluster.inventory.options.rolling or self.name in self.cluster.out_of_service

    @property
    def needs_drivers_flag(self) -> str | None:
        return None if self.cluster.inventory.options.drivers else NEEDS_DRIVERS
