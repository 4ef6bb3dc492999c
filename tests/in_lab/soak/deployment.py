"""The deployment under test: its inventory, its commands, and what its clients see."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tests import lab
from tests.in_lab.asking import fetch, rotation
from tests.in_lab.recovering import BRISK
from tests.in_lab.replicas import ROUTED
from tests.in_lab.support import standin_inventory
from tests.support import k3prov

# What k3prov may answer in place of acting. Any other failure fails the test.
REFUSALS = (
    "No engine would be left",
    "No other engine of its pool",
    "save only one earlier launch",
    "saved no earlier launch",
    "took the place of",
    "Drained: ",
)


class Deployment:
    """n1 has the gateway, the router and an engine, n2 and n3 have engines, and n4 is a spare."""

    def __init__(self, cluster, folder):
        self.cluster, self.folder, self.outcomes = cluster, folder, Counter()
        self.endpoint = f"http://{cluster.host('n1').address}:8000/v1"
        self.engines, self.mark, self.keys = 3, 0, {"team-0": "sk-soak-0"}
        self.key = "sk-soak-0"  # that the clients use

    @property
    def inventory(self):
        names = [host.name for host in self.cluster.hosts]
        groups = {"vllm": names[: self.engines], "spare": names[self.engines :]}
        settings = ROUTED | BRISK | {"replicas": self.engines, "name": "soak", "api_keys": self.keys}
        settings |= {"extra_args": [f"--mark-{self.mark}"], "drain_timeout": 30}
        # So that the next operation finds an engine that has failed still down.
        settings["extra_env"] = {"STANDIN_LOAD_S": "8"}
        return standin_inventory(self.cluster, self.folder, groups, **settings)

    def run(self, *arguments):
        """Whether the command was carried out."""
        result = k3prov(*arguments, "-i", self.inventory, "--json", expect=None)
        document = json.loads(result.stdout)
        refused = result.returncode == 1 and any(text in document.get("error", "") for text in REFUSALS)
        assert refused or result.returncode == 0, f"{arguments}\n{result.stdout}\n{result.stderr}"
        self.outcomes["refused" if refused else "done"] += 1
        return not refused

    def status(self):
        return json.loads(k3prov("status", "-i", self.inventory, "--json", expect=None).stdout)

    def routed_hosts(self):
        addresses = rotation(self.cluster.host("n1"))
        return [host for host in self.cluster.hosts if host.address in addresses]

    def answering_hosts(self):
        """The hosts that a client's requests reach. So many at once are spread over all that get any."""

        def host_of(number):
            body = {"model": lab.MODEL_ID, "prompt": f"Task {number}", "standin_seconds": 1}
            with suppress(OSError):
                return fetch(f"{self.endpoint}/completions", body, self.key)["system_fingerprint"]

        with ThreadPoolExecutor(18) as pool:
            return set(pool.map(host_of, range(18))) - {None}
