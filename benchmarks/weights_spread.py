"""`k3prov stage` filling 8 lab hosts whose links `tc tbf` limits, against one copy and against one source."""

import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml

from tests import lab
from tests.lab.host import Host

HOSTS, SHARDS, SHARD_BYTES, RATE, TARGET = 8, 48, 4 * 10**6, "64mbit", 4.5
SAMPLE = 6  # shards for the copies from one source, which would take minutes with all
BIN = Path(sys.executable).parent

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


def plain_copies(source: Host, takers: tuple[Host, ...], names: str) -> float:
    """Seconds that rsync alone takes, with all the takers at once."""
    copy = f"rsync -r 'rsync://{source.address}/k3/{names}' /data/copy/"
    command = f"mkdir -p /data; date +%s.%N; {copy} && date +%s.%N && rm -r /data/copy"
    with ThreadPoolExecutor(len(takers)) as pool:
        times = [
            float(word)
            for said in pool.map(lambda host: must(host, command), takers)
            for word in said.split()
        ]
    return max(times) - min(times)


def stage(inventory: Path, *options: str) -> float:
    began = time.perf_counter()
    subprocess.run([BIN / "k3prov", "stage", "-i", inventory, *options], check=True, stdout=sys.stderr)
    return time.perf_counter() - began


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
        source, takers, inventory = cluster.hosts[0], cluster.hosts[1:], Path(folder, "hosts.yml")
        must(source, "python3 -", stdin=MAKE)
        must(
            source,
            "cat > /tmp/rsyncd.conf; systemd-run rsync --daemon --no-detach --config /tmp/rsyncd.conf",
            DAEMON,
        )
        for host in cluster.hosts:
            limit = f"tc qdisc add dev {lab.INTERFACE} root tbf rate {RATE} burst 256kb latency 50ms"
            must(host, f"rm -r /var/lib/k3prov && {limit}")
        # Pins the image, and hashes the source's copy.
        write_inventory(inventory, cluster.hosts, stage_weights=False)
        stage(inventory)
        write_inventory(inventory, cluster.hosts, model_path="/data/k3")
        stage(inventory, "--limit", source.name)

        sample = f"model-0000[1-{SAMPLE}]-*"
        one_source = plain_copies(source, takers, sample) / plain_copies(source, takers[:1], sample)
        one_copy = plain_copies(source, takers[:1], "*")
        began = time.time()
        command = stage(inventory)
        journal = f"journalctl --quiet --unit k3stage-weights --output short-unix --since @{began:.0f}"
        first = float(must(source, journal).split()[0])
        last = max(float(must(host, "stat -c %.3Y /run/k3stage-weights.json")) for host in takers)
    print(f"{SHARDS} shards of {SHARD_BYTES // 10**6} MB, and {RATE} out of each of {HOSTS} hosts.")
    for name, seconds in (
        ("One copy with rsync", one_copy),
        (f"All from one source, scaled from {SAMPLE} shards", one_source * one_copy),
        ("stage, from the first job to the last verified", last - first),
        ("stage, the whole command", command),
    ):
        print(f"{name:<48} {seconds:6.1f} s  {seconds / one_copy:4.2f} x")
    print(f"The target is at most {TARGET} x, for the whole command.")
    return int(command / one_copy > TARGET)


if __name__ == "__main__":
    sys.exit(main())
