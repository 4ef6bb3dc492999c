"""The title and the format of each figure, for both the terminal and the HTML page."""

from collections.abc import Callable
from typing import Any


def seconds(value: float) -> str:
    return f"{value * 1000:.0f} ms" if value < 0.9995 else f"{value:,.{2 if value < 100 else 0}f} s"


def rate(value: float) -> str:
    return f"{value:,.{2 if value < 10 else 1 if value < 1000 else 0}f}"


def integer(value: float) -> str:
    return f"{value:,.0f}"


def length(tokens: int) -> str:
    """As --max-model-len takes it."""
    for size, unit in ((2**20, "M"), (2**10, "K")):
        if tokens % size == 0:
            return f"{tokens // size}{unit}"
    return integer(tokens)


def _percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


Columns = dict[str, tuple[str, Callable[[Any], str]]]

GROUP: Columns = {
    "ttft_s": ("First token", seconds),
    "tokens_per_s": ("Tokens/s", rate),
    "prompt_tokens": ("Prompt tokens", integer),
    "vram_mib": ("VRAM MiB", integer),
    "kv_cache_usage": ("KV cache", _percent),
    "parser_retries": ("Retries", integer),
}
LOAD: Columns = {
    "concurrency": ("Concurrency", integer),
    "input_tokens": ("Tokens in", integer),
    "output_tokens": ("Out", integer),
    "output_tokens_per_s": ("Tokens/s", rate),
    "ttft_p50_s": ("First token", seconds),
    "ttft_p99_s": ("p99", seconds),
    "tpot_p50_s": ("Per token", seconds),
    "tpot_p99_s": ("p99", seconds),
    "latency_p50_s": ("Latency", seconds),
    "latency_p99_s": ("p99", seconds),
    "completed": ("Done", integer),
    "failed": ("Failed", integer),
}
CHAT_LOAD: Columns = {
    "concurrency": LOAD["concurrency"],
    "cache_hit_rate": ("Hit rate", _percent),
    **{key: LOAD[key] for key in ("ttft_p50_s", "ttft_p99_s")},
    "first_turn_ttft_p50_s": ("Turn 1", seconds),
    "later_turns_ttft_p50_s": ("Later", seconds),
    **{key: LOAD[key] for key in ("tpot_p50_s", "tpot_p99_s", "output_tokens_per_s", "completed", "failed")},
}
PROVENANCE = {
    "model": "Model",
    "weights_revision": "Weights revision",
    "image": "Image",
    "image_digest": "Image digest",
    "vllm_version": "vLLM",
    "gpu_model": "GPU",
    "driver": "Driver",
    "cuda": "CUDA",
    "rocm": "ROCm",
    "interconnect": "Interconnect",
    "strategy": "Strategy",
    "model_runner_v2": "Model Runner v2",
    "rust_frontend": "Rust frontend",
}
POINT_TITLES = (
    "Length",
    "Start-up",
    "KV tokens",
    "Plan",
    "Plan error",
    "Weights GiB",
    "Plan",
    "Fit",
    "Peak tokens/s",
)


def format_value(value: Any, formatter: Callable[[Any], str] = str) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return "-" if value is None else formatter(value)


def titles(columns: Columns) -> list[str]:
    return [title for title, _ in columns.values()]


def cells(columns: Columns, row: dict[str, Any]) -> list[str]:
    return [format_value(row[key], formatter) for key, (_, formatter) in columns.items()]


def load_columns(document: dict[str, Any]) -> Columns:
    return CHAT_LOAD if document["workload"] == "chat" else LOAD


def conversation(load: dict[str, Any]) -> str | None:
    """The sizes that the table of the workload `chat` leaves out."""
    if not load["turns"]:
        return None
    return (
        f"Each conversation has {load['turns']} turns: {load['input_tokens']:,} tokens first, "
        f"then {load['output_tokens']:,} in each answer and each later message."
    )


def point_cells(point: dict[str, Any]) -> list[str]:
    """A length's measurements, each with the plan's estimate beside it."""
    plan, measured = point["estimate"], point["kv_tokens"]
    speeds = [load["output_tokens_per_s"] for load in point["loads"]]
    return [
        length(point["max_model_len"]),
        format_value(point["startup_s"], lambda value: f"{value:,.0f} s")
        if point["started"]
        else "did not start",
        format_value(measured, integer),
        format_value(plan["kv_tokens"], integer),
        f"{plan['kv_tokens'] / measured - 1:+.1%}" if measured and plan["kv_tokens"] is not None else "-",
        format_value(point["weights_gib_per_gpu"], rate),
        format_value(plan["weights_gib_per_gpu"], rate),
        plan["verdict"],
        format_value(max(filter(None, speeds), default=None), rate),
    ]
