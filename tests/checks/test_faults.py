"""Each check objects to its own fault, and to nothing on a healthy host."""

import pytest

from k3prov.checks import ROLES, validate_waivers
from k3prov.common.errors import InputError
from k3prov.common.hardware import HARDWARE
from k3prov.facts import manifest as m
from k3prov.facts.clock import BETWEEN
from tests.checks import faults as f
from tests.checks.faults import FAULTS, after, objections
from tests.support import cluster_of, findings_of, machines
from tools.machines import DRIVER, NOW, cdi_spec, unit_shown


@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_one_fault_gives_one_finding(fault):
    (finding,) = [found for found in findings_of(fault.cluster()).values() if found.status != "pass"]
    assert (finding.host, finding.id, finding.status) == (f"n{fault.hosts}", fault.id, fault.status)
    assert fault.found in finding.found
    assert finding.need and finding.fix.endswith(".") and "HOST" not in finding.fix.split()
    assert finding.blocks == (fault.status != "warn")


def test_no_check_lacks_a_fault():
    assert {fault.id for fault in FAULTS} == {check.id for checks in ROLES.values() for check in checks}


@pytest.mark.parametrize("hardware", HARDWARE)
@pytest.mark.parametrize("count", [1, 4])
def test_healthy_hosts_pass(hardware, count):
    assert objections(machines(hardware, count), hardware=hardware) == {}


_STALE = "/usr/lib64/libcuda.so.570.86.15"
HARMLESS = {
    "an application's Xid": f.xid("31, pid=4, name=python3, MMU Fault"),
    "a low limit for logins": f.edit(m.LOGIN_LIMITS, "unlimited", "8388608"),
    "its own engine": f.each(f.serving, f.smi("<used>0", "<used>139000"), f.process(502, 139000)),
    "its own engine in Podman": f.each(
        f.serving, f.podman_only, f.answers(m.PODMAN_PIDS, "500\n"), f.process(502, 139000)
    ),
    "its own engine, which the watchdog is stopping": f.each(
        f.serving,
        f.edit(m.UNITS, "ActiveState=active", "ActiveState=deactivating"),
        f.answers(m.LISTENERS, 'LISTEN 0 5 *:29700 *:* (("vllm",pid=502'),
        f.smi("<used>0", "<used>139000"),
        f.process(502, 139000),
    ),
    "a display server": f.each(f.serving, f.process(777, 4, "Xorg", "G")),
    "switches that the hypervisor manages": f.each(f.manager_down, f.lacks(m.NVSWITCHES)),
    "a stale spec that a fresh one hides": f.each(
        f.writes("/etc/cdi/nvidia.yaml", cdi_spec("570.86.15")),
        f.writes("/var/run/cdi/nvidia.yaml", cdi_spec(DRIVER)),
        lambda made: made.commands[m.CDI_PATHS].update(stderr=f"ls: cannot access '{_STALE}': No such file"),
    ),
    "being read an hour later": f.each(
        f.edit(m.CLOCK, str(NOW), str(NOW + 3600)),
        lambda made: made.commands[m.CLOCK].update({BETWEEN: [NOW + 3600, NOW + 3601]}),
    ),
    "a slow connection": f.each(
        f.edit(m.CLOCK, str(NOW), str(NOW + 20)),
        lambda made: made.commands[m.CLOCK].update({BETWEEN: [NOW, NOW + 21]}),
    ),
    "peermem in place of dma-buf": f.each(f.writes(m.KERNEL, "5.4.0\n"), f.writes(m.PEERMEM, "live\n")),
    "another image for another processor": f.answers(m.DOCKER_IMAGES, "arm64 vllm/vllm-openai:latest\n"),
}


@pytest.mark.parametrize("what", HARMLESS)
def test_no_false_alarm(what):
    assert [found for found in after(HARMLESS[what]).values() if found.status != "pass"] == []


@pytest.mark.parametrize(
    ("hardware", "count", "groups", "made", "not_made"),
    [
        ("b300", 1, None, {"nvlink.manager"}, {"rdma.ports", "nvlink.imex", "nvlink.domain", "net.mtu"}),
        ("h200", 2, None, {"rdma.ports", "rdma.gpudirect", "nvlink.manager"}, {"nvlink.imex"}),
        ("gb300", 2, None, {"nvlink.imex", "nvlink.domain"}, {"nvlink.manager", "rdma.ports"}),
        ("gb300", 4, {"prefill": ["n1", "n2"], "decode": ["n3", "n4"]}, {"rdma.ports", "nvlink.imex"}, set()),
        ("mi355x", 2, None, {"gpu.xgmi", "rdma.ports", "gpu.health"}, {"driver.version", "gpu.xid"}),
        ("h200", 3, {"router": ["n1"], "vllm": ["n2", "n3"]}, {"net.ports"}, {"gpu.count", "disk.space"}),
    ],
)
def test_the_plan_decides_which_checks_apply(hardware, count, groups, made, not_made):
    cluster = cluster_of(machines(hardware, count), groups)
    ids = {check_id for host, check_id in findings_of(cluster) if host == "n1"}
    assert cluster.plan.hardware == hardware
    assert made <= ids and not not_made & ids


def test_a_driver_updated_under_its_loaded_module_is_named():
    said = "Failed to initialize NVML: Driver/library version mismatch\n"
    broken = f.each(f.answers(m.NVIDIA_SMI, said, rc=18), f.edit(m.NVIDIA_LIBRARIES, DRIVER, "580.126.09"))
    (failure,) = [found for found in after(broken).values() if found.status == "fail"]
    assert (failure.id, failure.found) == ("driver.libraries", f"module {DRIVER} and libraries 580.126.09")


def test_a_gpu_that_is_missing_from_the_report_is_lost():
    said = "Unable to determine the device handle for GPU7: 0000:E4:00.0: Unknown Error\n"
    found = after(
        f.each(f.last_gpu_gone, lambda made: made.commands[m.NVIDIA_SMI].update(rc=255, stderr=said))
    )
    assert (found["gpu.health"].status, found["gpu.health"].found) == (
        "fail",
        "the GPU at 0000:E4:00.0 is lost",
    )


def test_grace_does_not_count_gpu_memory_as_ram():
    node = f"{m.NUMA_NODES}/node2"
    meminfo = f"Node 2 MemTotal: {3 * 2**29} kB\nNode 2 MemFree: {3 * 2**29} kB\n"
    with_gpus = f.each(f.writes(f"{node}/cpulist", "\n"), f.writes(f"{node}/meminfo", meminfo))
    found = after(with_gpus, "gb300", kv_offload="simple")["host.memory"]
    assert (found.status, found.found, found.need) == ("fail", "512 GiB of RAM", "880 GiB for the KV cache")


def test_fabric_manager_must_start_at_boot():
    disabled = f.answers(m.DAEMONS, unit_shown("nvidia-fabricmanager", at_boot="disabled"))
    assert after(disabled)["nvlink.manager"].status == "warn"


def test_the_odd_host_is_blamed_even_when_it_is_first():
    hosts = machines("gb300", 4)
    f.each(f.smi(DRIVER, "590.48.01"), f.smi("d3a0", "d3a1", -1), f.edit(m.CLOCK, str(NOW), "1"))(hosts["n1"])
    assert set(objections(hosts)) == {
        ("n1", name) for name in ("cluster.uniform", "nvlink.domain", "cluster.clock")
    }


def test_a_waiver_turns_a_failure_into_a_warning():
    found = after(f.last_gpu_gone, waive=["gpu.count"])["gpu.count"]
    assert (found.status, found.found, found.blocks) == ("warn", "7 GPUs (waived)", False)


def test_waivers_name_checks():
    validate_waivers(cluster_of(machines("h200", 2), waive=["deep.rdma", "plan.fit", "gpu.xid"]).inventory)
    with pytest.raises(InputError, match=r"Did you mean gpu\.xid"):
        validate_waivers(cluster_of(machines("h200", 2), waive=["gpu.xids"]).inventory)
