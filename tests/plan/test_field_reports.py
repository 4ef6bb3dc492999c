"""Every inventory of ../shared/field/reports.tsv gets its right result."""

from pathlib import Path

import pytest

from tests.plan.field import field_plan, field_rows

ROWS = [row for row in field_rows("reports.tsv") if row["file"].startswith("plans/")]
# By inventory: the finding about its cause, and a word that must be in it.
FINDINGS = {
    "c02": ("plan.headroom", "0.95"),
    "c03": ("plan.fit", "load"),
    "c05": ("plan.offload", "prefix caching"),
    "c08": ("plan.aiter", "VLLM_ROCM_USE_AITER_MOE_SITUV2_A8W4"),
    "c10": ("plan.fp8_kv", "gfx950"),
    "c11": ("plan.uniform", "speculative"),
    "c12": ("plan.nixl_pp", "NIXL"),
    "c16": ("plan.hardware", "gfx942"),
    "c17": ("plan.backend", "FLASHINFER_MLA"),
    "c18": ("plan.aiter", "a8w4"),
}
# Or the change that avoids it.
CORRECTIONS = {
    "c01": ("--gpu-memory-utilization", "0.88"),
    "c04": ("--moe-backend", "flashinfer_trtllm"),
    "c06": ("--enable-prefix-caching", True),
}


@pytest.mark.parametrize("row", ROWS, ids=lambda row: Path(row["file"]).stem)
def test_a_reported_inventory(row):
    made, name = field_plan(row["file"]), Path(row["file"]).stem.partition("-")[0]
    failing = [finding for finding in made.findings if finding.blocks]
    if row["expect"] == "accept":
        assert failing == []
    elif name in CORRECTIONS:
        assert CORRECTIONS[name] in [(change.key, change.new) for change in made.changes]
        assert failing == []
    else:
        check, word = FINDINGS[name]
        about = [found for found in made.findings if found.id == check and word in found.found + found.need]
        assert [found.status for found in about] == ["fail" if row["expect"] == "refuse" else "warn"]
        assert bool(failing) == (row["expect"] == "refuse")
