import pytest

from tests.in_lab.support import require_lab, turn_for_vllm
from tests.recorded.test_molecule import SCENARIOS
from tests.support import molecule

IN_CI = ("vllm", "serve")
IN_THE_LAB = [
    pytest.param(name, marks=() if name in IN_CI else pytest.mark.slow)
    for name, text in SCENARIOS.items()
    if "../lab/" in text
]


@pytest.mark.parametrize("name", IN_THE_LAB)
def test_scenario(name, tmp_path):
    require_lab()
    with turn_for_vllm(name == "serve"):
        assert "verify: Executed: Successful" in molecule(name, tmp_path)
