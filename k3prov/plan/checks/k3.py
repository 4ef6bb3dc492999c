"""What is known to fail with Kimi K3."""

from k3prov.plan import configs
from k3prov.plan.checks.base import Findings, fail, warn
from k3prov.plan.checks.memory import states as states
from k3prov.plan.checks.settings import undo
from k3prov.plan.images import is_first_k3_build
from k3prov.plan.launch import Launch
from k3prov.plan.rules import k3 as rules
from k3prov.recipes import offers

TP_SIZES = (1, 2, 4, 8, 16, 32)


def tp_size(launch: Launch) -> Findings:
    if launch.parallel.tp not in TP_SIZES:
        need = f"a TP size of {', '.join(map(str, TP_SIZES))}"
        yield fail(
            "plan.tp_size", f"TP{launch.parallel.tp}", need, "Set k3prov_replicas, or change the hosts."
        )


def pipeline(launch: Launch) -> Findings:
    if launch.parallel.pp == 1:
        return
    if is_first_k3_build(launch.job.build):
        found = f"pipeline parallelism on {launch.job.image}, where it crashes while serving"
        yield fail("plan.pp_image", found, "a later build", "Set k3prov_recipe to kimi-k3-release.")
    if "dspark" in str(configs.read(launch, "--speculative-config")).lower():
        fix = "Turn off spec_decoding, or waive plan.dspark_pp on a build that has the fix (vllm#50514)."
        yield fail("plan.dspark_pp", "DSpark with pipeline parallelism", "only one of them (vllm#50098)", fix)
    if launch.connector == "OffloadingConnector":
        fix = "Unset k3prov_kv_offload, or waive plan.offload_pp on a build that has the fix (vllm#50653)."
        yield fail(
            "plan.offload_pp", "OffloadingConnector with pipeline parallelism", "only one of them", fix
        )


def fp8_cache(launch: Launch) -> Findings:
    if not launch.fp8_cache:
        return
    hardware, fix = launch.job.hardware, "Set k3prov_kv_cache_dtype to auto."
    if hardware.generation == "hopper":
        yield fail("plan.fp8_kv", "an FP8 KV cache on Hopper", "BF16 there (vllm#51313)", fix)
    elif hardware.gfx == "gfx950" and launch.parallel.tp == 8:
        yield fail("plan.fp8_kv", "an FP8 KV cache on gfx950 at TP8", "BF16 there (vllm#51232)", fix)
    elif hardware.generation == "blackwell":
        key = "--attention-config"
        if not configs.is_true(configs.read(launch, key).get(rules.QUERY_QUANTIZATION)):
            need = f'"{rules.QUERY_QUANTIZATION}":true in {key}'
            yield fail("plan.fp8_kv", "an FP8 KV cache with a BF16 prefill query", need, undo(launch, key))


def nvfp4(launch: Launch) -> Findings:
    job = launch.job
    off_blackwell = job.precision == "nvfp4" and job.hardware.generation != "blackwell"
    if off_blackwell and not offers.objection(job.recipe, job.variant, job.profile):
        found = f"NVFP4 weights on {job.hardware.name}"
        yield fail("plan.hardware", found, "Blackwell GPUs", "Set k3prov_variant to one with MXFP4 weights.")


def attention_backends(launch: Launch) -> Findings:
    hardware = launch.job.hardware
    if hardware.generation == "blackwell":
        return
    named = (
        rules.attention_backend(launch),
        configs.read(launch, "--attention-config").get("mla_prefill_backend"),
        configs.read(launch, "--speculative-config").get("attention_backend"),
    )
    fix = (
        "Name another backend in k3prov_extra_args, or remove the feature that sets it from k3prov_features."
    )
    for backend in ("TOKENSPEED_MLA", "FLASHINFER_MLA"):
        if backend in (str(name).upper() for name in named):
            # vLLM's source asks for SM100, but no failure of FLASHINFER_MLA on Hopper is on record.
            judge = warn if (backend, hardware.generation) == ("FLASHINFER_MLA", "hopper") else fail
            yield judge("plan.backend", f"{backend} on {hardware.name}", "Blackwell GPUs", fix)


def expert_backends(launch: Launch) -> Findings:
    mega_moe = launch.value("--moe-backend") == rules.MEGA_MOE and rules.mega_moe_obstacle(launch)
    for key, need in (("--moe-backend", mega_moe), ("--all2all-backend", rules.all2all_obstacle(launch))):
        if need:
            yield fail("plan.backend", f"{key} {launch.value(key)}", need, undo(launch, key))
    if launch.job.hardware.generation == "hopper" and configs.is_true(launch.env.get(rules.TAIL_FUSION)):
        found = f"{rules.TAIL_FUSION} on Hopper"
        yield warn("plan.backend", found, "Blackwell GPUs", undo(launch, rules.TAIL_FUSION))


def lmcache(launch: Launch) -> Findings:
    if launch.connector == "LMCacheMPConnector" and "--max-num-batched-tokens" not in launch.users:
        found = "LMCache, which may refuse the recipe's batch size for a model with recurrent layers"
        fix = "If the engine stops and names a --max-num-batched-tokens, put that in k3prov_extra_args."
        yield warn("plan.offload", found, "one cache block a step", fix)
