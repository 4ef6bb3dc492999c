"""`k3prov stage` filling 8 lab hosts whose links `tc tbf` limits, against one plain copy.

It ends with the unshaped copy of weights_copy.py.
"""

import json
import socket
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import yaml

from benchmarks import weights_copy
from benchmarks.timing import BIN, holds, run, seconds
from tests import lab
from tests.lab.host import Host

HOSTS, SHARDS, SHARD_BYTES, MBIT = 8, 48, 4 * 10**6, 64
SPREAD_TARGET, SLOW_TARGET, OVERHEAD_TARGET_S = 1.25, 1.5, 10
# Which host has a quarter of the rate, and whether for what it receives too. The second follows the source.
SLOW_CASES = ((3, False), (3, True), (1, True))

MAKE = f"""
import json, os
os.makedirs("/data/k3")
open("/data/k3/config.json", "w").write("{{}}")
for number in range(1, {SHARDS} + 1):
    header = json.dumps({{"w": {{"data_offsets": [0, {SHARD_BYTES}]}}}}).encode()
    with open(f"/data/k3/model-{{number:05}}-of-{SHARDS:05}.safetensors", "wb") as file:
        file.write(len(header).to_bytes(8, "little") + header + os.urandom({SHARD_BYTES}))
"""
DAEMON = "[k3]\npath = /data/k3\nuse chroot = no\nreverse lookup = no\n"


def must(host: Host, command: str, stdin: str = "") -> str:
    done = host.run(command, stdin=stdin)
    if done.returncode != 0:
        raise SystemExit(f"{host.name}: {command}: {done.stderr}")
    return done.stdout


def limit(host: Host, mbit: int, receiving: bool = False) -> None:
    tbf = f"root tbf rate {mbit}mbit burst 256kb latency 50ms"
    must(host, f"tc qdisc replace dev {lab.INTERFACE} {tbf}")
    if receiving:
        other_end = socket.if_indextoname(int(must(host, f"cat /sys/class/net/{lab.INTERFACE}/iflink")))
        run(["tc", "qdisc", "replace", "dev", other_end, *tbf.split()])


def plain_copy(source: Host, target: Host) -> float:
    copy = f"rsync -r 'rsync://{source.address}/k3/' /data/copy/"
    times = must(target, f"mkdir -p /data; date +%s.%N; {copy} && date +%s.%N && rm -r /data/copy").split()
    return float(times[1]) - float(times[0])


def stage(inventory: Path, *options: str) -> None:
    run([BIN / "k3prov", "stage", "-i", inventory, *options])


class Spread(NamedTuple):
    copying: float  # from the start of the first job that receives, to the last verified file
    command: float


def spread(inventory: Path, empty: Sequence[Host], slow: Host | None = None) -> Spread:
    """The copying time leaves out the slow host."""
    for host in empty:
        must(host, "rm -rf /data/k3 /var/lib/k3prov/weights*")
    began = time.time()
    command = seconds(lambda: stage(inventory))
    journal = f"journalctl --quiet --unit k3stage-weights --output short-unix --since @{began:.0f}"
    first = min(float(must(host, journal).split()[0]) for host in empty)
    others = (host for host in empty if host != slow)
    last = max(json.loads(must(host, "cat /run/k3stage-weights.json"))["ended_at"] for host in others)
    return Spread(last - first, command)


def write_inventory(path: Path, hosts: tuple[Host, ...], **settings: object) -> None:
    first, *others = ({host.name: host.variables} for host in hosts)
    settings |= {"hardware": "cpu", "recipe": str(lab.RECIPE), "image": lab.STANDIN_IMAGE}
    groups = {
        "vllm": {"hosts": first},
        "spare": {"hosts": {k: v for each in others for k, v in each.items()}},
    }
    variables = {f"k3prov_{name}": value for name, value in settings.items()}
    path.write_text(yaml.safe_dump({"all": {"children": groups, "vars": variables}}))


def main() -> int:
    with lab.running(hosts=["podman"] * HOSTS) as cluster, tempfile.TemporaryDirectory() as folder:
        source, empty, inventory = cluster.hosts[0], cluster.hosts[1:], Path(folder, "hosts.yml")
        must(source, "python3 -", stdin=MAKE)
        daemon = "systemd-run rsync --daemon --no-detach --config /tmp/rsyncd.conf"
        must(source, f"cat > /tmp/rsyncd.conf; {daemon}", DAEMON)
        for host in cluster.hosts:
            must(host, "rm -r /var/lib/k3prov")
            limit(host, MBIT)
        # Pins the image, and hashes the source's copy.
        write_inventory(inventory, cluster.hosts, stage_weights=False)
        stage(inventory)
        write_inventory(inventory, cluster.hosts, model_path="/data/k3")
        stage(inventory, "--limit", source.name)

        one_copy, even = plain_copy(source, empty[0]), spread(inventory, empty)
        print(
            f"{SHARDS} shards of {SHARD_BYTES // 10**6} MB, and {MBIT} Mbit/s out of each of {HOSTS} hosts."
        )
        print(f"One copy with rsync took {one_copy:.1f} s, and the whole stage {even.command:.1f} s.")
        met = [
            holds(
                "From the first job that receives to the last verified file",
                even.copying / one_copy,
                SPREAD_TARGET,
            ),
            holds("The whole command, beyond that", even.command - even.copying, OVERHEAD_TARGET_S, "s"),
        ]
        for index, receiving in SLOW_CASES:
            slow = cluster.hosts[index]
            limit(slow, MBIT // 4, receiving)
            name = f"The others, while {slow.name} sends{' and receives' * receiving} at a quarter"
            met.append(holds(name, spread(inventory, empty, slow).copying / one_copy, SLOW_TARGET))
            limit(slow, MBIT, receiving)
    cpu_ratio, is_copy_good = weights_copy.measure()
    print(f"spread_ratio={even.copying / one_copy:.2f} cpu_ratio={cpu_ratio:.2f}")
    return int(not (all(met) and is_copy_good))


if __name__ == "__main__":
    sys.exit(main())
