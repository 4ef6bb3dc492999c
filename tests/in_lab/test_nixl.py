"""Real vLLM as prefill and decode, with the cache sent over NIXL and requests through the real router."""

import json

import pytest

from tests import lab
from tests.in_lab.real_vllm import ONE_PROCESS, metrics, total, vllm_inventory
from tests.in_lab.recovering import note, post, reaches
from tests.in_lab.support import booted
from tests.support import k3prov

POOLS = {"prefill": ["n1"], "decode": ["n2"]}
UCX = {"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": lab.INTERFACE}
DECODE_PORT = 8002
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
    with booted("docker", "podman", images=("vllm", "router")) as cluster:
        prefill, decode = cluster.hosts
        settings = {"rust_frontend": rust, "extra_env": ONE_PROCESS | UCX}
        k3prov("apply", "-i", vllm_inventory(cluster, tmp_path, POOLS, **settings), timeout=1500)
        before = transferred(decode)
        body = {"model": lab.MODEL_ID, "prompt": PROMPT, "max_tokens": 4, "temperature": 0}
        status, text = post(prefill, "/v1/completions", body, timeout=300)
        assert status == 200, text
        reply = json.loads(text)
        assert "banana" in reply["choices"][0]["text"]
        tokens, size = (now - then for now, then in zip(transferred(decode), before, strict=True))
        print(f"{tokens:.0f} of {reply['usage']['prompt_tokens']} tokens arrived, in {size:.0f} bytes")
        assert tokens >= reply["usage"]["prompt_tokens"] - 1 > 300
        assert size > 0

        reaches("serving", cluster.hosts, restarts=0)
        assert [note(host)["waiting"] for host in cluster.hosts] == ["", ""]
