# ruff: noqa: E501
import csv
import re

import pytest

from k3prov.ops.diagnose.circumstances import FACT_NAMES
from k3prov.ops.diagnose.settings import command_settings
from k3prov.ops.diagnose.signatures import keywords, signatures
from tests.ops.diagnose.support import DEAD, causes, causes_in, loads, raised, serves, statistics
from tests.shared import ROOT, shared

# Reports that quote no line, and what finds each instead.
UNLOGGED = {
    "h200-recipe-oom": "gpu-out-of-memory",
    "k3-expert-padding": "gpu-out-of-memory",
    "k3-degenerate-after-long-prompt": "k3-degenerate-after-long-prompt",
    "k3-pd-corruption": "k3-degenerate-after-long-prompt",
    "health-200-while-hung": "health-200-while-hung",
    "k3-streamed-tool-calls-dropped": None,  # smoke
    "api-key-open-routes": None,  # the gateway
}

STALL = "No available shared memory broadcast block found in 60 seconds.\n"
LINES = {
    "nvlink-error": "NVRM: Xid (PCI:0008:01:00): 149, NETIR_LINK_EVT  Fatal   XC0 i0 Link 00",
    "xid-hardware": "NVRM: Xid (PCI:0000:3b:00): 62, pid=1, 0000(0000) 00000000",
    "amd-gpu-reset": "amdgpu 0000:05:00.0: amdgpu: GPU reset begin!",
    "no-kernel-for-gpu": "RuntimeError: CUDA error: no kernel image is available for execution on the device",
    "no-gpu-visible": "RuntimeError: Failed to infer device type, please set the environment variable",
    "gpu-kernel-fault": "torch.AcceleratorError: CUDA error: an illegal memory access was encountered",
    "gpu-out-of-memory": "torch.OutOfMemoryError: HIP out of memory. Tried to allocate 1 GiB.",
    "host-out-of-memory": "Memory cgroup out of memory: Killed process 77 (VLLM::Worker)",
    "slurm-time-limit": "slurmstepd-n1: error: *** STEP 2.6 ON n1 CANCELLED AT 2026-08-05T07:00:09 DUE TO TIME LIMIT ***",
    "slurm-preempted": "[2026-08-05T07:00:09.123] error: *** JOB 2 ON n1 CANCELLED AT 2026-08-05T07:00:09 DUE TO PREEMPTION ***",
    "slurm-node-failed": "slurmstepd: error: *** JOB 2 ON n1 CANCELLED AT 2026-08-05T07:00:09 DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS ***",
    "pyxis-missing": "srun: unrecognized option '--container-image=vllm/vllm-openai:kimi-k3'",
    "pyxis-import-failed": "slurmstepd: error: pyxis: failed to import docker image",
    "slurm-job-failed": "2026-08-05T07:00:09+0000 k3prov: Failed: n2 lacks a path to mount.",
    "image-missing": "Error: localhost/vllm:1: image not known",
    "docker-down": "docker: Cannot connect to the Docker daemon at unix:///var/run/docker.sock.",
    "ulimit-refused": "Error: crun: setrlimit `RLIMIT_MEMLOCK`: Operation not permitted: OCI permission denied",
    "container-not-started": "docker: Error response from daemon: invalid mount config.",
    "model-access-denied": "huggingface_hub.errors.GatedRepoError: 401 Client Error.",
    "model-not-found": "RuntimeError: Cannot find any model weights with `/models/K3`",
    "too-many-files": "OSError: [Errno 24] Too many open files",
    "process-killed": "k3prov-vllm.service: Main process exited, code=exited, status=137/n/a",
    "native-crash": "Fatal Python error: Segmentation fault",
    "address-not-local": "zmq.error.ZMQError: Cannot assign requested address (addr='tcp://192.0.2.9:1')",
    "gpudirect-missing": "NCCL WARN Call to ibv_reg_mr_iova2 failed with error Bad address",
    "rdma-error": "NCCL WARN NET/IB : Got completion from peer 192.0.2.2<1> with error 4, vendor err 81",
    "duplicate-gpu": "NCCL WARN Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1000",
    "peer-unreachable": "torch.distributed.DistStoreError: Timed out after 601 seconds waiting for clients. 8/16 clients joined.",
    "bad-flag": "vllm serve: error: argument --dtype: invalid choice: 'x'",
    "no-memory-for-cache": "ValueError: No available memory for the cache blocks. Try increasing",
    "context-too-long": "  Value error, User-specified max_model_len (9) is greater than the derived max_model_len",
    "ranks-disagree": "RuntimeError: Remote engine 1 must use --headless unless in external or hybrid dp lb mode",
    "bad-parallel-size": "  Value error, Total number of attention heads (9) must be divisible by tensor parallel size (2).",
    "model-not-supported": "ValueError: Model architectures ['KimiK3'] are not supported for now.",
    "remote-code": "ValueError: Please pass the argument `trust_remote_code=True` to allow custom code to be run.",
    "missing-library": "ModuleNotFoundError: No module named 'deep_ep'",
    "invalid-setting": "  Value error, max_num_batched_tokens (1) is smaller than max_model_len (2).",
    "balancer-cannot-start": "[ALERT]    (7) : config : Fatal errors found in configuration.",
    "gateway-configuration": 'nginx: [emerg] cannot load certificate "/etc/k3prov/tls.crt"',
    "k3-degenerate-after-long-prompt": "restarting: n1: answers with noise: '!!!!'",
    "engine-hung": "restarting: n1: is hung: with a request waiting, it made no progress in 120 s",
    "not-completing": "restarting: n1: cannot complete a prompt: HTTP 500",
    "host-rebooted": "restarting: n2: the host rebooted",
    "collective-timeout": "TimeoutError: RPC call to sample_tokens timed out.",
    "nccl-error": "RuntimeError: NCCL error: unhandled system error (run with NCCL_DEBUG=INFO for details)",
    "worker-died": "Worker proc VllmWorker-0 died unexpectedly (exit code: None), shutting down executor.",
    "peer-lost": "RuntimeError: NCCL error: remote process exited or there was a network error",
    "engine-died": DEAD,
    "exited": "k3prov-vllm.service: Main process exited, code=exited, status=1/FAILURE",
    "exception": "KeyError: 'model.layers.0'",
    "health-200-while-hung": "\n".join(statistics(9, tokens=0.0) * 3),
    "workers-stuck": STALL * 60,
    "k3-mla-gluon-batch": "AssertionError: mla_gluon[bh64] requires batch_size divisible by 64, got 3",
    "nixl-block-size": "AssertionError: Local block size 8 is not divisible by remote block size 12 or vice versa.",
    "nixl-pools-differ": "RuntimeError: NIXL compatibility hash mismatch. Local: 1, Remote: 2.",
    "nixl-pipeline-parallel": "NotImplementedError: NixlPushConnector does not support pipeline_parallel_size > 1",
    "nixl-conv-state-layout": "AssertionError: 3-read requires DS conv state layout",
    "nixl-missing": "RuntimeError: NIXL is not available",
    "ucx-without-gpu-support": "E0805 07:00:03.1 7 ucx_utils.cpp:1] VRAM memory is detected as host by UCX.",
    "nixl-backend-missing": "E0805 07:00:03.1 7 nixl_agent.cpp:1] createBackend: unsupported backend 'LIBFABRIC'",
    "ucx-no-transport": "select.c:1 UCX  ERROR no active messages transport to n2: self/memory - unreachable",
    "nixl-peer-lost": "nixl._bindings.nixlRemoteDisconnectError: NIXL_ERR_REMOTE_DISCONNECT",
    "nixl-backend-error": "nixl._bindings.nixlBackendError: NIXL_ERR_BACKEND",
    "nixl-blocks-expired": "Releasing expired KV blocks for request 1",
    "nixl-transfer-failed": "Failing 2 request(s) due to KV load failure",
    "connector-without-hma": "ValueError: Connector X does not support HMA but HMA is enabled.",
    "lmcache-prefix-caching": "ValueError: LMCache cannot serve these groups: mamba_cache_mode='none'",
    "mooncake-init": "RuntimeError: Mooncake Transfer Engine initialization failed.",
    "flashinfer-download": "AssertionError: GemmOptions.h not found",
    "flashinfer-version-mismatch": "RuntimeError: flashinfer-jit-cache version (1) does not match flashinfer version (2).",
    "flashinfer-workspace": "RuntimeError: Buffer overflow when allocating memory for tmp with size 9",
    "kernel-cache-damaged": "Corrupted JIT cache directory (expected 1 kernel, found 0): /cache/a",
    "compiler-missing": "RuntimeError: Failed to find C compiler.",
    "deepgemm-no-cuobjdump": "RuntimeError: Assertion error (jit/kernel_runtime.hpp:58): exit_code == 0",
    "compiler-too-old": "nvcc fatal   : Unsupported gpu architecture 'compute_103a'",
    "kernel-build-failed": "RuntimeError: Ninja build failed.",
    "triton-out-of-resources": "triton.runtime.errors.OutOfResources: out of resource: shared memory, Required: 9",
    "aiter-no-kernel": "RuntimeError: gemm_a8w8: cannot get heuristic kernel!",
    "kernel-wrong-gpu": "RuntimeError: K3 latent-MoE tail fusion requires SM100.",
    "no-moe-backend": "NotImplementedError: No FP8 MoE backend supports the deployment configuration.",
    "no-attention-backend": "ValueError: Selected backend X is not valid for this configuration. Reason: a",
    "workspace-locked": "AssertionError: Workspace is locked but allocation from 'a' requires 9 MB",
    "graph-capture-failed": "RuntimeError: CUDA error: operation not permitted when stream is capturing",
    "nvshmem-ibgda-failed": "ibgda/ibgda.cpp:1: NULL value cannot allocate a queue",
    "deepep-batch-too-large": "RuntimeError: Assertion exception (buffer.hpp:1): num_tokens <= num_max_tokens_per_rank",
    "nvshmem-no-transport": "init.cu:1: non-zero status: 7 building transport map failed",
    "deepep-no-gin": "RuntimeError: DeepEPv2 requires NCCL GIN (GPU-Initiated Networking).",
    "deepep-wrong-nccl": "AssertionError: Duplicate NCCL runtime found in the current system: a and b",
    "all-to-all-missing": "AssertionError: MoRI kernels not found.",
    "deepep-unsupported-shape": 'RuntimeError: Assertion exception (a.cu:1): false and "Unsupported hidden"',
    "all-to-all-timeout": "DeepEP NVLink barrier timeout, tag: 1\nRuntimeError: CUDA error: unspecified launch failure",
    "xid-154-recovery": "NVRM: Xid (PCI:0000:3b:00): 154, GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)",
    "cuda-wrong-libcuda": "RuntimeError: Error 804: forward compatibility was attempted on non supported HW",
    "imex-not-connected": "NCCL WARN MNNVL (cliqueSize 8) is available but not working on this system. Check the IMEX configuration",
    "nvls-bind-failed": "NCCL WARN Failed to bind NVLink SHARP (NVLS) Multicast memory of size 9",
    "gpu-memory-changed": "AssertionError: Error in memory profiling. Initial free memory 9 GiB, current free memory 10 GiB.",
    "hsa-out-of-resources": "Queue 0x1 aborting with error : HSA_STATUS_ERROR_OUT_OF_RESOURCES: no resources",
    "gpu-ipc-failed": "p2p.cc:1 NCCL WARN hipIpcGetMemHandle failed : invalid argument",
    "imex-not-permitted": "alloc.h:1 NCCL WARN Cuda failure 800 'operation not permitted'",
    "pinned-memory-failed": "NCCL WARN Failed to CUDA host alloc 9 bytes",
    "cublas-failed": "RuntimeError: CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`",
    "driver-not-loaded": "nvidia-container-cli: initialization error: nvml error: driver not loaded",
    "gpu-busy": "RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable",
    "remote-code-blobs": "FileNotFoundError: [Errno 2] No such file or directory: '/hub/models--a--b/blobs/c.py'",
    "weights-do-not-match": "ValueError: Following weights were not initialized from checkpoint: {'a'}",
    "too-many-tasks": "RuntimeError: can't start new thread",
    "path-not-writable": "OSError: [Errno 30] Read-only file system: '/cache'",
    "stale-file-handle": "OSError: [Errno 116] Stale file handle: '/cache/a'",
    "name-not-resolved": "socket.gaierror: [Errno -2] Name or service not known",
    "rdma-registration-failed": "NCCL WARN Call to ibv_reg_mr_iova2 failed with error Invalid argument",
    "rdma-provider-abi": "libibverbs: Warning: Driver x does not support the kernel ABI of 2 (supports 1 to 1)",
    "efa-error": "NCCL WARN NET/OFI Request 0x1 completed with error. RC: 5.",
    "nccl-no-network": "NCCL WARN Failed to initialize any NET plugin",
    "nccl-mixed-link-layers": "NCCL WARN NET/IB : Attempted to connect incompatible devices: a and b.",
    "nccl-hosts-differ": "NCCL WARN Mismatched NCCL version detected : rank 0 version 1 rank 8 version 2",
    "nccl-no-algorithm": "NCCL WARN Error : no algorithm/protocol available for function AllGather",
    "dspark-across-stages": "ValueError: DSpark needs every auxiliary hidden state on the last pipeline stage.",
    "nccl-topology-file": "NCCL WARN XML Parse : Unexpected EOF",
    "nccl-peer-access": "NCCL WARN failed to peer with device 1(=2): 217 no peer access",
    "rdma-port-failed": "NCCL WARN NET/IB : mlx5_0:1 async fatal event: local catastrophic error",
    "ray-placement": "RuntimeError: Every node should have a unique IP address. Got 2 nodes",
    "library-abi-mismatch": "ImportError: /vllm/_C.so: undefined symbol: _ZN3c10",
    "batch-smaller-than-block": "  Assertion failed, In Mamba cache align mode, block_size (9) must be <= max_num_batched_tokens (8).",
    "vllm-port-is-a-uri": "ValueError: VLLM_PORT 'tcp://192.0.2.1:1' appears to be a URI.",
    "cuda-after-fork": "RuntimeError: Cannot re-initialize CUDA in forked subprocess.",
    "cuda-error": "torch.AcceleratorError: CUDA error: unknown error",
    "head-lost": "[c10d] recvValue failed on SocketImpl(fd=9): Failed to recv, got 0 bytes.",
    "compiler-error": f"gemm.cuh(120): error: identifier is undefined\n{DEAD}",
    "flashinfer-mnnvl-retries": "No workspace: [fd_exchange] timed out connecting to /tmp/fd.sock.\n" * 5,
    "structured-output-rejected": "Failed to advance FSM for request a for tokens 1.\n" * 3,
    "native-error": "LLVM ERROR: Cannot select",
    "library-error": f"NCCL WARN Message truncated : received 9 bytes instead of 8\n{DEAD}",
}
# Each is harmless until the failure after it.
WARNINGS = {
    "ucx-no-gpu-transport": ("UCX  WARN  transport 'cuda_copy' is not available, please use one or more of: tcp", "nixl-backend-error"),
    "ucx-unknown-device": ("UCX  WARN  network device 'mlx5_9:1' is not available, please use one or more of: 'lo'", "nixl-backend-error"),
    "flashinfer-download-retried": ("flashinfer.jit: Max retries reached. Download failed.", "collective-timeout"),
    "header-missing": ("a.c:1:10: fatal error: Python.h: No such file or directory", "kernel-build-failed"),
    "aiter-config-lock": ("[aiter] waiting for baton release at /tmp/aiter_configs/a.csv.lock", "collective-timeout"),
    "aiter-build-lock": ("[aiter] waiting for baton release at /aiter/jit/build/lock_a", "workers-stuck"),
    "cdi-spec-too-new": ('failed to parse CDI Spec "a.yaml": json: unknown field "b"', "container-not-started"),
    "efa-plugin-failed": ("NCCL WARN NET/OFI aws-ofi-nccl initialization failed", "nccl-no-network"),
    "nvshmem-no-peermem": ("ibgda.cpp:1: neither nv_peer_mem, or nvidia_peermem detected.", "nvshmem-no-transport"),
    "rdma-device-closed": ("NCCL WARN NET/IB : Unable to open device mlx5_0", "nccl-error"),
}  # fmt: skip


def reported():
    with shared("failures.tsv").open(newline="") as file:
        return {
            row["id"]: row["signature"]
            for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        }


def test_every_reported_failure_is_named_alone_and_amid_its_echoes(tmp_path):
    for name, line in reported().items():
        if line.startswith("no message"):
            assert UNLOGGED[name] is None or UNLOGGED[name] in signatures()
            continue
        assert causes(tmp_path, n1=[line]) == [(name, "n1")]
        assert causes(tmp_path, n1=[*serves(), line, *statistics(30) * 9]) == [(name, "n1")]
        if signatures()[name].kind != "slow":
            head = [*loads(), *raised(DEAD, at=9, process="APIServer")]
            assert causes(tmp_path, n1=head, n2=raised(f"RuntimeError: {line}", at=9)) == [(name, "n2")]


@pytest.mark.parametrize("name", LINES)
def test_the_other_signatures(name, tmp_path):
    assert causes(tmp_path, n1=[*loads(), LINES[name]]) == [(name, "n1")]


def test_every_signature_is_tested_and_can_pass_the_prefilter():
    assert {name for name, found in signatures().items() if found.phrases} <= {*LINES, *WARNINGS, *reported()}
    assert min(map(len, keywords())) >= 4


@pytest.mark.parametrize("name", WARNINGS)
def test_a_warning_is_the_cause_only_of_what_it_explains(name, tmp_path):
    line, symptom = WARNINGS[name]
    assert causes(tmp_path, n1=[*loads(), line]) == []
    first, *others = causes(tmp_path, n1=[*loads(), line, LINES[symptom]])
    assert first == (name, "n1")
    assert others == ([] if signatures()[symptom].kind == "error" else [(symptom, "n1")])
    assert causes(tmp_path, n1=[*loads(), line, LINES["bad-flag"]]) == [("bad-flag", "n1")]


def test_the_knowledge_is_well_formed():
    for found in signatures().values():
        assert found.source or not found.phrases or found.kind == "native", found.id
        assert set(found.explains) <= set(signatures()), found.id
        for each in found.candidates:
            assert each.tell or each.shown_by, found.id
        conditions = [found.needs, *(own for each in found.candidates for own in (each.needs, each.shown_by))]
        for name, test in (pair for own in conditions for tests in own for pair in tests.items()):
            assert name in FACT_NAMES or name.isidentifier(), found.id
            re.compile(test)


def test_a_setting_that_a_fix_turns_on_is_marked_so_that_it_can_be_left_out():
    unmarked = re.compile(r"(?:\b[Ss]et|\b[Aa]dd|Launch with) (?:[A-Z_]+=|--[a-z-]+(?: [A-Z]| to k3prov))")
    for found in signatures().values():
        for fix in (found.fix, *(each.fix for each in found.candidates)):
            assert not unmarked.search(fix), found.id
            for setting in re.findall("`([^`]+)`", fix):
                words = setting.split(" ") if setting.startswith("-") else ["--env", setting]
                assert command_settings(words).has(setting) and not command_settings(["x"]).has(setting)


def test_an_xid_is_a_cause_if_nvidia_prescribes_a_reset(tmp_path):
    with shared("field/hosts/xid-actions.tsv").open(newline="") as file:
        actions = {row["xid"]: row["immediate_action"] for row in csv.DictReader(file, delimiter="\t")}
    named = {code for code in actions if causes(tmp_path, n1=[f"NVRM: Xid (PCI:0000:3b:00): {code}, pid=1"])}
    assert named >= {code for code, action in actions.items() if action in ("RESET_GPU", "RESTART_BM")}
    # A contained ECC error ends the application, so it is that failure's cause.
    assert {code for code in named if actions[code] in ("IGNORE", "RESTART_APP")} == {"94"}


def test_fixes_name_variables_that_exist():
    documented = "".join(page.read_text() for page in (ROOT / "docs").rglob("*.md"))
    for found in signatures().values():
        texts = [text for each in found.candidates for text in (each.cause, each.tell, each.fix)]
        for variable in re.findall(r"k3prov_\w+", " ".join([found.cause, found.fix, *texts])):
            assert f"`{variable}`" in documented, found.id


def test_of_the_real_captures_only_the_xid_is_a_failure():
    captures = [
        path for path in shared("captures").rglob("*") if path.is_file() and path.stat().st_size > 200
    ]
    found = {
        path.name: [match.signature.id for match in own] for path in captures if (own := causes_in(path))
    }
    assert found == {"dmesg-xid-119.log": ["xid-119-gsp-timeout"]}
