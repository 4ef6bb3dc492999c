"""What the front adds to the first token, and whether it carries 2,000 streams, beside a direct connection.

The real programs run on loopback as a plan configures them. The engines only stream at a steady pace, and
share the machine's cores with the front and the clients.
"""

import asyncio
import json
import multiprocessing
import random
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from benchmarks.timing import holds
from tests.lab.front import free_ports, running_front

ENGINES = ("127.0.0.11", "127.0.0.12")
AT_ONCE, TURNS, MANY = 64, 12, 2000
PREFILL_S, TOKEN_S, TOKENS = 0.05, 0.04, 25
PROMPT_BYTES = 64_000
KEY = "benchmark"
# The last is for comparison: vllm-router in the path, as it is with k3prov_router_args.
FRONTS: dict[str, dict[str, Any]] = {
    "HAProxy": {},
    "nginx and HAProxy": {"api_keys": {"team": {"key": KEY, "max_concurrent": 4000}}},
    "HAProxy and vllm-router": {"router_args": ["--policy", "round_robin"]},
}
Address = tuple[str, int]


async def _answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError, asyncio.IncompleteReadError):
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        body = await reader.readexactly(int(head.partition(b"content-length:")[2].partition(b"\r")[0] or 0))
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n")
        writer.write(b"transfer-encoding: chunked\r\n\r\n")
        await asyncio.sleep(PREFILL_S if body else 0)
        for text in [b"data: {}\n\n"] * TOKENS + [b"data: [DONE]\n\n"] if body else ():
            writer.write(b"%x\r\n%s\r\n" % (len(text), text))
            await asyncio.sleep(1 if b'"slow"' in body[:40] else TOKEN_S)
        writer.write(b"0\r\n\r\n")
    writer.close()


def _serve(port: int) -> None:
    async def serve() -> None:
        await (await asyncio.start_server(_answer, ENGINES, port, backlog=4096)).serve_forever()

    asyncio.run(serve())


@contextmanager
def _engines() -> Iterator[int]:
    (port,) = free_ports(1)
    process = multiprocessing.Process(target=_serve, args=(port,))
    process.start()
    time.sleep(1)
    try:
        yield port
    finally:
        process.terminate()


def _request(conversation: int, turn: int, model: str) -> bytes:
    line = 'def f(x):\n    return "a line of code, as agents send them"\n'
    messages = [{"role": "system", "content": line * (PROMPT_BYTES // len(line))}]
    messages.append({"role": "user", "content": f"Task {conversation}"})
    messages += [{"role": "assistant", "content": "Done"}, {"role": "user", "content": "Go on"}] * turn
    body = json.dumps({"model": model, "stream": True, "messages": messages}).encode()
    head = f"POST /v1/chat/completions HTTP/1.1\r\nhost: k3\r\nauthorization: Bearer {KEY}\r\n"
    head += f"content-type: application/json\r\nconnection: close\r\ncontent-length: {len(body)}\r\n\r\n"
    return head.encode() + body


async def _stream(address: Address, request: bytes) -> tuple[float, float]:
    """When it began, and when its first token came. Raises for a stream that is not whole."""
    began = time.perf_counter()
    reader, writer = await asyncio.open_connection(*address)
    writer.write(request)
    await reader.readuntil(b"data: ")
    first = time.perf_counter()
    rest = await reader.read()
    writer.close()
    if rest.count(b"data: ") != TOKENS:
        raise EOFError(rest[-200:])
    return began, first


async def first_token_ms(address: Address) -> float:
    """The median. Each client begins at a time of its own, and then sends turn after turn."""

    async def client(number: int) -> list[tuple[float, float]]:
        await asyncio.sleep(random.Random(number).random() * TOKENS * TOKEN_S)
        return [await _stream(address, _request(number, turn, "m")) for turn in range(TURNS)]

    clients = await asyncio.gather(*map(client, range(AT_ONCE)))
    return 1000 * statistics.median(first - began for turns in clients for began, first in turns)


async def whole_streams(address: Address) -> int:
    """Those that came whole, and began before any had ended. Each lasts 25 s."""
    streams = (_stream(address, _request(number, 1, "slow")) for number in range(MANY))
    whole = [r for r in await asyncio.gather(*streams, return_exceptions=True) if isinstance(r, tuple)]
    earliest = min((first for _, first in whole), default=0)
    return sum(first < earliest + TOKENS for _, first in whole)


def main() -> int:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    met = []
    with _engines() as port, tempfile.TemporaryDirectory() as folder:
        direct = asyncio.run(first_token_ms((ENGINES[0], port)))
        print(f"direct: a median first token of {direct:.1f} ms, at {AT_ONCE} at once", flush=True)
        for name, settings in FRONTS.items():
            with running_front(Path(folder), {"vllm": ENGINES}, port, **settings) as front:
                address = ("127.0.0.1", front.port)
                added = asyncio.run(first_token_ms(address)) - direct
                if "router_args" in settings:
                    print(f"{name}: adds {added:.2f} ms")
                    continue
                met.append(holds(f"{name}: added to the first token", added, 5, "ms"))
                whole = asyncio.run(whole_streams(address))
                met.append(holds(f"{name}: whole streams at once", whole, MANY, "", at_least=True))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
