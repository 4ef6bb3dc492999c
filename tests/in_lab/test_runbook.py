"""The runbook's commands, as written, under load. Its tray-07 is n2, and its spare tray-17 is n4."""

import re
from contextlib import nullcontext

import pytest

from tests.in_lab.asking import constant_load, rotation, unit
from tests.in_lab.recovering import eventually
from tests.in_lab.replicas import ROUTED, endpoint, marks
from tests.in_lab.support import booted, standin_inventory
from tests.manual import commands_in
from tests.shared import ROOT
from tests.support import k3prov

pytestmark = pytest.mark.slow
HOSTS = {"tray-07": "n2", "tray-17": "n4"}


def test_every_procedure_works_and_loses_no_request(tmp_path):
    parts = re.split(r"^## (.*)\n", (ROOT / "docs/guides/runbook.md").read_text(), flags=re.MULTILINE)
    sections = {title: commands_in(text) for title, text in zip(parts[1::2], parts[2::2], strict=True)}
    folder, keys = tmp_path / "inventories" / "prod", {"team-a": "sk-runbook-1"}
    folder.mkdir(parents=True)
    with booted(*["podman"] * 4, images=("standin", "router", "gateway")) as cluster:
        # Nobody is at a terminal to say yes.
        settings = ROUTED | {"name": "prod", "yes": True, "api_keys": keys}

        def edit(engines, **changes):
            settings.update(changes, replicas=len(engines))
            standin_inventory(cluster, folder, {"vllm": engines, "spare": ["n4"]}, **settings)

        def follow(title, commands=slice(None), load=True):
            with (
                constant_load(endpoint(cluster), 3, key=lambda: key) if load else nullcontext([]) as outcomes
            ):
                for words in sections[title][commands]:
                    k3prov(*(HOSTS.get(word, word) for word in words), cwd=tmp_path)
            assert [outcome for outcome in outcomes if outcome] == []
            followed.add(title)

        def routed():
            return [host.name for host in cluster.hosts if host.address in rotation(cluster.host("n1"))]

        key, followed, three = keys["team-a"], set(), ["n1", "n2", "n3"]
        edit(["n1", "n2"])
        k3prov("apply", "-i", "prod", cwd=tmp_path)
        edit(three)
        follow("Scale")
        follow("Maintain a host", slice(2))
        assert routed() == ["n1", "n3"]
        follow("Maintain a host", slice(2, None))
        assert routed() == three

        script = (
            "sleep 1; ip link set eth0 down; until [ -e /var/lib/containers/back ]; do sleep 1; done; reboot"
        )
        cluster.run("n2", "cat > /root/gone.sh; systemd-run sh /root/gone.sh", stdin=script)
        eventually(lambda: routed() == ["n1", "n3"], [cluster.host("n1")])
        follow("Replace a dead host", slice(2))
        assert routed() == ["n1", "n3", "n4"]
        (cluster.host("n2").folder / "containers" / "back").touch()
        eventually(lambda: unit(cluster, "n2", "watchdog", "ActiveState") == "active", [cluster.host("n1")])
        follow("Replace a dead host", slice(2, None))
        assert routed() == three

        edit(three, extra_args=["--mark-new"])
        follow("Try a change on one engine")
        assert marks(cluster, three) == [["--mark-new"]] * 3

        edit(three, api_keys=keys | {"team-a-2": "sk-runbook-2"})
        follow("Rotate a key")
        key = "sk-runbook-2"
        edit(three, api_keys={"team-a-2": key})
        follow("Rotate a key")

        follow("Uninstall", load=False)
        assert followed == sections.keys()
        for host in cluster.hosts:
            assert host.run("ls -d /etc/k3prov /etc/systemd/system/k3prov-*").stdout == ""
