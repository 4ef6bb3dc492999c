"""Single site rules for Kimi K3, by their released names. Each applies its rows of the known issues."""

from collections.abc import Callable

from k3prov.plan.issues.conditions import attention_backend as attention_backend
from k3prov.plan.issues.corrections import correct
from k3prov.plan.issues.rows import issues
from k3prov.plan.launch import Launch

MEGA_MOE = "deep_gemm_mega_moe"
TAIL_FUSION = "VLLM_ENABLE_K3_LATENT_MOE_TAIL_FUSION"
QUERY_QUANTIZATION = "use_prefill_query_quantization"
ALL2ALL = {"rdma": "deepep_v2", "nvlink": "flashinfer_nvlink_one_sided"}


def _rule(prefix: str) -> Callable[[Launch], None]:
    return lambda launch: correct(launch, *(name for name in issues() if name.startswith(prefix)))


all2all_backend = _rule("all2all-")
mega_moe = _rule("mega-moe")
trtllm_moe_for_tp = _rule("trtllm-moe")
fp8_prefill_query = _rule("fp8-prefill-")
no_tail_fusion_on_hopper = _rule("tail-fusion")
one_attention_backend = _rule("two-attention-backends")
flashmla_on_hopper = _rule("flashmla-on-hopper")
aiter_variable_of_image = _rule("aiter-variable")


def all2all_obstacle(launch: Launch) -> str | None:
    issue = issues()["all2all-wrong-link"]
    return issue.need if issue.applies(launch) else None


def mega_moe_obstacle(launch: Launch) -> str | None:
    issue = issues()["mega-moe-elsewhere"]._replace(when=())
    return issue.need if issue.applies(launch) else None
