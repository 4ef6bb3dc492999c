"""The watchdogs' own files: damaged ones, and the log of restarts."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from k3prov.agent import events, restart_log
from k3prov.agent.watchdog import main, system
from k3prov.agent.watchdog.status import Status
from k3prov.common import paths
from tests.agent.watchdog.world import config_of

GOOD = Status(launch="A", boot="b", state="serving")
DAMAGED = ["", "\0" * 300, GOOD.dumps()[:80], "[]", '{"format": 1, "launch": "A"}']


@pytest.mark.parametrize("text", [*DAMAGED, GOOD.dumps().replace("serving", "servinh")])
def test_a_damaged_status_is_named_and_written_again(text, tmp_path, capsys):
    path = tmp_path / "watchdog.json"
    assert main.load_status(path) is None
    path.write_text(text)
    assert main.load_status(path) == Status()
    assert f"{path} is damaged" in capsys.readouterr().out
    main.save_status(path, GOOD.dumps())
    written = path.stat().st_ino
    main.save_status(path, GOOD.dumps())
    assert (main.load_status(path), path.stat().st_ino) == (GOOD, written)


@pytest.mark.parametrize("text", DAMAGED)
def test_a_damaged_configuration_says_what_to_do(text, tmp_path):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(SystemExit, match=r"config\.json is damaged\. `k3prov apply`"):
        main.main(tmp_path)


def test_the_hosts_side_has_the_controllers_paths():
    assert str(restart_log.FILE) == paths.RESTART_LOG
    assert str(system.DEPLOYMENT_FILE) == paths.DEPLOYMENT_FILE
    assert str(system.REVISIONS_FILE) == f"{paths.STATE_DIR}/launches.json"


@pytest.mark.parametrize(("deployment", "engine"), [('{"engine": "blue"}', "blue"), ('{"eng', None)])
def test_a_restart_is_logged_with_its_engine(deployment, engine, tmp_path, monkeypatch):
    monkeypatch.setattr(restart_log, "FILE", tmp_path / "history" / "restarts.jsonl")
    monkeypatch.setattr(system, "DEPLOYMENT_FILE", tmp_path / "deployment.json")
    system.DEPLOYMENT_FILE.write_text(deployment)
    system.HostSystem(config_of()).log_restart("r1", "restarting", "n2: gone")
    event = json.loads(restart_log.FILE.read_text())
    assert (event["id"], event["engine"], event["reason"]) == ("r1", engine, "n2: gone")


def test_writers_at_the_same_time_lose_no_event(tmp_path):
    path = tmp_path / "log.jsonl"
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: events.append_event(path, {"id": number}), range(40)))
    assert sorted(json.loads(line)["id"] for line in path.read_text().splitlines()) == list(range(40))
