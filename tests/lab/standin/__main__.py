"""Start up in vLLM's order: meet the peers, load, serve."""

import os
import signal
import sys
import time

from .bench import bench
from .layout import locate
from .log import log
from .nixl import SideChannel
from .options import Options, parse
from .peers import Follower, Head
from .scheduler import kv_tokens
from .server import Server

FAULTS = ("exit", "hang", "error", "empty", "noise", "garble")
SHARDS = 4
OUT_OF_MEMORY = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.31 GiB. "
    "GPU 0 has a total capacity of 139.80 GiB of which 512.00 MiB is free."
)


def main() -> None:
    """Run until SIGTERM. A failure ends in a traceback and status 1, as vLLM's do."""
    if sys.argv[1:3] == ["bench", "serve"]:
        bench(sys.argv[3:])
        return
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    options = parse(sys.argv[1:])
    place, address = locate(options)
    fault = _fault(options, place.host_rank)
    server = None if place.headless else Server(options, place)
    log(f"Initializing a V1 LLM engine (stand-in) with config: model={options.model!r}")
    engine = Follower(place, address) if place.first else Head(place, address)
    _load(options, fault)
    try:
        engine.loaded(fault)
    except OSError:
        # Exiting would hide from a test which rank was the one to fail.
        _idle()
    log("init engine (profile, create kv cache, warmup model) took 0.01 seconds")
    if server is None:
        _idle()
    else:
        nixl = "NixlConnector" in options.text("--kv-transfer-config", "")
        server.serve(engine, SideChannel(options.number("--data-parallel-start-rank", 0)) if nixl else None)


def _fault(options: Options, host_rank: int) -> str | None:
    fault = options.text("--standin-fail", "") or os.environ.get("STANDIN_FAIL") or None
    if fault and fault not in FAULTS:
        raise ValueError(f"STANDIN_FAIL is {fault!r}: choose from {', '.join(FAULTS)}")
    rank = os.environ.get("STANDIN_FAIL_RANK") or "all"
    return fault if rank == "all" or int(rank) == host_rank else None


def _load(options: Options, fault: str | None) -> None:
    seconds = float(os.environ.get("STANDIN_LOAD_S") or 0)
    log(f"Starting to load model {options.model}...")
    for shard in range(1, SHARDS + 1):
        time.sleep(seconds / SHARDS)
        progress = f"{100 * shard // SHARDS:3}% Completed | {shard}/{SHARDS}"
        print(f"Loading safetensors checkpoint shards: {progress}", flush=True)
        if shard == SHARDS // 2 and fault == "exit":
            log("EngineCore failed to start.", "ERROR")
            raise RuntimeError("Engine core initialization failed: STANDIN_FAIL=exit")
        if shard == SHARDS // 2 and options.has("--standin-exit"):
            _fail(OUT_OF_MEMORY)
        if shard == SHARDS // 2 and fault == "hang":
            _idle()
    log(f"Loading weights took {seconds:.2f} seconds")
    length = options.max_model_len
    if length and os.environ.get("STANDIN_KV_TOKENS") and length > kv_tokens():
        _fail(
            f"ValueError: To serve at least one request with the model's max seq len ({length}), "
            f"({length / 2**15:.2f} GiB KV cache is needed, which is larger than the available KV cache "
            f"memory ({kv_tokens() / 2**15:.2f} GiB). Based on the available memory, the estimated maximum "
            f"model length is {kv_tokens()}."
        )
    log(f"GPU KV cache size: {kv_tokens():,} tokens")
    if length:
        log(f"Maximum concurrency for {length:,} tokens per request: {kv_tokens() / length:.2f}x")


def _fail(error: str) -> None:
    log("EngineCore failed to start.", "ERROR")
    log(error, "ERROR")
    raise RuntimeError("Engine core initialization failed. See root cause above. Failed core proc(s): {}")


def _idle() -> None:
    while True:
        time.sleep(1)


if __name__ == "__main__":
    main()
