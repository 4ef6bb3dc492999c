"""The probe asks a host's servers in the trip in which it reads the host."""

import json
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from ansible_collections.k3prov.cluster.plugins.modules import probe

from k3prov.agent.bundle import program
from k3prov.facts.answer import Answer, Load, read_answers
from k3prov.facts.observe import SERVERS, ProbeRequest
from k3prov.facts.recording import Recording

WORKERS = [("http://a:1@0", True), ("http://a:1@1", False), ("http://b:1", True)]


class Engine(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.asked.append((self.path, self.headers.get("Authorization")))
        server.tokens += server.speed
        pages = {
            "/health": "",
            "/workers": json.dumps({"workers": [{"url": u, "is_healthy": h} for u, h in WORKERS]}),
            "/metrics": "# HELP vllm:num_requests_running Running.\n"
            + "".join(
                f'vllm:num_requests_running{{engine="{rank}",model_name="a b"}} 2.0\n'
                f'vllm:num_requests_waiting{{engine="{rank}"}} {server.waiting}.0\n'
                f'vllm:num_requests_waiting_by_reason{{engine="{rank}"}} 70.0\n'
                f'vllm:kv_cache_usage_perc{{engine="{rank}"}} 0.{rank + 1}\n'
                f'vllm:generation_tokens_total{{engine="{rank}"}} {server.tokens}.0\n'
                for rank in (0, 1)
            ),
            "/v1/completions": json.dumps({"choices": [{"text": " Paris"}]}),
        }
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.command == "POST" and server.stalls:
            server.over.wait()
            return
        self.send_response(200)
        self.end_headers()
        self.wfile.write(pages[self.path.partition("?")[0]].encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def engine():
    with ThreadingHTTPServer(("127.0.0.1", 0), Engine) as server, ExitStack() as stack:
        vars(server).update(asked=[], tokens=0, speed=0, waiting=0, stalls=False, over=threading.Event())
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        stack.callback(server.shutdown)
        stack.callback(server.over.set)
        yield server


@pytest.fixture
def visit(engine, tmp_path):
    def answers(states, state=None, **trip):
        services = {name: {"http_port": engine.server_port} for name in states}
        held = {"address": "127.0.0.1", "model": "m", "endpoint": "http://x/v1", "services": services}
        (tmp_path / "state").write_text(state or json.dumps(held))
        (tmp_path / "env").write_text("VLLM_API_KEY=k\n")
        blocks = [f"Id=k3prov-{name}.service\nActiveState={active}\n" for name, active in states.items()]
        (tmp_path / "units").write_text("\n".join(blocks))
        here = {"state": f"{tmp_path}/state", "env_file": f"{tmp_path}/env", "units": f"cat {tmp_path}/units"}
        question = ProbeRequest((), (), SERVERS, **trip).module_arguments["question"] | here
        given = {"files": [], "commands": [here["units"]], "deadline": 5, "digest_of": []}
        found = probe.read_host(given | {"question": question, "completion_program": program("completion")})
        return read_answers(Recording({}, found["commands"]), {})

    return answers


def test_an_engine_gives_its_load_and_a_router_its_workers(engine, visit):
    assert visit({"vllm": "active", "router": "active"}) == {
        "vllm": Answer("answered", " Paris", load=Load(4, 0, 0.2)),
        "router": Answer(
            "answered", " Paris", workers=("http://a:1", "http://b:1"), unhealthy=("http://a:1",)
        ),
    }
    assert {key for _, key in engine.asked} == {"Bearer k"}


def test_the_port_of_a_stopped_service_is_left_alone(engine, visit):
    assert visit({"vllm": "failed", "lmcache": "active"}) == {}
    assert visit({"vllm": "active"}, state='{"services": 3}') == {}
    assert engine.asked == []


@pytest.mark.parametrize("speed", [0, 5])
def test_a_silent_engine_is_busy_only_if_its_metrics_move(engine, visit, speed):
    engine.stalls, engine.speed, engine.waiting = True, speed, 3
    answer = visit({"vllm": "active"}, timeout=1)["vllm"]
    assert (answer.outcome, answer.busy, answer.load.waiting) == ("silent", bool(speed), 6)


def test_status_does_not_wait_in_the_queue_of_a_working_engine(engine, visit):
    engine.stalls, engine.speed, engine.waiting = True, 5, 10
    began = time.monotonic()
    assert visit({"vllm": "active"}, timeout=60, wait_if_busy=False)["vllm"].busy
    assert time.monotonic() - began < 50
