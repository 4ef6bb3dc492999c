# Output tokens a second that others have published for the MXFP4 Kimi K3 on vLLM. k3prov measured none of them.
# Each entry is one benchmark, so its results compare with one another and with no others. A result is the
# best of its sweep over concurrency. `settings` are those that set it apart from a plain launch.

- hardware: h200
  interconnect: rdma
  vllm: 0.1.dev19262
  input_tokens: 1000
  output_tokens: 1000
  repository: mnmehta/kimi-k3
  commit: 0c170c5
  results:
    - {shape: TP16, gpus: 16, concurrency: 512, tokens_per_s: 437.46,
       path: bench-results/conc-sweep-real-1000-1000/conc-512.json}
    - {shape: TEP16, gpus: 16, concurrency: 512, tokens_per_s: 379.38,
       path: bench-results/conc-sweep-tep-1000-1000/conc-512.json}
    - {shape: TP8 x DP2, gpus: 16, concurrency: 16, tokens_per_s: 84.96,
       path: bench-results/conc-sweep-dp2-1000-1000/conc-16.json}
    - {shape: TP8 x PP2, gpus: 16, concurrency: 512, tokens_per_s: 2202.21,
       path: bench-results/conc-sweep-pp2-1000-1000/conc-512.json}
    - {shape: TP8 x PP2, settings: [humming], gpus: 16, concurrency: 512, tokens_per_s: 3804.22,
       path: bench-results/conc-sweep-pp2-humming-1000-1000/conc-512.json}
    # The decode layout is in that repository's configs/layers/strategy-pd.yaml.
    - {shape: TEP16, prefill: TEP16, gpus: 32, concurrency: 256, tokens_per_s: 229.47,
       path: bench-results/conc-sweep-pd-1000-1000/conc-256.json}

- hardware: mi355x
  vllm: 0.29.0
  input_tokens: 1024
  output_tokens: 128
  repository: amp-pbc/kimi-k3-mi355x
  commit: 29025bb
  path: docs/benchmarks/dcp-2026-09-16.md
  results:
    - {shape: TP8, gpus: 8, concurrency: 8, tokens_per_s: 294.78}
    - {shape: TP8, settings: [DCP8], gpus: 8, concurrency: 8, tokens_per_s: 267.84}

- hardware: b300
  interconnect: rdma
  vllm: nightly 2026-10
  input_tokens: 1024
  output_tokens: 2048
  note: decode's rate while full, over EFA, with a patched image
  repository: whn09/kimi-k3-vllm
  commit: c42c3ac
  path: results/compare.md
  results:
    - {shape: DEP16, prefill: TEP16, settings: [deepep_v2], gpus: 32, concurrency: 1024, tokens_per_s: 11371}
    - {shape: DEP16, prefill: TEP16, gpus: 32, concurrency: 1024, tokens_per_s: 10985}
    - {shape: TEP16, prefill: TEP16, gpus: 32, concurrency: 1024, tokens_per_s: 7365}

# The lengths of these two are in the post's commands, under "Reproduce our benchmark".
- hardware: gb300
  interconnect: nvlink
  vllm: day 0
  input_tokens: 8192
  output_tokens: 1024
  note: one user's rate, far below an engine's peak
  repository: vllm-project/vllm-project.github.io
  commit: c3a01c4
  path: _posts/2026-07-27-k3.md
  results:
    - {shape: TP8, gpus: 8, concurrency: 1, tokens_per_s: 111}
    - {shape: TP16, gpus: 16, concurrency: 1, tokens_per_s: 118}

- hardware: gb300
  interconnect: nvlink
  vllm: day 0
  input_tokens: 10240
  output_tokens: 1536
  note: one user's rate on SPEED-Bench, since DSpark's gain depends on the prompts
  repository: vllm-project/vllm-project.github.io
  commit: c3a01c4
  path: _posts/2026-07-27-k3.md
  results:
    - {shape: TP8, settings: [dspark], gpus: 8, concurrency: 1, tokens_per_s: 331}
    - {shape: TP16, settings: [dspark], gpus: 16, concurrency: 1, tokens_per_s: 370}
