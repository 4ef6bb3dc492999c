"""The load test: runs `vllm bench serve` in a container of the serving image, and parses its result."""

import math
import re
import statistics
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from k3prov.common import paths
from k3prov.inventory.secrets import API_KEY, env_file, own_key
from k3prov.inventory.settings import Options
from k3prov.ops.capacity import chat
from k3prov.ops.capacity.curve import LoadResult
from k3prov.ops.smoke.deployment import Container, as_planned, reads_prompts
from k3prov.plan.cluster import Cluster
from k3prov.plan.ports import url
from k3prov.render.container import container_command

CONTAINER = paths.container("load")
FOLDER = "/run/k3prov-load"  # the same as in the Ansible module `load`
KEY_FILE = f"{FOLDER}/key.env"
DEFAULT_CONCURRENCY = (1, 4, 16, 64, 256)
_KILLED = 137


@dataclass(frozen=True)
class LoadStep:
    concurrency: int
    input_tokens: int
    output_tokens: int
    requests: int
    turns: int | None = None  # of each conversation, in the workload `chat`


def steps(cluster: Cluster, length: int, kv_tokens: int | None) -> list[LoadStep]:
    """By default, concurrency rises until the requests no longer fit the KV cache. More would only queue."""
    options, engines = cluster.inventory.options, cluster.planned()[1].engines
    prompt, output = request_sizes(options, length)
    caches = sum(engine.dp for engine in engines if engine.pool != "prefill")
    max_requests = caches * (kv_tokens // (prompt + output)) if kv_tokens else math.inf
    fitting = [level for level in DEFAULT_CONCURRENCY if level <= max_requests]
    levels = options.concurrency or DEFAULT_CONCURRENCY[: len(fitting) + 1]
    if options.workload == "chat":
        size = _conversation(options, length)
        return [LoadStep(level, size.opening, output, level * size.turns, size.turns) for level in levels]
    return [LoadStep(level, prompt, output, level * options.rounds) for level in levels]


def request_sizes(options: Options, length: int) -> tuple[int, int]:
    """The tokens of the longest prompt, and of its answer."""
    if options.workload == "chat":
        size = _conversation(options, length)
        return size.last_prompt, size.message
    return _single_request(options, length)


def _conversation(options: Options, length: int) -> chat.ConversationSize:
    return chat.conversation_size(options, length, _single_request(options, length)[0])


def _single_request(options: Options, length: int) -> tuple[int, int]:
    output = min(options.output_len, length // 2)
    prompt = round(options.input_len * length) if isinstance(options.input_len, float) else options.input_len
    # Random tokens that are decoded and tokenized again come to slightly more or fewer.
    return max(min(prompt, length - output - max(length // 50, 16)), 1), output


def load_host(cluster: Cluster) -> str:
    """The host that sends the load. It needs the image and tokenizer, and the endpoint may be on loopback."""
    plan = cluster.planned()[1]
    return plan.endpoint_host if plan.endpoint_host in cluster.engines else plan.engines[0].hosts[0]


def counter_urls(cluster: Cluster) -> dict[str, str]:
    """Where each host that reads prompts finds its own /metrics, which a firewall may close to the others."""
    servers = (server for server in as_planned(cluster).servers if reads_prompts(cluster, server.host))
    return {server.host: f"{url(server.listens_on, server.http_port or 0)}/metrics" for server in servers}


def dry_run_command(cluster: Cluster) -> list[str]:
    """Makes one conversation and sends nothing. Before the first launch there is no secrets file."""
    argv = [*command(cluster, LoadStep(1, 16, 1, 2, turns=2)), "--dry-run"]
    if paths.SECRETS in argv:
        index = argv.index(paths.SECRETS)
        del argv[index - 1 : index + 1]
    return argv


def command(cluster: Cluster, step: LoadStep) -> list[str]:
    """The container gets the weights and the secrets file, with OPENAI_API_KEY, but no GPU."""
    host, endpoint = load_host(cluster), urlsplit(cluster.planned()[1].endpoint)
    engine = cluster.services(host)["vllm"]
    # vLLM's client would send the load, and the key, through the site's proxy.
    no_proxy = dict.fromkeys(("no_proxy", "NO_PROXY"), "*")
    env = engine.env | no_proxy | (chat.ENV if step.turns else {})
    service = replace(engine, gpus=False, volumes=(FOLDER,), env=env)
    rank = next(rank for rank in as_planned(cluster).of("vllm") if rank.host == host)
    argv = [
        *("vllm", "bench", "serve", *_workload(step)),
        *("--base-url", f"{endpoint.scheme}://{endpoint.netloc}"),
        # The gateway's certificate need not name its address.
        *(["--insecure"] if endpoint.scheme == "https" else []),
        *("--model", cluster.planned()[1].served_model, *_tokenizer(rank)),
        *("--dataset-name", "random", "--ignore-eos"),
        *("--random-input-len", step.input_tokens, "--random-output-len", step.output_tokens),
        # A prompt that was sent before, by an earlier step or a test request, would hit the prefix cache.
        *("--seed", step.concurrency, "--ready-check-timeout-sec", 0),
        *("--percentile-metrics", "ttft,tpot,e2el", "--metric-percentiles", "50,99", "--disable-tqdm"),
        *("--save-result", "--save-detailed", "--result-dir", FOLDER, "--result-filename", "result.json"),
    ]
    runtime, run, *rest = container_command(cluster, host, service, CONTAINER, list(map(str, argv)))
    entry = cluster.inventory.hosts[host]
    key = ["--env-file", KEY_FILE] if entry.key_owners else []
    # The image may need the site's mounts to run at all.
    return [runtime, run, *entry.settings.container_args, *key, *rest]


def key_file(secrets: Mapping[str, str]) -> str:
    """The text of KEY_FILE. With named keys alone, no engine's secrets file has a key."""
    return env_file({API_KEY: key} if (key := own_key(secrets)) else {})


def _workload(step: LoadStep) -> list[object]:
    if step.turns:
        return chat.arguments(step.concurrency, step.turns, step.output_tokens)
    return ["--backend", "openai", "--max-concurrency", step.concurrency, "--num-prompts", step.requests]


def _tokenizer(rank: Container) -> list[str]:
    """The client takes no --revision, and offline it could not look one up."""
    model, revision = rank.model, rank.flag("--revision") or ""
    if not model.startswith("/") and re.fullmatch(r"[0-9a-f]{40}", revision):
        model = f"{paths.cached_model(model)}/snapshots/{revision}"
    mode = rank.flag("--tokenizer-mode")
    return [
        *("--tokenizer", rank.flag("--tokenizer") or model),
        *(["--tokenizer-mode", mode] if mode else []),
        *(["--trust-remote-code"] if rank.flag("--trust-remote-code") is not None else []),
    ]


def read_load(step: LoadStep, job: Mapping[str, Any], timeout: int) -> LoadResult:
    """`job` is the result of the Ansible module `load`."""
    result = job.get("result") or {}
    completed = int(_number(result, "completed") or 0)
    load = LoadResult(concurrency=step.concurrency, completed=completed, failed=step.requests - completed)
    load = replace(load, input_tokens=step.input_tokens, output_tokens=step.output_tokens, turns=step.turns)
    if not result:
        return replace(load, error=_why_no_result(job, timeout))
    error = None
    if load.failed:
        error = f"{load.failed} of {step.requests} requests failed: {_last_line(result.get('error'))}"
    elif (received := int(_number(result, "total_output_tokens") or 0)) < completed * step.output_tokens:
        # The client counts a stream that breaks off after its first chunk as a success.
        error = f"answers were cut short: {received:,} of {completed * step.output_tokens:,} tokens came"
    if not completed:
        return replace(load, error=error)  # the client writes zeros for what it could not measure
    by_turn = [milliseconds / 1000 for milliseconds in result.get("ttft_ms_by_turn") or ()]
    return replace(
        load,
        first_turn_ttft_p50_s=by_turn[0] if by_turn else None,
        later_turns_ttft_p50_s=statistics.median(by_turn[1:]) if by_turn[1:] else None,
        ttft_p50_s=_seconds(result, "p50_ttft_ms"),
        ttft_p99_s=_seconds(result, "p99_ttft_ms"),
        tpot_p50_s=_seconds(result, "p50_tpot_ms") if step.output_tokens > 1 else None,
        tpot_p99_s=_seconds(result, "p99_tpot_ms") if step.output_tokens > 1 else None,
        latency_p50_s=_seconds(result, "p50_e2el_ms"),
        latency_p99_s=_seconds(result, "p99_e2el_ms"),
        requests_per_s=_number(result, "request_throughput"),
        output_tokens_per_s=_number(result, "output_throughput"),
        error=error,
    )


def _why_no_result(job: Mapping[str, Any], timeout: int) -> str:
    if job.get("lost"):
        return str(job["lost"])
    if chat.lacks_generator(job):
        return chat.NO_GENERATOR
    if job.get("status") == _KILLED and job.get("seconds", 0) >= timeout - 1:
        return f"it did not finish within k3prov_load_timeout, {timeout} s"
    how = "was stopped" if job.get("status") is None else f"exited with status {job['status']}"
    return f"vllm bench serve {how}: {_last_line(job.get('output'))}"


def _last_line(text: object) -> str:
    lines = str(text or "").strip().splitlines()
    return lines[-1].strip()[:300] if lines else "it gave no reason"


def _number(result: Mapping[str, Any], name: str) -> float | None:
    value = result.get(name)
    return round(value, 6) if isinstance(value, int | float) and math.isfinite(value) else None


def _seconds(result: Mapping[str, Any], name: str) -> float | None:
    milliseconds = _number(result, name)
    return None if milliseconds is None else round(milliseconds / 1000, 6)
