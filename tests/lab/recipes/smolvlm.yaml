---
meta:
  title: SmolVLM 256M Instruct
  slug: smolvlm-256m-instruct
  provider: HuggingFaceTB
  description: A model that reads images, and is small enough for the lab to serve on a CPU.
  tasks: [multimodal]

model:
  model_id: HuggingFaceTB/SmolVLM-256M-Instruct
  docker_image: localhost/k3prov-lab/vllm:cpu
  min_vllm_version: "0.32.0"
  architecture: dense
  base_args: [
    --enforce-eager, --max-model-len, "4096", --dtype, float32,
    # Cut into tiles, one image would take many times as long.
    --mm-processor-kwargs, '{"do_image_splitting":false}',
  ]
  # For the reasons given in smollm2.yaml.
  base_env: {VLLM_NO_USAGE_STATS: 1, VLLM_CPU_KVCACHE_SPACE: 1, VLLM_CPU_OMP_THREADS_BIND: nobind, OMP_NUM_THREADS: 1}

variants:
  default: {precision: bf16, vram_minimum_gb: 1}

compatible_strategies: [single_node_tp]
