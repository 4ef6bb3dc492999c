"""`vllm bench serve`: it really sends the requests, and saves the figures under vLLM's names."""

import http.client
import json
import os
import ssl
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .options import Options, parse


def bench(argv: Sequence[str]) -> None:
    """Run the load that the flags after `bench serve` describe."""
    options = parse(["serve", "bench", *argv])
    began = time.monotonic()
    with ThreadPoolExecutor(options.number("--max-concurrency", 1)) as pool:
        replies = list(pool.map(_request, [options] * options.number("--num-prompts", 1)))
    seconds, good = time.monotonic() - began, [reply for reply in replies if not reply["error"]]
    tokens = sum(reply["tokens"] for reply in good)
    result = {
        "completed": len(good),
        "total_output_tokens": tokens,
        "request_throughput": len(good) / seconds,
        "output_throughput": tokens / seconds,
        "errors": [reply["error"] for reply in replies],
    }
    for name in ("ttft", "tpot", "e2el"):
        times = sorted(reply[name] for reply in good) or [0]
        result |= {f"p{rank}_{name}_ms": 1000 * times[len(times) * rank // 100] for rank in (50, 99)}
    Path(options.text("--result-dir", "."), options.text("--result-filename", "")).write_text(
        json.dumps(result)
    )


def _request(options: Options) -> dict[str, Any]:
    base = urlsplit(options.text("--base-url", ""))
    connection = http.client.HTTPConnection(base.netloc)
    if base.scheme == "https":
        context = ssl._create_unverified_context() if options.has("--insecure") else None
        connection = http.client.HTTPSConnection(base.netloc, context=context)
    body = {
        "model": options.text("--model", ""),
        "prompt": " ".join(["word"] * options.number("--random-input-len", 1024)),
        "max_tokens": options.number("--random-output-len", 128),
        "ignore_eos": options.has("--ignore-eos"),
        "stream": True,
    }
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {os.getenv('OPENAI_API_KEY')}"}
    began = time.monotonic()
    try:
        connection.request("POST", "/v1/completions", json.dumps(body), headers)
        response = connection.getresponse()
        times = [time.monotonic() - began for line in response if b'"text"' in line]
    except (OSError, http.client.HTTPException) as error:
        return {"error": repr(error)}
    finally:
        connection.close()
    if response.status != 200 or not times:
        return {"error": response.reason}
    tpot = (times[-1] - times[0]) / max(len(times) - 1, 1)
    return {"error": "", "tokens": len(times), "ttft": times[0], "tpot": tpot, "e2el": times[-1]}
