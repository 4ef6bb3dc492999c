"""The stand-in engine, run as real processes on loopback."""

import http.client
import json
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from tests.lab.shell import wait_until
from tests.lab.standin.layout import locate
from tests.lab.standin.options import parse

ROOT = Path(__file__).resolve().parent.parent
ANSWER = "The capital of France is Paris."
CHAT = {"messages": [{"role": "user", "content": "What is the capital of France?"}]}
NIXL = '--kv-transfer-config {"kv_connector":"NixlConnector"}'


@dataclass
class Rank:
    """One stand-in process."""

    process: subprocess.Popen[bytes]
    port: int
    log: Path

    def prints(self, text: str) -> bool:
        return wait_until(lambda: text in self.log.read_text(), 20)

    def ready(self) -> "Rank":
        assert self.prints("startup complete"), self.log.read_text()
        return self

    def dies_with(self, text: str) -> bool:
        return self.process.wait(20) == 1 and text in self.log.read_text()

    def listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def ask(self, path: str, body: object = None, key: str = "", timeout: float = 20) -> tuple[int, str]:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=timeout)
        try:
            method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
            connection.request(method, path, data, {"Authorization": f"Bearer {key}"} if key else {})
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def json(self, path: str, body: object = None) -> Any:
        status, text = self.ask(path, body)
        assert status == 200, text
        return json.loads(text)

    def answer(self) -> str:
        return str(self.json("/v1/chat/completions", CHAT)["choices"][0]["message"]["content"])


Start = Callable[..., Rank]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def nodes(count: int) -> str:
    return f"-tp {count} --nnodes {count} --master-addr 127.0.0.1 --master-port {free_port()}"


def data_parallel(size: int, local: int = 1) -> str:
    return f"-dp {size} -dpl {local} --data-parallel-address 127.0.0.1 --data-parallel-rpc-port {free_port()}"


@pytest.fixture
def start(tmp_path: Path) -> Iterator[Start]:
    ranks: list[Rank] = []

    def start_rank(flags: str = "", **env: str) -> Rank:
        port, log = free_port(), tmp_path / f"{len(ranks)}.log"
        argv = ["serve", "org/model", "--host", "127.0.0.1", "--port", str(port), *flags.split()]
        with log.open("w") as output:
            process = subprocess.Popen(
                [sys.executable, "-S", "-m", "standin", *argv],
                cwd=ROOT / "tests" / "lab",
                env=env,
                stdout=output,
                stderr=output,
            )
        ranks.append(Rank(process, port, log))
        return ranks[-1]

    yield start_rank
    for rank in ranks:
        rank.process.kill()
        rank.process.wait()


def test_flags_are_read_in_any_spelling() -> None:
    options = parse(["serve", "m", "-tp", "2", "-cc.mode=0", "--tensor_parallel_size=4", "--seed", "-1"])
    assert options.number("--tensor-parallel-size", 1) == 4
    assert options.number("--seed", 0) == -1


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--nnodes 2 -tp 3", "does not divide"),
        ("--nnodes 2 -tp 2 --node-rank 2 --headless", "do not fit"),
        ("-dp 4 -dpl 2 -dpr 3 --headless", "do not fit"),
        ("-dp 4 -dpl 2 -dpr 2 --headless --data-parallel-hybrid-lb", "cannot be used with --headless"),
        ("-dp 2 -dpl 1 --headless", "head cannot be"),
    ],
)
def test_an_impossible_place_is_refused(flags: str, reason: str) -> None:
    with pytest.raises(ValueError, match=reason):
        locate(parse(["serve", "m", *flags.split()]))


def test_default_meeting_ports_are_vllms() -> None:
    assert locate(parse(["serve", "m", "-tp", "2", "--nnodes", "2"]))[1] == ("127.0.0.1", 29501)
    assert locate(parse(["serve", "m", "-dp", "2", "-dpl", "1"]))[1] == ("127.0.0.1", 29550)


def test_one_host_serves_reports_and_stops(start: Start) -> None:
    rank = start("--served-model-name small --unknown-flag 3", MARK="a $b %c").ready()
    assert rank.ask("/health")[0] == 200
    assert [model["id"] for model in rank.json("/v1/models")["data"]] == ["small"]
    assert rank.answer() == ANSWER
    short = rank.json("/v1/completions", {"model": "small", "prompt": "Hi", "max_tokens": 2})["choices"][0]
    assert (short["text"], short["finish_reason"]) == ("The capital", "length")
    assert rank.ask("/v1/completions", {"model": "org/model", "prompt": "Hi"})[0] == 404
    assert rank.ask("/v1/chat/completions", {})[0] == 400
    assert 'vllm:generation_tokens_total{engine="0",model_name="small"} 9.0' in rank.ask("/metrics")[1]
    report = rank.json("/standin")
    assert report["argv"][:3] == ["vllm", "serve", "org/model"]
    assert (report["env"]["MARK"], report["requests"]) == ("a $b %c", 2)
    rank.process.terminate()
    assert rank.process.wait(20) == 0


def test_streams_carry_the_same_answer(start: Start) -> None:
    rank = start().ready()

    def choices(path: str, body: dict[str, Any]) -> list[dict[str, Any]]:
        *events, last = rank.ask(path, {**body, "stream": True})[1].strip().split("\n\n")
        assert last == "data: [DONE]"
        return [json.loads(event.removeprefix("data: "))["choices"][0] for event in events]

    assert "".join(choice["delta"]["content"] for choice in choices("/v1/chat/completions", CHAT)) == ANSWER
    assert "".join(choice["text"] for choice in choices("/v1/completions", {"prompt": "Hi"})) == ANSWER


def test_the_key_guards_only_v1(start: Start) -> None:
    rank = start(VLLM_API_KEY="right").ready()
    statuses = [rank.ask("/v1/chat/completions", CHAT, key)[0] for key in ("", "wrong", "right")]
    assert statuses == [401, 401, 200]
    assert rank.ask("/health")[0] == 200


def test_the_head_serves_only_once_every_node_has_joined(start: Start) -> None:
    engine = nodes(3)
    follower = start(f"{engine} --node-rank 1 --headless")
    head = start(engine)
    assert head.prints("Waiting for ranks [2]")
    assert not head.listens()
    start(f"{engine} --node-rank 2 --headless")
    assert head.ready().answer() == ANSWER
    assert not follower.listens()


def test_hybrid_hosts_each_serve(start: Start) -> None:
    engine = data_parallel(4, local=2) + " --data-parallel-hybrid-lb"
    ranks = [start(engine), start(f"{engine} --data-parallel-start-rank 2")]
    assert [rank.ready().answer() for rank in ranks] == [ANSWER, ANSWER]


@pytest.mark.parametrize(
    ("head", "follower", "reason"),
    [
        ("", "-dpr 1", "Remote engine 1 must use --headless"),
        ("-dpr 0", "-dpr 1 --headless", "Remote engine 1 must not use --headless"),
        ("", "-dpr 1 --headless -dp 3", "has --data-parallel-size 3, but the head has 2"),
    ],
)
def test_a_mismatch_ends_both_hosts(start: Start, head: str, follower: str, reason: str) -> None:
    engine = data_parallel(2)
    ranks = [start(f"{engine} {head}"), start(f"{engine} {follower}")]
    assert all(rank.dies_with(reason) for rank in ranks)


def test_a_repeated_rank_is_refused(start: Start) -> None:
    engine = nodes(3)
    head = start(engine)
    for _ in range(2):
        start(f"{engine} --node-rank 1 --headless")
    assert head.dies_with("Rank 1 joined twice")


def test_health_hides_a_frozen_or_dead_follower(start: Start) -> None:
    engine = data_parallel(2)
    head, follower = start(engine), start(f"{engine} -dpr 1 --headless")
    assert head.ready().answer() == ANSWER
    follower.process.send_signal(signal.SIGSTOP)
    assert head.ask("/health")[0] == 200
    with pytest.raises(TimeoutError):
        head.ask("/v1/chat/completions", CHAT, timeout=0.3)
    follower.process.kill()
    assert head.ask("/v1/chat/completions", CHAT)[0] == 500
    assert head.ask("/health")[0] == 200


def test_exit_ends_only_the_chosen_rank(start: Start) -> None:
    engine, env = nodes(2), {"STANDIN_FAIL": "exit", "STANDIN_FAIL_RANK": "1"}
    head, follower = start(engine, **env), start(f"{engine} --node-rank 1 --headless", **env)
    assert follower.dies_with("Traceback")
    assert head.prints("Loading weights took")
    assert not wait_until(lambda: head.listens() or head.process.poll() is not None, 0.3)


@pytest.mark.parametrize("env", [{"STANDIN_FAIL": "hang"}, {"STANDIN_LOAD_S": "600"}])
def test_a_load_can_hang_or_be_slow(start: Start, env: dict[str, str]) -> None:
    rank = start(**env)
    assert rank.prints("Starting to load model")
    assert not wait_until(rank.listens, 0.3)
    rank.process.terminate()
    assert rank.process.wait(20) == 0


def test_error_on_a_follower_shows_at_the_head(start: Start) -> None:
    engine = nodes(2)
    start(f"{engine} --node-rank 1 --headless", STANDIN_FAIL="error")
    head = start(engine).ready()
    assert (head.ask("/health")[0], head.ask("/v1/chat/completions", CHAT)[0]) == (200, 500)


def test_empty_answers_with_no_text(start: Start) -> None:
    assert start(STANDIN_FAIL="empty").ready().answer() == ""


def test_decode_needs_the_prefill_instance_that_made_the_offer(start: Start) -> None:
    prefill, decode = (start(NIXL, VLLM_NIXL_SIDE_CHANNEL_PORT=str(free_port())).ready() for _ in range(2))
    first = prefill.json("/v1/chat/completions", {**CHAT, "kv_transfer_params": {"do_remote_decode": True}})
    second = {**CHAT, "kv_transfer_params": first["kv_transfer_params"]}
    assert decode.ask("/v1/chat/completions", second)[0] == 200
    assert (prefill.json("/standin")["prefills"], decode.json("/standin")["decodes"]) == (1, 1)
    prefill.process.kill()
    prefill.process.wait()
    assert decode.ask("/v1/chat/completions", second)[0] == 500


def test_a_slow_request_holds_its_seat_and_makes_progress(start: Start) -> None:
    rank = start("--max-num-seqs 1 --max-model-len 1K").ready()

    def metric(name: str) -> float:
        return float(rank.ask("/metrics")[1].split(f"vllm:{name}{{")[1].split()[1])

    for _ in range(2):
        with pytest.raises(TimeoutError):
            rank.ask("/v1/chat/completions", {**CHAT, "standin_seconds": 600}, timeout=0.1)
    assert wait_until(lambda: (metric("num_requests_running"), metric("num_requests_waiting")) == (1, 1), 20)
    assert wait_until(lambda: metric("iteration_tokens_total_count") > 1, 20)
    assert metric("kv_cache_usage_perc") > 0
    assert rank.ask("/v1/completions", {"prompt": "word " * 1024})[0] == 400


def test_a_fault_can_be_set_while_it_serves(start: Start) -> None:
    rank = start().ready()
    rank.json("/standin", {"fault": "noise"})
    assert set(rank.answer()) == {"!"}
    rank.json("/standin", {"fault": "die"})
    assert rank.process.wait(20) == 0


def test_loading_fails_in_vllms_words(start: Start) -> None:
    assert start("--standin-exit").dies_with("CUDA out of memory")
    assert start("--max-model-len 4096", STANDIN_KV_TOKENS="2048").dies_with("model length is 2048")
