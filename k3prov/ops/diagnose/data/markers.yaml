# Phrases that show the state of a run. Case does not matter.

# Lines that name errors, or quote a user's text, while nothing is wrong.
harmless:
  - "expandable_segments: memory mapping failed with OOM"
  - Found ulimit of
  - "non-default args:"
  - "with config: model="
  - Dumping scheduler
  - VLLMValidationError
  - maximum context length is
  - Received request
  - Generated response
  - Added request
  - "Initial free memory: "
  - "Error retrieving safetensors"
  - "Error retrieving file list"
  - "Failed to import Triton kernels"
  - "Unable to register cu"
  - "Search for `"
# Lines that list the launch's settings.
settings:
  - "non-default args:"
  - "with config: model="
  - " set by environment to "
start:
  - "Starting k3prov"
  - vLLM API server version
  - "█▄█▀ █" # the banner's line with the model
  - Launching vLLM
  - in headless mode
unit:
  - "Starting k3prov"
ready:
  - Application startup complete
  - OpenAI server is ready to accept requests # the Rust frontend
# The run has got past whatever it logged before, unless that killed a process.
milestone:
  - Starting to load model
  - Loading weights took
  - Model loading took
  - "GPU KV cache size:"
  - Resolved architecture
loading:
  - Starting to load model
  - Loading safetensors checkpoint shards
loaded:
  - Model loading took
  - "GPU KV cache size:"
# Workers are at work, so they do not wait for a lock.
busy:
  - "finish build ["
  - Dynamo bytecode transform time
  - Autotuning process
  - Capturing CUDA graph
# It has also got past its warnings. Followers never say more than this.
warm:
  - Graph capturing finished
  - "init engine (profile"
progress:
  - Avg generation throughput
  - Avg generation tput # the Rust frontend
# The exception that follows ends a process.
dying:
  - WorkerProc failed
  - WorkerProc hit an exception
  - EngineCore failed to start
  - EngineCore encountered a fatal error
  - EngineCore hit an exception
  - AsyncLLM output_handler failed
  - Exception in worker
  - Error executing method
  - Engine background task failed
  - Exception occurred while running API servers
  - Exception in thread nixl_handshake_listener # the engine waits for that thread for ever
# The exception that follows costs one request, or nothing.
handled:
  - Exception in ASGI application
  - Error in chat completion
  - Error in completion stream
  - Error in extracting tool call
  - Error trying to handle streaming tool call
  - Exception in thread
# The same, and it is the client's fault or of no consequence, however often it comes.
refused:
  - Exception ignored
  - Error in preprocessing prompt
  - An error occurred in `transformers` while applying chat template
  - Unexpected error pre-processing request
  - Error with model
  - "--- Logging error ---"
# One process passes on another's error.
relayed:
  - Worker failed with error
traceback:
  - Traceback (most recent call last)
frame:
  - '", line '
chain:
  - During handling of the above exception
  - The above exception was the direct cause
stop:
  - "Stopping k3prov"
  - "API server: shutdown triggered"
  - trigger received signal
  - Shutting down FastAPI HTTP server
  - KeyboardInterrupt
  - Received SIGTERM
  - SIGTERM received
  - "*** STEP " # Slurm has cancelled it
  - "*** JOB "
heap_corrupted:
  - corrupted size vs. prev_size
  - double free or corruption
  - corrupted double-linked list
one_node:
  - "nNodes 1 localRanks"
many_nodes:
  - "[send] via NET/"
# Words in the names of exceptions.
exception:
  - error
  - exception
  - failed
  - ".exc."
