# The host, the container, and the files of the model.

wrong-image-architecture:
  phrases: [exec format error, no matching manifest for linux/]
  cause: The image is for another CPU architecture than the host's, such as amd64 on a GB200 or GB300 tray, which is arm64.
  fix: Set k3prov_image to a tag that has the host's architecture.
  source: https://github.com/vllm-project/aibrix/issues/2054
disk-full:
  phrases: [No space left on device, Disk quota exceeded]
  pattern: '^(?!.*(/dev/shm|shared memory))'
  cause: A disk is full. K3's weights alone take about 1.56 TB.
  fix: Free space, or set k3prov_model_path to a volume with enough free space, and run k3prov stage.
  source: https://github.com/huggingface/diffusers/issues/4957
shm-too-small:
  phrases: [Error while creating shared memory segment, failed to extend /dev/shm, No space left on device, Insufficient space in /dev/shm]
  cause: /dev/shm is too small for NCCL and vLLM, or full. Without the host's, a container has 64 MB.
  fix: Run the container with `--ipc host`, as k3prov does, or with a larger --shm-size. Free or enlarge the host's /dev/shm.
  source: https://github.com/NVIDIA/nccl/issues/342
host-out-of-memory:
  phrases: ["Out of memory: Killed process", "out of memory: Killed process", killed by the OOM killer, "result 'oom-kill'", OOMKilled, oom-kill event, oom_kill event, node running low on memory, "can't allocate memory: you tried to allocate"]
  cause: The host or the container ran out of main memory.
  fix: Stop other work on the host, raise the container's limit, or shrink what vLLM keeps in main memory, such as k3prov_kv_offload.
  source: the messages of Linux, systemd and Slurm
image-missing:
  phrases: [pull access denied, manifest unknown, "No such image", image not known]
  cause: The host does not have the image, and could not pull it.
  fix: Check k3prov_image and the registry's credentials, and run k3prov stage.
  source: the messages of Docker and Podman
docker-down:
  phrases: [Cannot connect to the Docker daemon, failed to connect to the docker API]
  cause: Docker's daemon is not running.
  fix: Start it with systemctl start docker; journalctl -u docker says why it stopped.
  source: the messages of Docker
ulimit-refused:
  phrases: [error setting rlimit, "setrlimit `RLIMIT"]
  cause: The container engine may not raise a limit as high as the launch asks.
  fix: Raise the limit for the engine's service, or lower it in k3prov_ulimits.
  source: the messages of runc and crun
container-not-started:
  kind: symptom
  phrases: [Error response from daemon, OCI runtime, "Error: crun:", "Error: statfs", "unknown flag: --", "Failed at step EXEC", executable file not found]
  pattern: '^(?!.*(already allocated|already in use))'
  cause: The container could not be started, so vLLM never ran.
  fix: The line says what the container engine objects to. Look at k3prov_container_args and k3prov_image; k3prov plan --shell prints the command.
  source: the messages of Docker and Podman
too-many-files:
  kind: error
  phrases: [Too many open files]
  source: https://github.com/SemiAnalysisAI/InferenceX/pull/2140
  cause: The process has used up its file descriptors.
  fix: Raise nofile in k3prov_ulimits.
too-many-tasks:
  phrases: [pthread_create failed, "can't start new thread", Thread creation failed, failed to spawn thread, Resource temporarily unavailable]
  pattern: '^(?!.*not permitted).*(pthread_create|new thread|thread creation|spawn thread|thread.?pool|fork: |what\(\): +resource)'
  cause: No more threads or processes could be created. The container or its user is at its limit on tasks.
  fix: Raise --pids-limit in k3prov_container_args, where Podman's default is 2,048, and nproc in k3prov_ulimits. OMP_NUM_THREADS and OPENBLAS_NUM_THREADS lower the need.
  source: https://github.com/vllm-project/vllm/issues/1320; https://github.com/podman-container-tools/podman/issues/25703
path-not-writable:
  kind: error
  phrases: ["PermissionError: [Errno 13]", Read-only file system]
  cause: The container's user may not write or read the path in the line.
  fix: Correct that path's owner or mount, or point the cache that it belongs to at a folder that can be written.
  source: the messages of Linux
stale-file-handle:
  kind: error
  phrases: [Stale file handle]
  cause: A file on a network filesystem was replaced while it was in use, as when hosts share a cache of compiled kernels.
  fix: Keep each host's caches, such as TRITON_CACHE_DIR, on its own disk. If the file is among the weights, mount the share again.
  source: https://github.com/opendatahub-io/distributed-workloads/pull/844
name-not-resolved:
  kind: error
  phrases: [Name or service not known, Temporary failure in name resolution]
  cause: A host name does not resolve in the container.
  fix: If it is a rank's, use addresses in k3prov_address, or add the name to /etc/hosts. If it is a server on the internet, run k3prov stage first, so that the launch needs none.
  source: the messages of glibc
process-killed:
  phrases: ["Main process exited", died unexpectedly, died with exit code, exited with code 137, " Killed  ", "srun: error: "]
  pattern: 'status=(137|9/kill)|exit code:? -9\b|code 137|\d killed  |tasks? [\d,-]+: killed'
  cause: The process was ended with SIGKILL, by the kernel's OOM killer or by someone else.
  fix: Look for "Out of memory" in the host's journalctl -k. Then restart the engine, since one rank cannot rejoin.
  source: the messages of systemd and vLLM
native-crash:
  phrases: [Segmentation fault, "Fatal Python error: ", Segfault encountered, "Bus error", "Illegal instruction (core", "panicked at", "Main process exited", died unexpectedly]
  pattern: '^(?!.*(main process exited|died unexpectedly))|status=(13[2459]|11/segv|6/abrt)|exit code:? -(4|6|7|11)\b'
  opaque: true
  cause: A process crashed in native code.
  fix: The lines around this one show where. Try another image. A bus error mostly means a full /dev/shm or a weights file that changed while it was mapped.
  source: the messages of Python, systemd and vLLM
