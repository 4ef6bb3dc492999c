"""Real vLLM as prefill and decode, with the cache sent over NIXL and requests through the real router."""

import json

import pytest

from tests import lab
from tests.in_lab.real_vllm import ONE_PROCESS, metrics, total, vllm_inventory
from tests.in_lab.recovering import eventually, note, reaches
from tests.in_lab.support import booted
from tests.plan.gateway.outside import ask
from tests.support import k3prov_json

POOLS = {"prefill": ["n1"], "decode": ["n2"]}
UCX = {"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": lab.INTERFACE}
DECODE_PORT = 8002
KEY = "s3cr3t $key ü"
# Several blocks long, and the answer is in the first.
PROMPT = (
    "The secret word is banana. " + "The sky is blue and the grass is green. " * 40 + "The secret word is"
)


def transferred(decode):
    page = metrics(decode, DECODE_PORT)
    tokens = total(page, "vllm:prompt_tokens_by_source_total", source="external_kv_transfer")
    return tokens, total(page, "vllm:nixl_bytes_transferred_sum")


@pytest.mark.slow
@pytest.mark.parametrize("rust", [False, True], ids=["python", "rust"])
def test_decode_answers_from_the_cache_that_prefill_made(rust, tmp_path):
    with booted("docker", "podman", images=("vllm", "router", "gateway")) as cluster:
        decode = cluster.host("n2")
        settings = {"rust_frontend": rust, "extra_env": ONE_PROCESS | UCX, "api_key": KEY}
        inventory = vllm_inventory(cluster, tmp_path, POOLS, **settings)
        endpoint = k3prov_json("apply", "-i", inventory, timeout=1500)["endpoint"]
        before = transferred(decode)
        body = {"model": lab.MODEL_ID, "prompt": PROMPT, "max_tokens": 4, "temperature": 0}
        status, text = ask(f"{endpoint}/completions", KEY, "POST", body)
        assert status == 200, text
        reply = json.loads(text)
        assert "banana" in reply["choices"][0]["text"]
        tokens, size = (now - then for now, then in zip(transferred(decode), before, strict=True))
        print(f"{tokens:.0f} of {reply['usage']['prompt_tokens']} tokens arrived, in {size:.0f} bytes")
        assert tokens >= reply["usage"]["prompt_tokens"] - 1 > 300
        # The Rust frontend of 0.32 drops NIXL's own statistics, which have fields that it does not know.
        assert size > 0 or rust
        unkeyed = f"curl -s -o /dev/null -w '%{{http_code}}' 127.0.0.1:{DECODE_PORT}/v1/models"
        assert decode.run(unkeyed).stdout == "401"

        # A drain waits for this, and would otherwise last until its timeout.
        prefill = cluster.host("n1")
        eventually(lambda: total(metrics(prefill, 8001), "vllm:kv_cache_usage_perc") == 0, [prefill], 30)
        question = [{"role": "user", "content": PROMPT}]
        bodies = {"chat/completions": {"messages": question, "max_tokens": 4}}
        if not rust:
            bodies["messages"] = bodies["chat/completions"]
            bodies["responses"] = {"input": question, "max_output_tokens": 16}
        for route, fields in bodies.items():
            before = transferred(decode)[0]
            salt = {"cache_salt": route.replace("/", "-")}  # or decode has the prompt from the route before
            status, text = ask(f"{endpoint}/{route}", KEY, "POST", {"model": lab.MODEL_ID} | fields | salt)
            assert (status, transferred(decode)[0] - before > 300) == (200, True), (route, text)

        reaches("serving", cluster.hosts, restarts=0)
        assert [note(host)["waiting"] for host in cluster.hosts] == ["", ""]
