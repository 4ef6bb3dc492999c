# What a failure looks like from outside. These are named only where no log holds anything better.

engine-ready-timeout:
  kind: symptom
  phrases: [Timed out waiting for engine core processes to start, Timed out waiting for engines to send]
  cause: Loading and warming up took longer than vLLM waits, which is 600 s unless told otherwise.
  fix: Raise k3prov_ready_timeout, which sets VLLM_ENGINE_READY_TIMEOUT_S. If the weights had loaded, look for a rank that never started.
  source: https://github.com/vllm-project/vllm/pull/35616
collective-timeout:
  kind: symptom
  phrases: [Watchdog caught collective operation timeout, "RPC call to ", Engine iteration timed out, RayChannelTimeoutError, ms for recv operation, ms for send operation]
  pattern: timeout|timed out
  cause: A step took longer than the ranks wait for each other.
  fix: Restart the engine.
  source: PyTorch's NCCL watchdog; vllm-project/vllm, v1/executor/multiproc_executor.py
  candidates:
    - id: offload-step-too-slow
      cause: With KV offload, a long prompt in small chunks made one step restore more blocks than fit in the timeout.
      shown_by: {log.line: RPC call to, kv_connector: Offload, max_num_batched_tokens: '<8193', log.phase: serving}
      fix: Raise --max-num-batched-tokens; K3 failed so at 4096, and served at 16384. If it returns, diagnose every rank's log together.
      source: https://github.com/SemiAnalysisAI/InferenceX/commit/d3269db75
    - cause: A rank died, a link failed, or a rank hung, often from a bug of the build.
      tell: Diagnose every rank's log together, and run k3prov check --deep for a bad GPU or link.
      fix: Restart the engine, with a spare in place of a host that fails. If it hangs again on sound hosts, try a later image.
    - cause: With KV offload, a long prompt in small chunks makes one step very slow.
      needs: {log.line: RPC call to, kv_connector: 'Offload|LMCache|Mooncake', max_num_batched_tokens: '!>16383'}
      tell: The launch has k3prov_kv_offload, and long prompts were being served.
      fix: Raise --max-num-batched-tokens; K3 failed so at 4096, and served at 16384.
    - cause: A worker compiled kernels for longer than the timeout.
      tell: The log shows a compilation at that time, or it is the image's first launch on the host.
      fix: Launch again, since compiled kernels are kept, or raise VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS.
cuda-error:
  kind: error
  opaque: true
  phrases: ["CUDA error: unknown error", "HIP error: unknown error", CUDA unknown error]
  cause: The GPU's runtime failed, and does not say why.
  fix: Run k3prov check, and read the host's journalctl -k for an Xid or an amdgpu error.
  source: the messages of CUDA and ROCm
nccl-error:
  kind: symptom
  phrases: ["NCCL error: unhandled", "NCCL error: internal", "NCCL error: invalid", ncclSystemError, ncclUnhandledCudaError, ncclInternalError, ncclInvalidUsage, "NCCL error in:"]
  pattern: '^(?!.*remote process exit)'
  opaque: true
  cause: NCCL failed, and logs the reason only with NCCL_DEBUG.
  fix: Launch with `NCCL_DEBUG=WARN` in k3prov_extra_env, and diagnose again. k3prov check --deep runs an all-reduce without vLLM.
  source: the messages of NCCL and PyTorch
worker-died:
  kind: symptom
  opaque: true
  phrases: [died unexpectedly, ActorDiedError]
  pattern: 'worker|actor'
  cause: A worker process exited without a message.
  fix: Restart the engine, since one rank cannot rejoin.
  source: https://github.com/SemiAnalysisAI/InferenceX/commit/f03898560
  candidates:
    - cause: The host ran out of main memory, and the kernel killed the worker. A pinned pool for KV offload is the usual reason.
      tell: The host's journalctl -k has "Out of memory".
      fix: Shrink the pool of k3prov_kv_offload, or stop other work on the host. Then restart the engine.
    - cause: It crashed in native code, or its GPU failed.
      tell: The host's journalctl -k has a segfault or an Xid.
      fix: Run k3prov check, and if the GPUs are sound, try another image.
health-200-while-hung:
  kind: stall
  min_count: 3
  phrases:
    - "Avg prompt throughput: 0.0 tokens/s, Avg generation throughput: 0.0 tokens/s, Running: "
    - "Avg prompt tput: 0.0 toks/s, Avg generation tput: 0.0 toks/s, Reqs Running: "
  pattern: 'running: [1-9]'
  cause: The engine has requests and produces no tokens, though /health may still answer 200. Its ranks are most likely deadlocked.
  fix: Restart the engine. If it hangs again at once, reboot its hosts and run k3prov check --deep.
  source: https://github.com/vllm-project/vllm/issues/45094
workers-stuck:
  kind: stall
  min_count: 5
  phrases: [No available shared memory broadcast block found, No available block found in]
  cause: The engine has waited for its workers for minutes. They are hung, unless they are still compiling kernels.
  fix: On a first launch, wait. Otherwise restart the engine, and run k3prov check --deep if it hangs again.
  source: vllm-project/vllm, distributed/device_communicators/shm_broadcast.py
# PyTorch warns of this every second on a follower whose head is gone, and never stops.
head-lost:
  kind: secondary
  fatal_warning: true
  phrases: [recvValue failed on SocketImpl, sendBytes failed on SocketImpl, '"should dump" flag on TCPStore']
  cause: The engine's head, which holds the ranks' rendezvous, went away. The cause is in its log.
  fix: Diagnose the logs of all ranks together. Then restart the whole engine, since one rank cannot rejoin.
  source: https://github.com/vllm-project/vllm/issues/32136
peer-lost:
  kind: secondary
  phrases: [Connection closed by peer, Connection reset by peer, Connection closed by remote peer, remote process exit, ncclRemoteError, "Broken pipe", "failed to recv, got 0 bytes", Connection was likely closed]
  pattern: gloo|nccl|c10d|tcpstore|runtimeerror|dist\w+error
  cause: Another rank of the engine went away. The cause is in that rank's log.
  fix: Diagnose the logs of all ranks together.
  source: the messages of Gloo, NCCL and PyTorch
engine-died:
  kind: secondary
  phrases:
    - EngineDeadError
    - Engine core initialization failed
    - WorkerProc initialization failed
    - Engine process failed to start
    - "RuntimeError: Executor failed"
    - "RuntimeError: cancelled"
    - died unexpectedly
    - died with exit code
    - engine core exited unexpectedly
    - process failed during
    - "vllm.model_executor.models.registry']' returned non-zero"
    - Error raised in subprocess
    - failed to be inspected
  opaque: true
  cause: The engine's core ended, and this log does not say why. It was killed, or the cause is in another rank's log or further up.
  fix: Diagnose the whole logs of all ranks together, and look in each host's journalctl -k for "Out of memory" or an Xid.
  source: vllm-project/vllm, v1/engine
exited:
  kind: secondary
  phrases: [Main process exited, Control process exited, Exited with exit code]
  pattern: 'status=(?!0/|143/|15/term)|exited with exit code (?!143)'
  opaque: true
  cause: The service exited with an error, and logged nothing that k3prov knows.
  fix: This is the last line that it printed. k3prov logs -n 1000 shows what led to it.
  source: the messages of systemd and Slurm

# No line matches these. The scan, or the state of the hosts, leads to them.
exception:
  kind: error
  general: true
  cause: This is the first exception. k3prov has no signature for it.
  fix: Read its traceback in the log, and search the issues of the library that raised it. If the image, a flag or the layout has just changed, change it back.
  candidates:
    - id: attention-metadata-missing
      shown_by: {log.line: '^KeyError: .[\w.]+\.\d+\.[\w.]*(attn|mixer).$', log.frames: 'forward[^\n]*$'}
      cause: A layer ran without its attention metadata. That is a bug of this build of vLLM.
      fix: Use another build, such as the recipe's pinned image.
      source: https://github.com/vllm-project/vllm/pull/53584
    - id: weights-do-not-match
      shown_by: {log.line: '^KeyError: .[\w.]+\.\w*(weight|scale|bias)\w*.$', log.frames: 'load_weights[^\n]*$'}
      cause: The checkpoint has a tensor that this build does not expect for the model and its quantization.
      fix: Use the image that the recipe names for this checkpoint, and check k3prov_variant and k3prov_revision.
    - id: too-many-tasks
      shown_by: {log.line: '^BlockingIOError', log.frames: 'popen_\w+\.py[^\n]*$'}
      cause: No more processes could be created. The container or its user is at its limit on tasks.
      fix: Raise --pids-limit in k3prov_container_args, and nproc in k3prov_ulimits.
    - id: weights-do-not-match
      shown_by: {log.line: '^AssertionError:?$|shape|size', log.frames: '(weight_loader|load_\w+_weight|_load_w\d+)\w* [^\n]*$'}
      cause: A tensor of the checkpoint has another shape than this build expects for the model, its quantization and this TP size.
      fix: Use the image that the recipe names for this checkpoint, check k3prov_variant, or try another layout.
    - id: symmetric-memory-failed
      shown_by: [{log.line: CUDA driver error, log.frames: symm_mem|_symmetric_memory}, {log.line: 'CUDA driver error: invalid device ordinal'}]
      cause: PyTorch could not set up symmetric memory between the GPUs, which takes working peer access or multicast.
      fix: Run k3prov check, which shows NVLinks and the fabric. `VLLM_ALLREDUCE_USE_SYMM_MEM=0` in k3prov_extra_env does without it.
      source: https://github.com/vllm-project/vllm/issues/26525
    - id: allreduce-fusion-failed
      shown_by: {log.line: CUDART error, log.frames: 'flashinfer/comm/'}
      cause: FlashInfer's fused all-reduce could not share memory between the GPUs. Its trtllm backend does not reach across hosts.
      fix: Turn it off, with `VLLM_ALLREDUCE_USE_FLASHINFER=0` and `-cc.pass_config.fuse_allreduce_rms=false`.
      source: https://github.com/flashinfer-ai/flashinfer/issues/2006
    - id: kernel-cache-damaged
      shown_by: {log.line: 'JSONDecodeError|UnpicklingError|EOFError', log.frames: '_inductor/|triton/(runtime|compiler)/|compilation/caching'}
      cause: The cache of compiled kernels holds a damaged entry, as when two launches write to it at once.
      fix: Stop the engine, delete /var/cache/k3prov or whichever folder holds the cache, and launch again.
      source: https://github.com/vllm-project/vllm/issues/31199
    - id: shm-too-small
      shown_by: {log.line: '^OSError: \[Errno 14\]', log.frames: 'shared_\w*region\.py'}
      cause: The pool for KV offload is larger than the free space in /dev/shm.
      fix: Shrink the pool of k3prov_kv_offload, or free or enlarge the host's /dev/shm. k3prov check shows it under host.shm.
      source: https://github.com/vllm-project/vllm/issues/46949
    - id: output-parser-failed
      shown_by: {log.frames: 'vllm/(\S*tool_parsers|reasoning)/\w+_parser\.py[^\n]*$', log.phase: serving}
      cause: The parser of tool calls or reasoning fails on the model's output, so those answers lose their calls.
      fix: Make sure that --tool-call-parser and --reasoning-parser are the model's own, or move to a later image. k3prov smoke tests them.
      source: https://github.com/vllm-project/vllm/issues/32436
    - id: not-supported
      shown_by: {log.line: '^(ValueError|NotImplementedError|AssertionError|RuntimeError): [^\n]*(not (yet |currently )?(supported|support |compatible|implemented)|only support|incompatible with|unsupported)'}
      cause: This build does not support something that the launch asks for. The line says what.
      fix: Turn that off, or choose another backend or a later image. k3prov plan shows every flag, and where it came from.
    - id: torch-compile-failed
      shown_by: {log.line: '^torch\._(dynamo|inductor)\.exc\.'}
      cause: torch.compile could not compile the model. The rest of the line says why.
      fix: Use the recipe's image, or another backend for the layer in the traceback. `--enforce-eager` does without compiling, at a cost in speed.
      source: PyTorch, torch/_dynamo/exc.py and torch/_inductor/exc.py
rank-stopped:
  kind: symptom
  cause: This rank was told to stop, and the others cannot continue without it.
  fix: Run k3prov apply, which starts the whole engine again. To stop an engine, use k3prov down.
rank-silent:
  kind: symptom
  cause: The other ranks lost a peer, and this is the one whose log holds no error. It was most likely killed, or its host went down.
  fix: Look in that host's journalctl -k for "Out of memory", an Xid or a reboot. Then restart the engine.
host-unreachable:
  kind: symptom
  cause: The host does not answer, so its log could not be read. An engine cannot serve without one of its hosts.
  fix: Bring the host back, or replace it with a spare and apply.
log-unread:
  kind: symptom
  cause: The host answers, but its journal could not be read, so the diagnosis lacks this rank.
  fix: Connect as root or pass -b, and diagnose again.
