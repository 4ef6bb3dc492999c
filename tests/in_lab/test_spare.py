"""A host that is gone for good: two engines of two hosts each, and a spare."""

import time

import pytest

from tests import lab
from tests.in_lab.asking import chat, rotation, unit
from tests.in_lab.support import booted, standin_inventory
from tests.support import k3prov, k3prov_json

pytestmark = pytest.mark.slow
CUT_OFF = "ip link set eth0 down"


def test_a_spare_takes_a_dead_heads_place_and_its_return_disturbs_nothing(tmp_path):
    with booted(*["podman"] * 5, images=("standin", "router")) as cluster:

        def inventory(vllm, spare):
            groups = {"vllm": vllm, "spare": spare}
            return standin_inventory(cluster, tmp_path, groups, replicas=2, router_image=lab.ROUTER_IMAGE)

        def launches(*hosts):
            return [
                unit(cluster, host, name, "InvocationID") for host in hosts for name in ("vllm", "router")
            ]

        endpoint = k3prov_json("apply", "-i", inventory(["n1", "n2", "n3", "n4"], ["n5"]))["endpoint"]
        untouched = launches("n1", "n2")
        # It comes back by a reboot, when the file appears on its disk.
        wait = "while [ ! -e /var/lib/containers/return ]; do sleep 1; done; systemctl reboot"
        cluster.run(
            "n3", "cat > /root/gone.sh; systemd-run sh /root/gone.sh", stdin=f"sleep 1; {CUT_OFF}; {wait}"
        )
        time.sleep(3)
        status = k3prov_json("status", "-i", inventory(["n1", "n2", "n3", "n4"], ["n5"]), expect=1)
        assert [status["engines"][name]["state"] for name in ("engine-1", "engine-2")] == [
            "serving",
            "unreachable",
        ]

        swapped = inventory(["n1", "n2", "n5", "n4"], ["n3"])
        applied = k3prov_json("apply", "-i", swapped, "--yes")
        assert (applied["engines"], applied["strays"]) == (["engine-2"], ["n3"])
        assert rotation(cluster.host("n1")) == [cluster.host(host).address for host in ("n1", "n5")]
        replaced = launches("n4", "n5")

        (cluster.host("n3").folder / "containers" / "return").touch()
        for _ in range(60):
            if unit(cluster, "n3", "watchdog", "ActiveState") == "active":
                break
            time.sleep(2)
        else:
            pytest.fail("n3 did not come back")
        time.sleep(15)
        assert all("Paris" in chat(endpoint) for _ in range(6))
        assert k3prov_json("apply", "-i", swapped)["hosts"]["n3"]["services"] == {"vllm": "removed"}
        assert (launches("n1", "n2"), launches("n4", "n5")) == (untouched, replaced)
        k3prov("status", "-i", swapped)
