"""No output file of smoke or capacity may take the place of another file of the run."""

import pytest

from k3prov.common.errors import InputError
from k3prov.inventory.settings import Options
from k3prov.report.acceptance.inputs import check_inputs
from tests.ops.smoke.model import picture
from tests.support import k3prov

REPORTS = ["smoke.json", "smoke.html", "capacity.json", "capacity.html", "capacity-progress.json"]


@pytest.mark.parametrize("command", ["smoke", "capacity"])
@pytest.mark.parametrize(
    "junit",
    [*(f"a/out/{name}" for name in REPORTS), "link/out/capacity.json", "a/out", "a", "a/out/smoke.json/x"],
)
def test_junit_keeps_clear_of_the_reports(command, junit, tmp_path):
    (tmp_path / "link").symlink_to("a")
    with pytest.raises(InputError, match=r"--junit .* would write over"):
        check_inputs(Options(out=f"{tmp_path}/a/out", junit=f"{tmp_path}/{junit}"), command)
    check_inputs(Options(out=f"{tmp_path}/a/out", junit=f"{tmp_path}/a/out/junit.xml"), command)
    assert [path.name for path in tmp_path.iterdir()] == ["link"]


@pytest.mark.parametrize("name", REPORTS[2:])
def test_capacity_checks_each_of_its_own_files(name, tmp_path):
    picture("A").save(tmp_path / name, "PNG")
    with pytest.raises(InputError, match="would write over"):
        check_inputs(Options(out=str(tmp_path), smoke_image=str(tmp_path / name), expect="A"), "capacity")
    (tmp_path / name).unlink()
    (tmp_path / name).mkdir()
    with pytest.raises(InputError, match="not a plain file"):
        check_inputs(Options(out=str(tmp_path)), "capacity")


@pytest.mark.recorded
def test_capacity_refuses_before_it_writes(tmp_path):
    result = k3prov(
        "capacity", "-i", "demo", "--out", "o", "--junit", "o/capacity.json", cwd=tmp_path, expect=2
    )
    assert "would write over" in result.stderr
    assert not list(tmp_path.iterdir())
