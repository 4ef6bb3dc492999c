"""Real launches of K3 beyond field/fit.tsv, each as its source ran it, with the KV tokens that it logged."""

import json

from tests.plan.clusters import plan


def dspark(tokens, model="Inferact/Kimi-K3-DSpark"):
    config = {"method": "dspark", "model": model, "num_speculative_tokens": tokens}
    return f"--speculative-config {json.dumps(config, separators=(',', ':'))}"


def launch(hardware, hosts, strategy, tag, utilization, context, batch, sequences, more="", **settings):
    limits = (
        f"--gpu-memory-utilization {utilization} --max-num-batched-tokens {batch} --max-num-seqs {sequences}"
    )
    image = f"vllm/vllm-openai{'-rocm' * hardware.startswith('mi')}:{tag}"
    arguments = tuple(f"{limits} {more}".split())
    return plan(
        hardware,
        hosts,
        strategy=strategy,
        image=image,
        max_model_len=context,
        extra_args=arguments,
        **settings,
    )


FULL, CACHING, FP8 = 2**20, "--enable-prefix-caching", "--kv-cache-dtype fp8"
NO_CACHING = "--no-enable-prefix-caching"
_H200, _MI355X = ("h200", 2), ("mi355x", 1, "tp")
_B300 = ("b300", 1, "tp", "v0.32.0", 0.95, FULL, 8192, 128)
_AMP = (*_MI355X, "v0.29.0", 0.95, 32768, 4096, 128)
_DCP8 = "--decode-context-parallel-size 8"
_REPLAY = f"{_DCP8} --use-replayssm"

LOGGED = {
    # mnmehta/kimi-k3@0c170c5: the logs under bench-results/, and configs/layers/strategy-pp2.yaml
    "H200 TP16": ((*_H200, "tp", "kimi-k3", 0.97, 8192, 4096, 128, NO_CACHING), 55_377),
    "H200 TEP16": ((*_H200, "tep", "kimi-k3", 0.97, 8192, 4096, 128, NO_CACHING), 52_428),
    "H200 TEP16, 5 sequences": ((*_H200, "tep", "kimi-k3", 0.97, 8192, 4096, 5, NO_CACHING), 55_050),
    "H200 PP2": ((*_H200, "tp_pp", "kimi-k3", 0.9, 8192, 4096, 256), 1_450_000),
    "H200 PP2, 256K": (
        (*_H200, "tp_pp", "kimi-k3", 0.9, 2**18, 8192, 32, f"{CACHING} --moe-backend humming"),
        1_792_823,
    ),
    # mit-orcd/orcd-benchmarks@0d8a761: b200-kimi/results/kimi-k3-base-b200.md
    "B200 PP2": (
        ("b200", 2, "tp_pp", "kimi-k3", 0.9, 16384, 8192, 64, NO_CACHING),
        6_435_401,
    ),
    # kacper-daftcode/vLLM-Moet: docs/k3-b300-dspark-kv.md
    "B300 DCP8": ((*_B300, _DCP8), 29_400_000),
    "B300 DCP8, DSpark 4": ((*_B300, f"{_DCP8} {dspark(4)}"), 19_256_559),
    "B300 DCP8, DSpark 4, replay": ((*_B300, f"{_REPLAY} {dspark(4)}"), 21_614_964),
    "B300 DCP8, DSpark 4, replay, BF16 state": (
        (*_B300, f"{_REPLAY} {dspark(4)} --mamba-ssm-cache-dtype bfloat16"),
        22_563_518,
    ),
    "B300 DCP8, DSpark 7, replay": ((*_B300, f"{_REPLAY} {dspark(7)}"), 19_885_043),
    "B300 DCP8, RedHat 4, replay": (
        (*_B300, f"{_REPLAY} {dspark(4, 'RedHatAI/Kimi-K3-speculator.dspark')}"),
        24_482_869,
    ),
    "B300 DCP8, RedHat 8, replay": (
        (*_B300, f"{_REPLAY} {dspark(8, 'RedHatAI/Kimi-K3-speculator.dspark')}"),
        22_102_814,
    ),
    # amp-pbc/kimi-k3-mi355x@29025bb: docs/benchmarks/dcp-2026-09-16.md
    "MI355X 0.29": (_AMP, 2_162_688),
    "MI355X 0.29 DCP8": ((*_AMP, _DCP8), 8_617_984),
    # SemiAnalysisAI/InferenceX: commits 8ea2c08b5, 35996e227, 3fbb546e2,
    # 2a3c0d134, 1dc5fb6f6, c033e6175, 0e06b8436
    "MI355X 0.88": ((*_MI355X, "kimi-k3", 0.88, FULL, 4096, 128, CACHING), 1_957_290),
    "MI355X 0.88, FP8": ((*_MI355X, "kimi-k3", 0.88, FULL, 4096, 128, f"{CACHING} {FP8}"), 3_859_490),
    "MI355X 0.90, FP8": ((*_MI355X, "kimi-k3", 0.9, FULL, 4096, 128, f"{CACHING} {FP8}"), 4_302_357),
    "MI355X 0.88, DSpark 7": (
        (*_MI355X, "kimi-k3", 0.88, FULL, 4096, 128, f"{dspark(7)} {NO_CACHING}"),
        1_525_407,
    ),
    "MI355X 0.95, DSpark 7": (
        (*_MI355X, "kimi-k3", 0.95, FULL, 4096, 16, f"{dspark(7)} {NO_CACHING}"),
        2_156_093,
    ),
    "MI355X 0.95, DSpark 7, FP8": (
        (*_MI355X, "kimi-k3", 0.95, FULL, 4096, 16, f"{dspark(7)} {FP8} {NO_CACHING}"),
        4_240_725,
    ),
    "MI355X nightly, DSpark 2, FP8": (
        (*_MI355X, "nightly-cb81048", 0.9, FULL, 16384, 20, f"{dspark(2)} {FP8} {CACHING}"),
        2_620_369,
    ),
}
