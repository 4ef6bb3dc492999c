"""For each check, ways to break one healthy host so that this check alone objects."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

from k3prov.common import paths
from k3prov.facts import cluster_record
from k3prov.facts import manifest as m
from tests.checks.image_results import image_saw
from tests.support import cluster_of, findings_of, machines
from tools.cloud_machines import aws
from tools.machines import DRIVER, NOW, cdi_spec, imex_settings, unit_shown

LIBRARY = f"/usr/lib64/libcuda.so.{DRIVER}"
DF = "Filesystem 1-blocks Used Available Capacity Mounted on\n"
K3 = "moonshotai/Kimi-K3"
MODEL = "/srv/k3"
CDI_SPEC = "/etc/cdi/nvidia.yaml"
SPEC_WITH_GIDS = cdi_spec(DRIVER).replace("0.5.0", "0.7.0") + "  additionalGids:\n  - 44\n"


def edit(source, old, new, count=-1):
    def change(made):
        holder, key = (made.files, source) if source in made.files else (made.commands[source], "stdout")
        assert old in holder[key]
        holder[key] = holder[key].replace(old, new, count)

    return change


def answers(command, stdout="", **rest):
    return lambda made: made.answers(command, stdout, **rest)


def writes(path, content):
    return lambda made: made.files.update({path: content})


def lacks(*prefixes):
    def change(made):
        for holder in (made.files, made.commands):
            for key in [key for key in holder if key.startswith(prefixes)]:
                del holder[key]

    return change


def each(*changes):
    return lambda made: [change(made) for change in changes]


def smi(old, new, count=1):
    return edit(m.NVIDIA_SMI, old, new, count)


def port(device, name, text):
    return writes(f"{m.INFINIBAND}/{device}/ports/1/{name}", f"{text}\n")


def xid(text):
    return answers(m.KERNEL_RING, f"[9.1] NVRM: Xid (PCI:0000:9b:00): {text}\n{m.END}\n")


def recovery_action(name):
    return xid(f"154, GPU recovery action changed from 0x0 (None) to 0x2 ({name})")


def violation(limit):
    return edit(m.AMD_METRICS, f"{limit}_VIOLATION_STATUS: NOT", f"{limit}_VIOLATION_STATUS:", 1)


def process(pid, mib, name="python3", kind="C"):
    info = f"<pid>{pid}</pid><type>{kind}</type><process_name>{name}</process_name>"
    held = f"<processes><process_info>{info}<used_memory>{mib} MiB</used_memory></process_info></processes>"
    return smi("</fb_memory_usage>", f"</fb_memory_usage>{held}")


def checkpoint(shards):
    listing = "".join(f"16000000000 model-{n + 1:05}-of-00096.safetensors\n" for n in range(shards))
    return each(writes(f"{MODEL}/config.json", "{}"), answers(m.listing(MODEL), listing))


def iptables(*rules, policy="ACCEPT", chains=(), command=m.IPTABLES):
    declared = [f":INPUT {policy} [0:0]", ":OUTPUT ACCEPT [0:0]", *(f":{name} - [0:0]" for name in chains)]
    return answers(command, "\n".join(["*filter", *declared, *rules, "COMMIT", ""]))


def ufw(*rules):
    own = [
        "-A INPUT -j ufw-before-input",
        "-A ufw-before-input -i lo -j ACCEPT",
        "-A ufw-before-input -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT",
        "-A ufw-before-input -j ufw-user-input",
        *(f"-A ufw-user-input {rule}" for rule in ("-p tcp -m tcp --dport 22 -j ACCEPT", *rules)),
    ]
    loaded = iptables(*own, policy="DROP", chains=("ufw-before-input", "ufw-user-input"))
    return each(writes(m.UFW_CONFIG, "ENABLED=yes\n"), loaded)


def firewalld(*statements):
    """The zone public, with one rule if `statements` are given."""
    rules = [("filter_INPUT", [{"goto": {"target": "filter_IN_public"}}]), ("filter_IN_public", statements)]
    rules.append(("filter_IN_public", [{"reject": {"type": "icmpx", "expr": "admin-prohibited"}}]))
    items = [
        {"chain": {"name": "filter_INPUT", "type": "filter", "hook": "input", "policy": "accept"}},
        {"chain": {"name": "filter_IN_public"}},
        *({"rule": {"chain": chain, "expr": expression}} for chain, expression in rules),
    ]
    return answers(m.FIREWALLD, f"active\n{json.dumps({'nftables': items})}\n")


def page_cache(*mibs):
    """On Grace, that much on each GPU's NUMA node."""

    def change(made):
        for number, mib in enumerate(mibs):
            node = f"{m.NUMA_NODES}/node{2 + 8 * number}"
            sizes = {"MemTotal": 284_208, "MemFree": 284_208 - mib, "Active(file)": 0, "Inactive(file)": mib}
            made.files[f"{node}/cpulist"] = "\n"
            made.files[f"{node}/meminfo"] = "".join(f"Node 2 {k}: {v * 1024} kB\n" for k, v in sizes.items())

    return change


def naming_rule(policy, path=m.NAMING_RULES[3]):
    rule = f'ACTION=="add", SUBSYSTEM=="infiniband", PROGRAM="rdma_rename %k NAME_{policy}"\n'
    return writes(path, f'{rule}#ACTION=="add", PROGRAM="rdma_rename %k NAME_FIXED name"\n')


def last_gpu_gone(made):
    result = made.commands[m.NVIDIA_SMI]
    result["stdout"] = result["stdout"].rpartition("<gpu ")[0] + "</nvidia_smi_log>\n"


def with_efa(made):
    lacks(m.INFINIBAND, m.RDMA_DEVICES)(made)
    rented = aws("h200", "", 1)
    made.files = rented.files | made.files
    made.commands = rented.commands | made.commands


def nothing(_):
    pass


serving = each(
    answers(m.UNITS, "Id=k3prov-vllm.service\nActiveState=active\n"),
    answers(m.DOCKER_UNIT_PIDS, "500\n", rc=1),
    answers(m.PROCESSES, "1 0\n500 1\n501 500\n502 501\n777 1\n"),
)
podman_only = each(lacks("docker "), answers(m.PODMAN, "podman version 5.2.2\n"))
old_podman = each(podman_only, edit(m.PODMAN, "5.2.2", "4.9.3"))
old_rocm = edit(m.AMD_SMI_VERSION, "7.0.2", "6.4.1")
manager_down = answers(m.DAEMONS, unit_shown("nvidia-fabricmanager", "failed"))
older_manager = answers(m.FABRIC_MANAGER_VERSION, "Fabric Manager version is : 580.65.06\n")


@dataclass
class Fault:
    id: str
    found: str
    change: Callable
    hardware: str = "h200"
    status: str = "fail"
    hosts: int = 2
    healthy: Callable = nothing  # done to every host first
    settings: dict = field(default_factory=dict)
    groups: dict | None = None

    def machines(self):
        """The last one is the broken one."""
        hosts = machines(self.hardware, self.hosts)
        for made in hosts.values():
            self.healthy(made)
        self.change(made)
        return hosts

    def cluster(self):
        return cluster_of(self.machines(), self.groups, **({"hardware": self.hardware} | self.settings))

    def __str__(self):
        return f"{self.id}: {self.found}"


def objections(hosts, **settings):
    found = findings_of(cluster_of(hosts, **settings))
    return {key: finding for key, finding in found.items() if finding.status != "pass"}


def after(change, hardware="h200", count=2, **settings):
    """The last host's findings, by id, once it has been changed."""
    hosts = machines(hardware, count)
    change(hosts[f"n{count}"])
    found = findings_of(cluster_of(hosts, hardware=hardware, **settings))
    return {check_id: finding for (host, check_id), finding in found.items() if host == f"n{count}"}


_NO_GLOO = {"extra_env": {"GLOO_SOCKET_IFNAME": ""}}
_SMALL_RAM = writes(m.MEMINFO, f"MemTotal: {2**29} kB\nMemAvailable: {2**28} kB\n")
_AMD = {"hardware": "mi355x", "hosts": 1}
_ARM_IMAGE = '[{"id": "%s", "names": ["docker.io/vllm/vllm-openai:kimi-k3"]}]' % ("a" * 64)

FAULTS = [
    Fault("host.root", "user id 1000", answers(m.USER_ID, "1000\n"), status="warn"),
    Fault(
        "host.systemd", "not been booted", answers(m.UNITS, rc=1, stderr="not been booted"), status="unknown"
    ),
    Fault(
        "deployment.owner",
        "the deployment prod",
        each(serving, writes(cluster_record.FILE, cluster_record.ClusterRecord(name="prod").dumps())),
    ),
    Fault(
        "deployment.files",
        paths.DEPLOYMENT_FILE,
        each(serving, writes(paths.DEPLOYMENT_FILE, '{"format": 1, "mod')),
        status="warn",
    ),
    Fault(
        "host.hardware",
        "neither",
        checkpoint(96),
        "cpu",
        hosts=1,
        settings={"hardware": None, "model_path": MODEL},
    ),
    Fault(
        "host.memlock",
        "8 MiB",
        each(edit(m.INIT_LIMITS, "unlimited", "8388608"), edit(m.INIT_STATUS, "1ffffffffff", "1fffeffffff")),
    ),
    Fault("host.memlock", "65536", nothing, status="warn", settings={"ulimits": {"memlock": 65536}}, **_AMD),
    Fault("host.shm", "64 MiB", answers(m.SHM_SPACE, f"{DF}shm {2**26} 0 {2**26} 0% /dev/shm\n")),
    Fault("host.shm", "1 MiB free", answers(m.SHM_SPACE, f"{DF}shm {2**40} 1 {2**20} 99% /dev/shm\n")),
    Fault("host.memory", "512 GiB", _SMALL_RAM, settings={"kv_offload": "simple"}),
    Fault("host.memory", "256 GiB", _SMALL_RAM, "b300", "warn", 1, settings={"kv_offload": "lmcache"}),
    Fault("cluster.uniform", "590.48.01", smi(DRIVER, "590.48.01")),
    Fault("cluster.clock", "89 s ahead", edit(m.CLOCK, str(NOW), str(NOW + 90)), status="warn"),
    Fault("net.address", "which is down", edit(m.ADDRESSES, '"LOWER_UP"', '"NO-CARRIER"')),
    Fault(
        "net.ports", "nginx (pid 7)", answers(m.LISTENERS, 'LISTEN 0 5 *:8000 *:* (("nginx",pid=7'), **_AMD
    ),
    Fault("net.firewall", "no nft", lacks(m.NFT), "b300", settings={"replicas": 2, "api_key": "s3cr3t"}),
    Fault(
        "net.virtual_address",
        "no keepalived",
        lacks(m.KEEPALIVED),
        "b300",
        healthy=answers(m.KEEPALIVED, "Keepalived v2.2.7"),
        settings={"replicas": 2, "virtual_address": "192.0.2.200", "api_key": "s3cr3t"},
        groups={"vllm": ["n1", "n2"], "router": ["n1", "n2"]},
    ),
    Fault("net.firewall_rules", "ufw's default for incoming traffic blocks TCP 32768-60999", ufw()),
    Fault(
        "net.firewall_rules",
        "TCP 8873, 8874 from n1",
        ufw("-p tcp --dport 29000:61000 -j ACCEPT"),
        status="warn",
    ),
    Fault("net.firewall_rules", "firewalld's zone public blocks", firewalld()),
    Fault("net.firewall_rules", "iptables rule `-A INPUT -j DROP`", iptables("-A INPUT -j DROP")),
    Fault("host.programs", "no findmnt", answers(m.MISSING_PROGRAMS, "findmnt\n"), status="warn"),
    Fault("net.mtu", "MTU 9000", edit(m.ADDRESSES, "1500", "9000"), status="warn"),
    Fault(
        "net.hostname",
        "127.0.1.1",
        edit(m.RESOLVE_HOSTNAME, "192.0.2.9", "127.0.1.1"),
        healthy=edit(m.RESOLVE_HOSTNAME, "127.0.1.1", "192.0.2.9"),
        settings=_NO_GLOO,
    ),
    Fault("disk.space", "900.0 GB", answers(m.CACHE_SPACE, f"{DF}/dev/sda {10**12} 1 {9 * 10**11} 9% /\n")),
    Fault(
        "weights.mount",
        "nothing mounted on /root/.cache",
        answers(
            m.weights_location(K3, None), "writable\nfree 9 9\nkind ext4\nmounted /\nunmounted /root/.cache\n"
        ),
    ),
    Fault("weights.path", "95 of 96", checkpoint(95), healthy=checkpoint(96), settings={"model_path": MODEL}),
    Fault("driver.version", "580.17.01", smi(DRIVER, "580.17.01"), "b300", hosts=1),
    Fault("driver.libraries", "580.126.09", edit(m.NVIDIA_LIBRARIES, DRIVER, "580.126.09"), status="warn"),
    Fault("cuda.version", "12.8", smi("13.0", "12.8")),
    Fault("gpu.model", "H200", smi("NVIDIA B300", "NVIDIA H200"), "b300", hosts=1),
    Fault("gpu.count", "7 GPUs", last_gpu_gone),
    Fault("gpu.count", "7 GPUs", lacks(f"{m.KFD_NODES}/8/"), **_AMD),
    Fault("gpu.free", "python3 (pid 777)", each(smi("<used>0", "<used>9000"), process(777, 9000))),
    Fault("gpu.free", "pid 777) beside", each(serving, process(777, 9000))),
    Fault("gpu.free", "pid 777) beside", each(serving, process(777, 500)), status="warn"),
    Fault(
        "gpu.free", "pid 777", each(serving, writes(f"{m.KFD_PROCESSES}/777/vram_1003", str(2**34))), **_AMD
    ),
    Fault("gpu.health", "throttled", smi("Not Active", "Active")),
    Fault("gpu.health", "remap is pending", smi("pending>No", "pending>Yes")),
    Fault(
        "gpu.health",
        "needs a reset",
        smi("<fabric>", "<gpu_recovery_action>Reset</gpu_recovery_action><fabric>"),
    ),
    Fault("gpu.health", "3 uncorrected", edit(m.AMD_METRICS, "COUNT: 0", "COUNT: 3", 1), **_AMD),
    Fault("gpu.health", "GPU 0 is throttled by HBM temperature", violation("HBM_THERMAL"), **_AMD),
    Fault("gpu.health", "by PROCHOT", each(serving, violation("PROCHOT")), status="warn", **_AMD),
    Fault(
        "gpu.health", "GPU 2 has bad", answers(m.AMD_BAD_PAGES, '[{"gpu": 2, "pending": [{"a": 1}]}]'), **_AMD
    ),
    Fault("gpu.mode", "MIG is on", smi("Disabled", "Enabled")),
    Fault("gpu.mode", "prohibited", smi("<fabric>", "<compute_mode>Prohibited</compute_mode><fabric>")),
    Fault(
        "gpu.mode",
        "next reset",
        smi("</mig_mode>", "<pending_mig>Enabled</pending_mig></mig_mode>"),
        status="warn",
    ),
    Fault("gpu.xid", "fell off the bus", xid("79, pid=1, GPU has fallen off the bus.")),
    Fault("gpu.xid", "context switch", xid("109, pid=4, name=python3, Ch 00000008, errorString CTX SWITCH")),
    Fault("gpu.xid", "is Node Reboot Required", recovery_action("Node Reboot Required"), "gb300"),
    Fault("gpu.xid", "is Drain P2P", recovery_action("Drain P2P"), "gb300", "warn"),
    Fault("gpu.xid", "fatal NVLink", xid("149, NETIR_LINK_EVT Fatal XC0 i0 Link 08"), "gb300"),
    Fault("gpu.xid", "recovered NVLink", xid("145, RLW_SRC_TRACK Nonfatal XC0 i0"), "gb300", "warn"),
    Fault("gpu.xgmi", "GPU 2 outside", edit(f"{m.KFD_NODES}/3/properties", "hive_id 1", "hive_id 0"), **_AMD),
    Fault("rocm.version", "amdgpu 6.12.12", writes(m.AMDGPU_VERSION, "6.12.12\n"), **_AMD),
    Fault("rocm.version", "ROCm 6.4.1", each(old_rocm, lacks(m.AMDGPU_VERSION)), **_AMD),
    Fault("nvlink.fabric", "In Progress", smi("Completed", "In Progress")),
    Fault("nvlink.fabric", "Unhealthy", smi("Healthy", "Unhealthy"), "gb300"),
    Fault("nvlink.domain", "d3a1", smi("d3a0", "d3a1", -1), "gb300"),
    Fault("nvlink.imex", "n1 not in", edit(m.IMEX_NODES, "192.0.2.1\n", ""), "gb300"),
    Fault("nvlink.imex", "it lacks 192.0.2.7", edit(m.IMEX_NODES, "192.0.2.7\n", ""), "gb300"),
    Fault("nvlink.imex", "its order", edit(m.IMEX_NODES, "2.1\n192.0.2.2\n", "2.2\n192.0.2.1\n"), "gb300"),
    Fault("nvlink.imex", "n1 not in", answers(m.IMEX_SETTINGS, imex_settings("/srv/nodes", "n2\n")), "gb300"),
    Fault("nvlink.imex", "n1: version mismatch", edit(m.IMEX_TABLE, " 1 C", " 1 !V!"), "gb300"),
    Fault("nvlink.imex", "no channel", lacks(paths.IMEX_CHANNELS), "gb300"),
    Fault("nvlink.imex", "is failed", answers(m.IMEX_UNIT, "failed\n", rc=3), "gb300"),
    Fault(
        "nvlink.imex", "after a reboot", edit("/etc/modprobe.d/nvidia.conf", "opt", "#opt"), "gb300", "warn"
    ),
    Fault("nvlink.manager", "is failed", manager_down),
    Fault("nvlink.manager", "580.65.06", each(manager_down, older_manager)),
    Fault("nvlink.manager", "580.65.06", older_manager, status="warn"),
    Fault("nvlink.manager", "no Fabric Manager", answers(m.DAEMONS, unit_shown("docker"))),
    Fault("nvlink.links", "GPU 0 has 17", edit(m.NVLINKS, "Link 4: 50 GB/s", "Link 4: <inactive>", 1)),
    Fault("nvlink.links", "GPU 0 has 0", answers(m.NVLINKS, "GPU 0: H200\nNVML: all links are inActive\n")),
    Fault("rdma.ports", "mlx5_3:1 is DOWN", port("mlx5_3", "state", "1: DOWN")),
    Fault("rdma.ports", "runs at 200", port("mlx5_3", "rate", "200 Gb/sec (2X NDR)")),
    Fault("rdma.ports", "7 x 400", lacks(f"{m.INFINIBAND}/mlx5_3/")),
    Fault("rdma.ports", "no routable", port("ionic_2", "gids/1", "::"), "mi355x"),
    Fault("rdma.names", "renames mlx5_0", naming_rule("FALLBACK"), status="warn"),
    Fault("image.gpus", "7 GPUs inside", image_saw("h200", gpus={"count": 7}), status="warn"),
    Fault("image.rdma", "ionic_0:1 (not listed)", image_saw("mi355x", states="not listed"), "mi355x", "warn"),
    Fault("gpu.free", "most likely page cache", smi("<used>0", "<used>69000"), "gb300", "warn"),
    Fault("rdma.ports", "15 x 200 Gb/s EFA", lacks(f"{m.INFINIBAND}/rdmap80s0/"), healthy=with_efa),
    Fault("rdma.ports", "no EFA adapter", lacks(m.INFINIBAND), healthy=with_efa),
    Fault("rdma.efa", "kimi-k3 lacks them", lacks("/opt/amazon/ofi-nccl"), healthy=with_efa),
    Fault("rdma.efa", "kimi-k3 lacks them", lacks("/opt/amazon/efa"), healthy=with_efa),
    Fault(
        "rdma.gpudirect",
        "nor efa_nv_peermem",
        each(writes(m.KERNEL, "5.10.0\n"), writes(m.PEERMEM, "live\n")),
        healthy=with_efa,
    ),
    Fault("rdma.gpudirect", "neither", edit(m.NVIDIA_MODULE, "Open Kernel", "x86_64 Kernel")),
    Fault("runtime.engine", "Cannot connect", answers(m.DOCKER_INFO, rc=1, stderr="Cannot connect"), "cpu"),
    Fault("runtime.gpu", "no NVIDIA Container Toolkit", lacks("/etc/cdi", m.NVIDIA_HOOK)),
    Fault("runtime.gpu", "no CDI spec", each(podman_only, lacks("/etc/cdi"))),
    Fault("runtime.gpu", "3.4.4", each(podman_only, edit(m.PODMAN, "5.2.2", "3.4.4"))),
    Fault(
        "runtime.gpu", "snap", each(lacks("/etc/cdi"), answers(m.DOCKER_ROOT, '"/var/snap/docker/common"'))
    ),
    Fault("runtime.gpu", "no /dev/kfd", lacks(m.KFD_DEVICE), **_AMD),
    Fault(
        "runtime.cdi",
        LIBRARY,
        answers(m.CDI_PATHS, "/dev/nvidia0\n", rc=123, stderr=f"ls: cannot access '{LIBRARY}': No such file"),
    ),
    Fault("runtime.cdi", "podman 4.9.3 cannot read", each(old_podman, writes(CDI_SPEC, SPEC_WITH_GIDS))),
    Fault("runtime.cdi", "the same GPUs", writes("/etc/cdi/old.yaml", cdi_spec(DRIVER))),
    Fault(
        "image.architecture", "amd64", answers(m.DOCKER_IMAGES, "amd64 vllm/vllm-openai:kimi-k3\n"), "gb300"
    ),
    Fault(
        "image.architecture",
        "arm64",
        each(
            podman_only,
            writes(m.PODMAN_IMAGE_LIST, _ARM_IMAGE),
            answers(m.PODMAN_IMAGES, f'/images/{"a" * 64}/=c2hhMjU2OmFh:"architecture":"arm64"\n'),
        ),
    ),
]
