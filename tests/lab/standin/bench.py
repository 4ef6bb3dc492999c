"""`vllm bench serve`: it really sends the requests, and saves the figures under vLLM's names."""

import http.client
import json
import os
import re
import ssl
import statistics
import sys
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .options import Options, parse


def bench(argv: Sequence[str]) -> None:
    """Run the load that the flags after `bench serve` describe."""
    options = parse(["serve", "bench", *argv])
    chat = options.has("--multi-turn")
    if chat and (os.getenv("STANDIN_NO_RUST_BENCH") or not os.getenv("VLLM_USE_RUST_BENCH")):
        sys.exit("vllm: error: unrecognized arguments: --multi-turn")
    if options.has("--dry-run"):
        return
    began = time.monotonic()
    with ThreadPoolExecutor(
        options.number("--multi-turn-concurrency" if chat else "--max-concurrency", 1)
    ) as pool:
        runs = list(pool.map(_converse if chat else _prompt, [options] * options.number("--num-prompts", 1)))
    replies = [reply for run in runs for reply in run]
    seconds, good = time.monotonic() - began, [reply for reply in replies if not reply["error"]]
    tokens = sum(reply["tokens"] for reply in good)
    result: dict[str, Any] = {
        "completed": len(good),
        "total_output_tokens": tokens,
        "request_throughput": len(good) / seconds,
        "output_throughput": tokens / seconds,
    }
    result |= _turns(runs) if chat else {"errors": [reply["error"] for reply in replies]}
    for name in ("ttft", "tpot", "e2el"):
        times = sorted(reply[name] for reply in good) or [0]
        result |= {f"p{rank}_{name}_ms": 1000 * times[len(times) * rank // 100] for rank in (50, 99)}
    Path(options.text("--result-dir", "."), options.text("--result-filename", "")).write_text(
        json.dumps(result)
    )


def _turns(runs: list[list[dict[str, Any]]]) -> dict[str, Any]:
    turns = zip(*([reply["ttft"] for reply in run if not reply["error"]] for run in runs), strict=False)
    return {
        "failed_requests": [run[-1] for run in runs if run[-1]["error"]],
        "per_turn_metrics": [
            {"completed": len(t), "p50_ttft_ms": 1000 * statistics.median(t)} for t in turns
        ],
    }


def _prompt(options: Options) -> list[dict[str, Any]]:
    prompt = " ".join(["word"] * options.number("--random-input-len", 1024))
    return [_request(options, "/v1/completions", {"prompt": prompt}, {})]


def _converse(options: Options) -> list[dict[str, Any]]:
    name, words = uuid.uuid4().hex, options.number("--random-input-len", 1024)
    messages, replies = [], []
    for _ in range(options.number("--multi-turn-num-turns", 3)):
        messages.append({"role": "user", "content": " ".join([name] * words)})
        replies.append(
            _request(options, "/v1/chat/completions", {"messages": messages}, {"X-Session-ID": name})
        )
        if replies[-1]["error"]:
            break
        messages.append({"role": "assistant", "content": " ".join(["word"] * replies[-1]["tokens"])})
        words = options.number("--per-turn-input-len", words)
    return replies


def _request(options: Options, path: str, prompt: dict[str, Any], session: dict[str, str]) -> dict[str, Any]:
    base = urlsplit(options.text("--base-url", ""))
    connection = http.client.HTTPConnection(base.netloc)
    if base.scheme == "https":
        context = ssl._create_unverified_context() if options.has("--insecure") else None
        connection = http.client.HTTPSConnection(base.netloc, context=context)
    body = {
        "model": options.text("--model", ""),
        **prompt,
        "max_tokens": options.number("--random-output-len", 128),
        "ignore_eos": options.has("--ignore-eos"),
        "stream": True,
    }
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {os.getenv('OPENAI_API_KEY')}"}
    began = time.monotonic()
    try:
        connection.request("POST", path, json.dumps(body), headers | session)
        response = connection.getresponse()
        times = [
            time.monotonic() - began for line in response if re.search(rb'"text"|"content": ?"[^"]', line)
        ]
    except (OSError, http.client.HTTPException) as error:
        return {"error": repr(error)}
    finally:
        connection.close()
    if response.status != 200 or not times:
        return {"error": response.reason}
    tpot = (times[-1] - times[0]) / max(len(times) - 1, 1)
    return {"error": "", "tokens": len(times), "ttft": times[0], "tpot": tpot, "e2el": times[-1]}
