"""Site rules: what k3prov adds to a recipe. Each is a function that edits one host's launch."""

from collections.abc import Collection, Sequence

from k3prov.plan.issues.corrections import correct
from k3prov.plan.launch import Launch
from k3prov.plan.rules import efa, host_nccl, memory, network, serving
from k3prov.plan.rules.no_sockets import no_sockets
from k3prov.plan.rules.prefix_cache import prefix_caching

EVERY_MODEL = (
    serving.split_glued_flags,
    serving.ready_timeout,
    serving.headless_followers,
    serving.hybrid_hosts_serve,
    serving.hybrid_needs_data_parallel,
    serving.fixed_segments_for_connectors,
    serving.boolean_lazy_offload,
    serving.one_json_value,
    network.own_address,
    network.no_fixed_internal_port,
    network.listen_on_ipv6,
    network.nvlink_between_hosts,
    host_nccl.network_plugin,
    host_nccl.settings_and_files,
    efa.no_verbs,
    efa.kv_transfer_backend,
    network.rdma_ports,
    network.peermem_fallback,
    network.kv_transfer_transport,
    no_sockets,
    correct,
)
# Each builds on the last.
K3_ONLY = (
    memory.hopper_headroom,
    memory.hopper_limits,
    memory.batch_that_fits,
    memory.sequences_that_fit,
    memory.context_that_fits,
    memory.loader_that_fits,
)


def apply_rules(launch: Launch) -> None:
    """To a host that stands for its whole engine."""
    _apply_host_rules(launch)
    prefix_caching([launch])


def _apply_host_rules(launch: Launch) -> None:
    for rule in EVERY_MODEL + K3_ONLY if launch.ctx.k3 else EVERY_MODEL:
        rule(launch)


def apply_to_engines(engines: Collection[Sequence[Launch]]) -> None:
    """The ranks of an engine share their frontend and limits, and prefill and decode their context."""
    for ranks in engines:
        for launch in ranks:
            _apply_host_rules(launch)
        serving.one_frontend(ranks)
        memory.share_limits(ranks, "--max-num-seqs")
        memory.share_limits(ranks, "--max-model-len")
    pools = [launch for ranks in engines for launch in ranks if launch.placement.disaggregated]
    memory.share_limits(pools, "--max-model-len")
    for ranks in engines:
        prefix_caching(ranks)
