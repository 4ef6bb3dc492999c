# Settings that vLLM, the router or the gateway reject.

bad-flag:
  phrases: ["error: unrecognized arguments", "error: argument ", "error: the following arguments are required", "error: ambiguous option", "error: unexpected argument", "error: invalid value"]
  pattern: '(^|\s)error: '
  cause: The program in this image does not accept a flag, or its value.
  fix: Correct it in k3prov_extra_args, or use the image that the recipe was written for. k3prov plan shows every flag.
  source: the messages of argparse and clap
kv-cache-too-small:
  phrases: [larger than the available KV cache memory, larger than the maximum number of tokens that can be stored in KV cache, To serve at least one request with the model]
  cause: The KV cache cannot hold even one request of the full context length.
  fix: Lower k3prov_max_model_len (--max-model-len) to the estimate in the line, or choose a layout with more cache from k3prov plan --compare.
  source: https://github.com/vllm-project/tpu-inference/pull/223
no-memory-for-cache:
  phrases: [No available memory for the cache blocks, not enough GPU memory available to serve even a single token]
  cause: The weights and activations leave no GPU memory for a KV cache.
  fix: Raise --gpu-memory-utilization, lower --max-num-batched-tokens, or choose another layout from k3prov plan --compare.
  source: vllm-project/vllm, v1/core/kv_cache_utils.py
context-too-long:
  phrases: [is greater than the derived max_model_len]
  cause: The requested context length is longer than the model's own.
  fix: Lower k3prov_max_model_len (--max-model-len) to the derived value in the line, or less.
  source: vllm-project/vllm, config/model.py
ranks-disagree:
  phrases: [must use --headless, must not use --headless, should not be called on follower node, Configuration mismatch detected for engine, unexpected data parallel rank]
  cause: The ranks of one engine were launched with flags that do not go together.
  fix: Give all its hosts the same k3prov_extra_args, and turn off k3prov_verbatim, so that followers get --headless where they need it.
  source: vllm-project/vllm, v1/engine/utils.py
bad-parallel-size:
  kind: error
  phrases: [must be divisible by, is not divisible by, larger than the number of available GPUs, exceeds the total number of available, "must be equal to the tensor_parallel_size"]
  pattern: 'error: \d+ is not divisible by \d+$|parallel|partition|quantization block|tp.size|ep size|world.size|nnodes|available'
  cause: The model or the available GPUs cannot be divided by the requested parallel sizes.
  fix: Choose a layout from k3prov plan --compare.
  source: vllm-project/vllm, config/parallel.py and distributed/utils.py
library-abi-mismatch:
  kind: error
  phrases: ["undefined symbol: ", "' not found (required by", "'_OpNamespace' '"]
  cause: A compiled library in the image did not load. It was built against another version of PyTorch, CUDA, NCCL or the C library than the one that is loaded.
  fix: Use the recipe's image unchanged, and keep other builds out of LD_LIBRARY_PATH and LD_PRELOAD.
  source: the messages of glibc's loader
missing-library:
  kind: error
  phrases: ["ModuleNotFoundError: ", "ImportError: ", cannot open shared object file, backend is not available, DeepGEMM backend is unavailable]
  general: true
  cause: The image lacks a library that this launch needs, or has one of the wrong version.
  fix: Use the recipe's image, or turn off the feature or backend that needs the library.
  source: the messages of Python; vllm-project/vllm, utils/flashinfer.py and utils/deep_gemm.py
batch-smaller-than-block:
  kind: error
  phrases: [In Mamba cache align mode]
  pattern: max_num_batched_tokens
  cause: With prefix caching of recurrent state, a batch must hold a whole block, and --max-num-batched-tokens is smaller.
  fix: Raise --max-num-batched-tokens to at least the block size in the line.
  source: https://github.com/vllm-project/vllm/pull/36734
vllm-port-is-a-uri:
  kind: error
  phrases: [appears to be a URI]
  cause: VLLM_PORT holds a URI. Kubernetes sets it so in every pod beside a service that is named vllm.
  fix: Rename that service, set enableServiceLinks to false, or unset the variable.
  source: vllm-project/vllm, envs.py
cuda-after-fork:
  kind: error
  phrases: [Cannot re-initialize CUDA in forked subprocess]
  cause: Something, often a plugin, used the GPU before vLLM forked its workers.
  fix: Set `VLLM_WORKER_MULTIPROC_METHOD=spawn` in k3prov_extra_env.
  source: PyTorch, torch/cuda/__init__.py
structured-output-rejected:
  kind: degraded
  min_count: 3
  phrases: [Failed to advance FSM]
  cause: The grammar of a structured output or a forced tool call rejects tokens that the engine sampled, so those requests fail.
  fix: Turn off speculative decoding or async scheduling if the launch has them, choose another backend in --structured-outputs-config, or move to a later image.
  source: vllm-project/vllm, v1/structured_output/backend_xgrammar.py
invalid-setting:
  kind: error
  phrases: ["Value error, ", "Assertion failed, "]
  general: true
  cause: vLLM refuses its configuration, for the reason in the line.
  fix: Correct that setting in the inventory. k3prov plan shows every flag, and where it came from.
  source: vllm-project/vllm, config/
gateway-configuration:
  phrases: ["[emerg]"]
  cause: nginx refuses its configuration or its certificate.
  fix: The line names the file. Correct the certificate or key in the inventory, and apply again.
  source: the messages of nginx
balancer-cannot-start:
  phrases: ["Fatal errors found in configuration", "Some protocols failed to start their listeners"]
  cause: HAProxy cannot take its port, or refuses its configuration.
  fix: Run k3prov check for the ports. An image in k3prov_balancer_image needs HAProxy 2.6 or newer.
  source: the messages of HAProxy
