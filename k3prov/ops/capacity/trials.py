"""The trials of a capacity run: one launch for each length, with the plan's estimate for it."""

import hashlib
import json
from dataclasses import asdict, dataclass, fields, replace

from k3prov import checks
from k3prov.common.findings import Finding
from k3prov.inventory.model import Host, Inventory
from k3prov.inventory.settings import CapacityOptions, SmokeOptions
from k3prov.ops.capacity.curve import Estimate, Point
from k3prov.ops.smoke.deployment import as_planned
from k3prov.ops.smoke.prompt_size import DEFAULT_SHARE
from k3prov.plan.cluster import Cluster, build_cluster
from k3prov.recipes.flags import parse_flags

DEFAULT_LENGTHS = (32 * 2**10, 128 * 2**10, 2**20)
# The last release that changed how a trial is measured. Raising it makes a resumed run start over.
METHOD_VERSION = "0.2.0"
# A run can resume with other values of these options, since they change no measurement.
_NOT_IN_KEY = (
    "lengths",
    "fresh",
    "junit",
    "baseline",
    "tolerance",
    "timeout",
    "load_timeout",
    "ttft",
    "tpot",
)
# Only the workload `chat` adds these, so that a run of an earlier release keeps its keys.
_CHAT_ONLY = ("workload", "turns")


@dataclass(frozen=True)
class LengthTrial:
    length: int
    cluster: Cluster

    @property
    def refusal(self) -> str | None:
        """Why `apply` would refuse this launch. It is then skipped, since loading K3 may take an hour."""
        failing = (finding for finding in self.cluster.planned()[1].findings if finding.status == "fail")
        if first := next(failing, None):
            return f"not launched: {first.found}, need {first.need} (to try it anyway, waive {first.id})"
        return None

    @property
    def point(self) -> Point:
        """The trial's point on the curve, before anything is measured."""
        fit = self.cluster.planned()[1].fit
        estimate = Estimate(
            verdict=fit.verdict, kv_tokens=fit.kv_tokens, weights_gib_per_gpu=fit.weights_gib_per_gpu
        )
        return Point(max_model_len=self.length, started=False, error=self.refusal, estimate=estimate)

    @property
    def key(self) -> str:
        """A digest of the launch, its pins and the test options. Results are reused only if it matches."""
        names = [field.name for field in (*fields(CapacityOptions), *fields(SmokeOptions))]
        options = self.cluster.inventory.options
        left_out = _NOT_IN_KEY if options.workload == "chat" else (*_NOT_IN_KEY, *_CHAT_ONLY)
        test = {name: getattr(options, name) for name in names if name not in left_out}
        # The two tags are only salt for the digest. Other ones would make a resumed run start over.
        deployment = {" type": "k3prov.reach.deployment:Deployment", **asdict(as_planned(self.cluster))}
        tag = {" type": "k3prov.reach.deployment:Container"}
        deployment["containers"] = [tag | container for container in deployment["containers"]]
        text = json.dumps([METHOD_VERSION, deployment, test], separators=(",", ":"))
        return hashlib.sha256(text.encode()).hexdigest()


def lengths_of(inventory: Inventory) -> tuple[int, ...]:
    configured = {inventory.pool_settings(pool).max_model_len for pool in inventory.pools}
    return inventory.options.lengths or tuple(sorted(filter(None, configured))) or DEFAULT_LENGTHS


def trials_of(cluster: Cluster, inventory: Inventory) -> list[LengthTrial]:
    """`inventory` is the operator's, and `cluster` has the latest facts."""
    lengths = lengths_of(inventory)
    return [
        LengthTrial(length, build_cluster(at_length(inventory, length), cluster.facts)) for length in lengths
    ]


def at_length(inventory: Inventory, length: int) -> Inventory:
    def changed(host: Host) -> Host:
        # A length among the extra arguments would win over the setting.
        others = [flag for flag in parse_flags(host.settings.extra_args) if flag.key != "--max-model-len"]
        arguments = tuple(word for flag in others for word in flag.words)
        return replace(host, settings=replace(host.settings, max_model_len=length, extra_args=arguments))

    # Capacity measures long contexts, so the default prompt limit of `smoke` does not apply.
    options = replace(inventory.options, share=inventory.options.share or DEFAULT_SHARE)
    hosts = {name: changed(host) for name, host in inventory.hosts.items()}
    return replace(inventory, hosts=hosts, options=options)


def preflight_findings(cluster: Cluster, trial: LengthTrial) -> list[Finding]:
    """The preflight checks of `apply`. A running service must not be stopped for a host that fails them."""
    launch = replace(trial.cluster, unreachable=cluster.unreachable)
    findings = [finding for role in checks.ROLES for finding in checks.run_checks(launch, role)]
    return checks.preflight_findings(launch, findings, True)
