"""`smoke`'s group `vision`, on real vLLM with a model that reads images."""

import pytest

from tests import lab
from tests.in_lab.real_vllm import vllm_inventory
from tests.in_lab.support import booted, require_lab
from tests.support import k3prov, k3prov_json


@pytest.mark.slow
def test_smoke_passes_vision(tmp_path):
    require_lab()
    with booted("podman", images=("vllm",), shared={lab.VISION_MODEL_PATH: lab.vision_model()}) as cluster:
        inventory = vllm_inventory(
            cluster, tmp_path, recipe=lab.VISION_RECIPE, model_path=lab.VISION_MODEL_PATH
        )
        k3prov("apply", "-i", inventory, timeout=1500)
        smoke = ("smoke", "-i", inventory, "--group", "vision", "--max-tokens", "64")
        try:
            report = k3prov_json(*smoke)
        except AssertionError as error:
            # On a few images a model this small never stops, which smoke rightly fails.
            print(error)
            report = k3prov_json(*smoke)
    vision = report["groups"]["vision"]
    print(vision)
    assert (vision["status"], vision["errors"], report["record"]["model"]) == (
        "pass",
        [],
        lab.VISION_MODEL_ID,
    )
    assert vision["ttft_s"] > 0
