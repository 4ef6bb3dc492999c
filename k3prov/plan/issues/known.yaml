# Launches that are known to fail, and what k3prov does about each.
# After a change, run `python -m tools.issue_table`, which writes the table in docs/reference/known-issues.md.
#
# When a row applies:
#   when          SUBJECT: PATTERN, all of which must hold. A list of patterns means any of them.
#   any           A list of such mappings, of which one must hold.
#   unless        The same, of which none may hold.
#   any_flag      --flag: PATTERN, of which one must hold. Those that do are named before `found`, and in `changes`.
#   vllm          "<0.28", ">=0.28 <0.31" or "all". A build of unknown version gets the correction, and a warning
#                 in place of a refusal. Leave it out where the version has no bearing.
#   pools_differ  A subject. The row is about prefill and decode engines that have different values for it.
#   A SUBJECT is a --flag, a --flag.key of its JSON, a VARIABLE, or one of FACTS in conditions.py.
#   A PATTERN is set, unset, on, off, ">N", "<N", or text in any case, in which * stands for anything.
#   "not A B" holds for a value that is set, and is neither A nor B.
#
# What happens: `happens`, with its `sources`.
#
# What k3prov does. Rows are corrected in order, and then those that still apply become findings.
#   correct       A site rule: flags, keys and variables with their new value, on, off, or null to drop one.
#   refuse, warn  The finding's id. Where sources conflict, warn.
#   found, need   The finding's words. {SUBJECT} in `found` gives the launch's value.
#   remove, fix   The advice: the flag or variable to take out, and anything else.
#   lacks         An API that the frontend does not serve. It is no finding: the plan's summary names it, with `fix`.

# The model and the image

k3-unsupported:
  when: {model: k3}
  vllm: "<0.27"
  unless: [{build: unknown}]
  happens: vLLM does not know K3's architecture.
  sources: ["vLLM model_executor/models/registry.py"]
  refuse: plan.version
  found: K3 on {image}
  need: vLLM 0.27.1 or newer
  fix: Set k3prov_image to a newer image, or unset it.

k31-unsupported:
  when: {model: k3.1}
  vllm: "<0.34"
  unless: [{gpu: amd}]
  happens: vLLM does not know K3.1's architecture.
  sources: ["vLLM model_executor/models/registry.py"]
  refuse: plan.version
  found: K3.1 on {image}
  need: vLLM 0.34 or newer
  fix: Set k3prov_image to a newer image.

k31-unsupported-on-amd:
  when: {model: k3.1, gpu: amd}
  vllm: "<0.35"
  happens: vLLM does not have K3.1's sparse attention for AMD GPUs.
  sources: ["vLLM models/kimi_k3/amd/dsa.py"]
  refuse: plan.version
  found: K3.1 on {gpu} with {image}
  need: vLLM 0.35 or newer
  fix: Set k3prov_image to a newer image.

k31-unverified:
  when: {model: k3.1}
  happens: Its rules and its fit come from K3's and from vLLM's source, and have met no launch of it.
  sources: ["vLLM models/kimi_k3/nvidia/dsa.py"]
  warn: plan.unverified
  found: K3.1, which is unverified
  need: a launch that has been seen to work
  fix: Try it on one engine, with k3prov smoke, before production.

k31-dense-attention:
  when: {model: k3.1, attention: set}
  unless: [{attention: [auto, "*SPARSE*"]}]
  happens: K3.1's attention is sparse, and vLLM refuses a dense backend for it.
  sources: ["vLLM v1/attention/backend.py"]
  correct: {--attention-backend: null}
  refuse: plan.backend
  found: the attention backend {attention} with K3.1
  need: a sparse backend, or vLLM's own choice
  remove: --attention-backend

# Pipeline parallelism

pp-newer-image:
  when: {model: k3, pp: ">1", pool: vllm, build: release}
  vllm: "<0.28"
  happens: &pp-breaks >-
    Before vLLM 0.28, a prompt longer than one batch kills the workers of a pipeline, or silently skips their KDA
    state.
  sources: &pp-sources ["vllm#50947", "vllm#50327"]
  correct: {image_tag: v0.32.0}

pp-long-prompts:
  when: {model: k3, pp: ">1"}
  vllm: "<0.28"
  unless: [{build: kimi-k3, gpu: blackwell}]
  happens: *pp-breaks
  sources: *pp-sources
  refuse: plan.pp_image
  found: &pp-found pipeline parallelism on {image}
  need: vLLM 0.28 or newer, as in the recipe kimi-k3-stable
  fix: &use-stable Set k3prov_recipe to kimi-k3-stable, and unset k3prov_image.

pp-first-image-on-blackwell:
  when: {model: k3, pp: ">1", build: kimi-k3, gpu: blackwell}
  happens: "Sources conflict: this image's pipeline broke on long prompts on H200, and serves them on B200."
  sources: ["vllm#50947", "InferenceX#2391"]
  warn: plan.pp_image
  found: *pp-found
  need: vLLM 0.28 or newer, to be safe
  fix: *use-stable

pp-dspark:
  when: {model: k3, gpu: nvidia, pp: ">1", draft: "*dspark*"}
  vllm: "<0.30"
  happens: vLLM stops at the start, since it cannot draft with DSpark across pipeline stages.
  sources: ["vllm#50098", "vLLM v1/worker/gpu/model_runner.py"]
  refuse: plan.dspark_pp
  found: DSpark with pipeline parallelism on {image}
  need: only one of them, or vLLM 0.30 or newer
  fix: Turn off spec_decoding, or set k3prov_recipe to kimi-k3-stable.

pp-dspark-on-amd:
  when: {model: &any-k3 [k3, k3.1], gpu: amd, pp: ">1", draft: "*dspark*"}
  vllm: all
  happens: vLLM stops at the start, since only its NVIDIA model passes the draft's inputs between stages.
  sources: ["vllm#50098", "vLLM v1/worker/gpu/spec_decode/eagle/eagle3_utils.py"]
  refuse: plan.dspark_pp
  found: DSpark with pipeline parallelism on {gpu}
  need: only one of them
  fix: Turn off spec_decoding, or choose another k3prov_strategy.

pp-offloading:
  when: {model: *any-k3, pp: ">1", connector: OffloadingConnector}
  vllm: "<0.36"
  happens: The stages size their buffers in host memory differently, and a copy overruns one while serving.
  sources: ["vllm#50821", "vllm#50653"]
  refuse: plan.offload_pp
  found: OffloadingConnector with pipeline parallelism
  need: only one of them, or vLLM 0.36 or newer
  fix: Unset k3prov_kv_offload.

pp-nixl:
  when: {model: *any-k3, pp: ">1", connector: [NixlConnector, NixlPullConnector]}
  vllm: all
  happens: NIXL refuses pipeline stages in a model with recurrent state, such as K3's KDA layers.
  sources: ["vllm#51053", "vLLM distributed/kv_transfer/kv_connector/v1/nixl/base_worker.py"]
  refuse: plan.nixl_pp
  found: pipeline parallelism with NIXL in {pool}
  need: no pipeline parallelism in a prefill or decode pool
  fix: Set that pool's k3prov_strategy to tp, tep or dep.

# Prefill and decode

pd-draft:
  when: &nixl-checks {connector: "Nixl*"}
  pools_differ: draft
  happens: A draft model adds cache layers, and NIXL refuses every transfer between pools whose layers differ.
  sources: ["vllm#49230"]
  refuse: plan.uniform
  found: different speculative decoding
  need: the same --speculative-config in prefill and decode
  fix: Set it for both pools, or for neither.

pd-cache-type:
  when: {connector: set}
  pools_differ: cache_type
  happens: &handshake The servers start, and then NIXL's handshake between them fails for every request.
  sources: &handshake-sources ["vLLM distributed/kv_transfer/kv_connector/v1/nixl/metadata.py"]
  refuse: plan.uniform
  found: caches of different types
  need: one type in prefill and decode
  fix: Set k3prov_kv_cache_dtype for both pools.

pd-attention:
  when: {<<: *nixl-checks, attention: set}
  unless: &unchecked [{--kv-transfer-config.kv_connector_extra_config.enforce_handshake_compat: "off"}]
  pools_differ: attention
  happens: *handshake
  sources: *handshake-sources
  refuse: plan.uniform
  found: different attention backends
  need: one --attention-backend in prefill and decode
  fix: &same-args Give both pools the same one in k3prov_extra_args.

pd-weights-path:
  when: *nixl-checks
  unless: *unchecked
  pools_differ: weights_path
  happens: *handshake
  sources: *handshake-sources
  refuse: plan.uniform
  found: the weights at different paths
  need: one path in prefill and decode, since NIXL takes it for the model's name
  fix: Give both pools the same k3prov_model_path, if need be through a link.

pd-block-size:
  when: *nixl-checks
  pools_differ: --block-size
  happens: Unless decode's blocks are a multiple of prefill's, every handshake fails while the servers stay up.
  sources: ["vllm#42895"]
  warn: plan.uniform
  found: different block sizes
  need: one --block-size in prefill and decode
  fix: *same-args

# Hardware

tp-size:
  when: {model: *any-k3}
  unless: [{tp: [1, 2, 4, 8, 16, 32]}]
  happens: No other size divides both K3's 96 heads and its hidden size of 7,168.
  sources: ["K3's config.json"]
  refuse: plan.tp_size
  found: TP{tp}
  need: a TP size of 1, 2, 4, 8, 16, 32
  fix: Set k3prov_replicas, or change the hosts.

nvfp4:
  when: {model: *any-k3, weights: nvfp4}
  unless: [{gpu: blackwell}]
  happens: Only Blackwell has the kernels for these weights.
  sources: ["recipes#744"]
  refuse: plan.hardware
  found: NVFP4 weights on {gpu}
  need: Blackwell GPUs
  fix: Set k3prov_variant to one with MXFP4 weights.

gfx942-first-image:
  when: {model: k3, gpu: gfx942, build: kimi-k3}
  happens: This image has no MoE backend for K3 on gfx942, and stops while it builds the model.
  sources: ["recipes#838", "vllm#50516"]
  refuse: plan.hardware
  found: K3 on {gpu} (gfx942) with {image}
  need: &gfx950 MI350X or MI355X, or vLLM 0.28 or newer
  fix: *use-stable

gfx942-attention:
  when: {model: k3, gpu: gfx942, tp: ">4"}
  vllm: "<0.28"
  unless: [{build: kimi-k3}]
  happens: With fewer than 16 heads a GPU, AITER's attention asks for gfx950 and stops.
  sources: ["vllm#50817"]
  refuse: plan.hardware
  found: K3 at TP{tp} on {gpu} (gfx942) with {image}
  need: *gfx950
  fix: *use-stable

gfx942-emulation:
  when: {model: *any-k3, gpu: gfx942}
  vllm: ">=0.28"
  happens: vLLM emulates the MXFP4 experts there by default, which was measured at 4 tokens a second.
  sources: ["vllm#50516", "vllm#50817"]
  warn: plan.hardware
  found: K3 on {gpu} (gfx942), which has no native MoE backend for it
  need: MI350X or MI355X
  fix: Measure one engine with k3prov capacity before you rely on it.

# Memory that vLLM does not count

mi355x-free-memory:
  when: {model: *any-k3, gpu: gfx950, --gpu-memory-utilization: ">0.9"}
  happens: >-
    Sources conflict: AMD runs 0.95, but in one fleet idle GPUs had too little memory free for it, and 7 launches of
    9 stopped.
  sources: ["InferenceX@6965ae19f", "InferenceX@c80fc5599"]
  correct: {--gpu-memory-utilization: 0.88}
  warn: plan.headroom
  found: &utilization --gpu-memory-utilization {--gpu-memory-utilization} on {gpu}
  need: 0.88, which leaves headroom
  remove: --gpu-memory-utilization

mi355x-long-prefill:
  when: {model: k3, gpu: gfx950, --gpu-memory-utilization: ">0.88", context: ">262144"}
  vllm: "<0.28"
  unless: [{--gpu-memory-utilization: ">0.9"}]
  happens: A prefill of 360,000 tokens needs memory outside vLLM's pool, and ran out of it at 0.90.
  sources: ["InferenceX@3fbb546e2"]
  correct: {--gpu-memory-utilization: 0.88}
  warn: plan.headroom
  found: *utilization
  need: 0.88, or a context of at most 256K
  remove: --gpu-memory-utilization

b200-moe-workspace:
  when: {model: *any-k3, gpu: b200, --gpu-memory-utilization: ">0.94"}
  happens: The MoE kernel takes 1.6 GiB outside vLLM's pool, and at 0.95 the first forward pass runs out of memory.
  sources: ["InferenceX#2391"]
  correct: {--gpu-memory-utilization: 0.90}
  warn: plan.headroom
  found: *utilization
  need: 0.90, which leaves headroom
  remove: --gpu-memory-utilization

h200-pipeline-memory:
  when: {model: *any-k3, gpu: h200, pp: ">1", --gpu-memory-utilization: ">0.95"}
  any: [{context: ">32768"}, {--max-num-seqs: [">5", unset]}]
  happens: The published pipeline launches ran out of memory at TP16's utilization, and settled on 0.90.
  sources: ["mnmehta/kimi-k3 docs/tp8-pp2-h200-deployment-issues.md"]
  correct: {--gpu-memory-utilization: 0.9}
  warn: plan.headroom
  found: *utilization
  need: 0.90, which leaves headroom
  remove: --gpu-memory-utilization

# Experts

all2all-on-rdma:
  when: {model: *any-k3, gpu: nvidia, dep: "on", link: rdma}
  unless: [{fabric: efa}]
  happens: It is the backend for experts on hosts joined by InfiniBand or RoCE.
  sources: &recipe-notes ["K3's recipe"]
  correct: {--all2all-backend: deepep_v2}

all2all-on-nvlink:
  when: {model: *any-k3, gpu: nvidia, dep: "on", link: nvlink}
  happens: It is the backend for experts on hosts joined by NVLink.
  sources: *recipe-notes
  correct: {--all2all-backend: flashinfer_nvlink_one_sided}

all2all-without-dep:
  when: {model: *any-k3, dep: "off", --all2all-backend: &all2all [deepep_v2, flashinfer_nvlink_one_sided]}
  happens: That backend is for DEP.
  sources: *recipe-notes
  correct: {--all2all-backend: null}

all2all-wrong-link:
  when: {model: *any-k3, --all2all-backend: *all2all}
  any: [{gpu: [amd, cpu]}, {link: tcp}, {link: rdma, --all2all-backend: flashinfer_nvlink_one_sided}]
  happens: Both are for NVIDIA GPUs. deepep_v2 needs RDMA between the hosts, and the other NVLink.
  sources: *recipe-notes
  correct: {--all2all-backend: null}
  refuse: plan.backend
  found: --all2all-backend {--all2all-backend}
  need: a backend for these GPUs and this link
  remove: --all2all-backend

all2all-on-efa:
  when: {dep: "on", fabric: efa, --all2all-backend: [unset, "deepep*"]}
  happens: It needs only NCCL. On EFA, DeepEP needs AWS's fork, aws-ofi-nccl 1.21, NCCL 2.31.2 and GDRCopy 2.5.
  sources: &efa-gin ["aws/aws-ofi-nccl doc/gin-getting-started.md"]
  correct: {--all2all-backend: allgather_reducescatter}

all2all-deepep-on-efa:
  when: {fabric: efa, --all2all-backend: "deepep*"}
  happens: DeepEP as vLLM's image has it cannot use EFA.
  sources: *efa-gin
  refuse: plan.backend
  found: --all2all-backend {--all2all-backend} on EFA
  need: allgather_reducescatter
  remove: --all2all-backend
  fix: Waive this for an image with AWS's fork of DeepEP.

mega-moe:
  when: {model: *any-k3, gpu: blackwell, weights: mxfp4, dep: "on", link: [nvlink, unset]}
  happens: It is the MoE backend for DEP on Blackwell over NVLink.
  sources: *recipe-notes
  correct: {--moe-backend: deep_gemm_mega_moe}
  unless: [&dspark-one-sided {draft: "*dspark*", --all2all-backend: flashinfer_nvlink_one_sided}]

mega-moe-dspark:
  when: {model: *any-k3, gpu: blackwell, <<: *dspark-one-sided, --moe-backend: [unset, auto, deep_gemm_mega_moe]}
  happens: &barriers With DSpark and the one-sided all-to-all, the barriers of DeepGEMM's mega-MoE time out.
  sources: ["InferenceX#2404"]
  correct: {--moe-backend: flashinfer_trtllm}

mega-moe-dspark-kept:
  when: {model: *any-k3, --moe-backend: deep_gemm_mega_moe, <<: *dspark-one-sided}
  happens: *barriers
  sources: ["InferenceX#2404"]
  warn: plan.backend
  found: DSpark with --moe-backend deep_gemm_mega_moe
  need: --moe-backend flashinfer_trtllm
  remove: --moe-backend

mega-moe-without-dep:
  when: {model: *any-k3, dep: "off", --moe-backend: deep_gemm_mega_moe}
  happens: That backend is for DEP.
  sources: *recipe-notes
  correct: {--moe-backend: null}

mega-moe-elsewhere:
  when: {model: *any-k3, --moe-backend: deep_gemm_mega_moe}
  unless: [{gpu: blackwell, weights: mxfp4, link: [nvlink, unset]}]
  happens: That backend needs Blackwell GPUs, the MXFP4 weights, and NVLink between the hosts.
  sources: *recipe-notes
  correct: {--moe-backend: null}
  refuse: plan.backend
  found: --moe-backend deep_gemm_mega_moe
  need: a backend for these GPUs, these weights and this link
  remove: --moe-backend

trtllm-moe:
  when: {model: *any-k3, gpu: blackwell, tp: ">1", --moe-backend: [unset, auto]}
  happens: It is the MoE backend for TP on Blackwell.
  sources: *recipe-notes
  correct: {--moe-backend: flashinfer_trtllm}

tail-fusion:
  when: {model: *any-k3, gpu: hopper, VLLM_ENABLE_K3_LATENT_MOE_TAIL_FUSION: "on"}
  happens: The fused kernel needs Blackwell.
  sources: ["recipes#698"]
  correct: {VLLM_ENABLE_K3_LATENT_MOE_TAIL_FUSION: null}
  warn: plan.backend
  found: VLLM_ENABLE_K3_LATENT_MOE_TAIL_FUSION on Hopper
  need: Blackwell GPUs
  remove: VLLM_ENABLE_K3_LATENT_MOE_TAIL_FUSION

aiter-variable:
  when: {model: *any-k3, gpu: amd}
  happens: >-
    The variable that picks AITER's MoE path was renamed in vLLM 0.28 and again in 0.31. A build of unknown version
    gets all three.
  sources: ["vllm#50582", "vllm#53940"]
  correct: {aiter_variables: those that the image reads}

aiter-noise:
  when: {model: *any-k3, gpu: amd, AITER_SITUV2_A8W4: "on", VLLM_ROCM_USE_AITER_MOE_SITUV2_A8W4: [unset, "off"]}
  vllm: ">=0.28 <0.31"
  happens: AITER and vLLM then lay the experts' weights out differently, and the output is noise, with no error.
  sources: ["vllm#52442"]
  refuse: plan.aiter
  found: AITER_SITUV2_A8W4 without VLLM_ROCM_USE_AITER_MOE_SITUV2_A8W4 on {image}
  need: both variables
  remove: AITER_SITUV2_A8W4
  fix: &a8w4 k3prov_aiter_a8w4 picks the path on any image.

aiter-newer-variable:
  when: {model: k3, gpu: amd, build: [kimi-k3, release], AITER_SITUV2_A8W4: unset}
  any: [{VLLM_ROCM_USE_AITER_MOE_SITUV2_A8W4: "on"}, {VLLM_ROCM_USE_AITER_MOE_SITUV2: a8w4}]
  vllm: "<0.28"
  happens: This build does not read that variable, and takes the a16w4 path.
  sources: ["vllm#50582"]
  warn: plan.aiter
  found: a newer variable for the a8w4 path on {image}
  need: AITER_SITUV2_A8W4
  fix: *a8w4

aiter-older-variable:
  when: {model: *any-k3, gpu: amd, build: release, VLLM_ROCM_USE_AITER_MOE_SITUV2: unset}
  any: [{AITER_SITUV2_A8W4: set}, {VLLM_ROCM_USE_AITER_MOE_SITUV2_A8W4: set}]
  vllm: ">=0.31"
  happens: This build does not read that variable, and takes the a4w4 path.
  sources: ["vllm#53940"]
  warn: plan.aiter
  found: an older variable for the a8w4 path on {image}
  need: VLLM_ROCM_USE_AITER_MOE_SITUV2
  fix: *a8w4

aiter-unknown-build:
  when: {model: *any-k3, gpu: amd, build: unknown, AITER_SITUV2_A8W4: "on", VLLM_ROCM_USE_AITER_MOE_SITUV2_A8W4: "on"}
  happens: Builds between releases read the a8w4 variables in different ways, and a mismatch gives noise, with no error.
  sources: ["vllm#52442", "recipes#738"]
  warn: plan.aiter
  found: the a8w4 path on {image}, whose version is not known
  need: a release of vLLM
  fix: Run k3prov smoke after the launch.

# Loading. The fit itself counts what fastsafetensors holds.

loading-tp2-dep8:
  when: {model: *any-k3, gpu: [gb200, b200], layout: TP2 x DEP8}
  happens: This layout ran out of memory while loading, and was given up with no other loader tried.
  sources: ["InferenceX@bc21aac81"]
  warn: plan.headroom
  found: "{layout} on {gpu}"
  need: a layout that is known to load
  fix: Use TP4 x DP4.

loading-beside-a-draft:
  when: {model: *any-k3, gpu: [gb200, b200], layout: TP4 x DEP4, --load-format: fastsafetensors, draft: "*dspark*"}
  unless: [{--moe-backend: deep_gemm_mega_moe}]
  happens: With a draft model, fastsafetensors ran out of memory in this layout, though the estimate leaves 10 GiB.
  sources: ["InferenceX@d59888609"]
  correct: {--load-format: auto}
  warn: plan.headroom
  found: fastsafetensors and a draft model in {layout} on {gpu}
  need: --load-format auto
  remove: --load-format

# Attention and the cache

fp8-prefill-backend:
  when: &fp8-on-blackwell {model: k3, gpu: blackwell, cache_type: "fp8*"}
  unless: [{--attention-config.mla_prefill_backend: set}]
  happens: K3's FP8 cache needs an FP8 prefill query, which the default prefill backend ignores.
  sources: ["vllm#50586"]
  correct: {--attention-config.use_prefill_query_quantization: "true", --attention-config.mla_prefill_backend: TRTLLM_RAGGED}
  refuse: plan.fp8_kv
  found: an FP8 KV cache with the default prefill backend
  need: '"mla_prefill_backend":"TRTLLM_RAGGED" in --attention-config'
  remove: --attention-config

fp8-prefill-query:
  when: {<<: *fp8-on-blackwell, --attention-config.use_prefill_query_quantization: [unset, "off"]}
  happens: K3's FP8 cache needs an FP8 prefill query, or vLLM stops at the first prompt.
  sources: ["vLLM models/kimi_k3/nvidia/mla.py"]
  correct: {--attention-config.use_prefill_query_quantization: "true"}
  refuse: plan.fp8_kv
  found: an FP8 KV cache with a BF16 prefill query
  need: '"use_prefill_query_quantization":true in --attention-config'
  remove: --attention-config

fp8-on-hopper:
  when: {model: k3, gpu: hopper, cache_type: "fp8*"}
  vllm: all
  unless: [{cache_type: fp8_ds_mla}]
  happens: K3's FP8 cache needs an FP8 prefill query, which vLLM has only on Blackwell.
  sources: ["vllm#51313"]
  refuse: plan.fp8_kv
  found: an FP8 KV cache on Hopper
  need: BF16 there
  fix: &bf16 Set k3prov_kv_cache_dtype to auto.

fp8-on-gfx950:
  when: &fp8-on-gfx950 {model: k3, gpu: gfx950, tp: 8, cache_type: "fp8*"}
  vllm: "<0.28"
  happens: AITER has no kernel for it at K3's 12 heads a GPU, but for one that takes a single sequence.
  sources: ["vllm#51232", "InferenceX@1c29e3f66"]
  refuse: plan.fp8_kv
  found: an FP8 KV cache on gfx950 at TP8
  need: BF16 there
  fix: *bf16

fp8-on-gfx950-later:
  when: {<<: *fp8-on-gfx950, build: release}
  vllm: ">=0.28"
  happens: "Sources conflict: vLLM now has a kernel for it, but the one published launch patches its image."
  sources: ["vLLM v1/attention/backends/mla/rocm_aiter_mla.py", "InferenceX@843c6254f"]
  warn: plan.fp8_kv
  found: an FP8 KV cache on gfx950 at TP8
  need: BF16 there, to be safe
  fix: *bf16

two-attention-backends:
  when: {model: *any-k3, --attention-config.backend: set, --attention-backend: set}
  happens: vLLM refuses --attention-backend beside a backend in --attention-config.
  sources: ["vLLM engine/arg_utils.py"]
  correct: {--attention-backend: null}
  refuse: plan.backend
  found: --attention-backend and a backend in --attention-config
  need: only one of them
  remove: --attention-backend

flashmla-on-hopper:
  when: {model: k3, gpu: hopper, attention: [unset, auto], --attention-config.backend: unset}
  happens: The backend that vLLM picks on Hopper stops with 'cp_world_size must be positive'.
  sources: ["recipes#698", "recipes#711"]
  correct: {--attention-backend: FLASHMLA}

tokenspeed-off-blackwell:
  when: {model: *any-k3, gpu: [hopper, amd, cpu], any_attention: TOKENSPEED_MLA}
  happens: That backend is for Blackwell alone.
  sources: ["vLLM v1/attention/backends/mla/tokenspeed_mla.py"]
  refuse: plan.backend
  found: TOKENSPEED_MLA on {gpu}
  need: Blackwell GPUs
  fix: &other-backend Name another backend in k3prov_extra_args, or remove the feature that sets it from k3prov_features.

flashinfer-mla-on-amd:
  when: {model: *any-k3, gpu: [amd, cpu], any_attention: FLASHINFER_MLA}
  happens: That backend is for NVIDIA GPUs.
  sources: ["recipes#691"]
  refuse: plan.backend
  found: FLASHINFER_MLA on {gpu}
  need: Blackwell GPUs
  fix: *other-backend

flashinfer-mla-on-hopper:
  when: {model: *any-k3, gpu: hopper, any_attention: FLASHINFER_MLA}
  happens: "Sources conflict: vLLM's source asks for Blackwell, but the recipe names it and no failure is on record."
  sources: ["vLLM v1/attention/backends/mla/flashinfer_mla.py"]
  warn: plan.backend
  found: FLASHINFER_MLA on {gpu}
  need: Blackwell GPUs
  fix: *other-backend

# KV offload

lmcache-prefix-caching-default:
  when: {model: k3, connector: "LMCache*", --enable-prefix-caching: unset}
  vllm: "<0.28"
  happens: &lmcache LMCache stops at the start without prefix caching, which is off for K3 by default before vLLM 0.28.
  sources: ["InferenceX@04177f28a"]
  correct: {--enable-prefix-caching: "on"}
  refuse: plan.offload
  found: LMCache without prefix caching
  need: --enable-prefix-caching
  fix: Add it to k3prov_extra_args.

lmcache-prefix-caching-off:
  when: {model: *any-k3, connector: "LMCache*", --enable-prefix-caching: "off"}
  happens: *lmcache
  sources: ["InferenceX@04177f28a"]
  correct: {--enable-prefix-caching: "on"}
  refuse: plan.offload
  found: LMCache with prefix caching turned off
  need: --enable-prefix-caching
  remove: --enable-prefix-caching

lmcache-batch:
  when: {model: *any-k3, connector: LMCacheMPConnector}
  unless: [{user_sets: --max-num-batched-tokens}]
  happens: With recurrent layers, LMCache wants a step to hold one cache block.
  sources: ["LMCache's connector"]
  warn: plan.offload
  found: LMCache, which may refuse the recipe's batch size
  need: one cache block a step
  fix: If the engine stops and names a --max-num-batched-tokens, put that in k3prov_extra_args.

offloading-prefix-caching:
  when: {model: k3, connector: OffloadingConnector, --enable-prefix-caching: [unset, "off"]}
  vllm: "<0.28"
  happens: Without prefix caching the connector cannot align the KDA and MLA blocks, and stops at the start.
  sources: ["vLLM distributed/kv_transfer/kv_connector/v1/offloading/config.py"]
  refuse: plan.offload
  found: OffloadingConnector without prefix caching
  need: --enable-prefix-caching
  fix: Put it in k3prov_extra_args, or unset k3prov_kv_offload.

dspark-offload-prefix-caching:
  when: &dspark-offload {model: k3, gpu: gfx950, draft: "*dspark*", connector: SimpleCPUOffloadConnector}
  vllm: "<0.28"
  any: [{--enable-prefix-caching: "on"}, {--enable-prefix-caching: unset, build: unknown}]
  happens: The three together end in a GPU memory access fault at the start. Any two of them work.
  sources: ["InferenceX@2a3c0d134"]
  refuse: plan.offload
  found: &three DSpark, simple KV offload and prefix caching on gfx950
  need: at most two of them
  fix: &drop-one Turn off spec_decoding, unset k3prov_kv_offload, or pass --no-enable-prefix-caching.

dspark-offload-prefix-caching-later:
  when: {<<: *dspark-offload, build: release, --enable-prefix-caching: [unset, "on"]}
  vllm: ">=0.28"
  happens: "Sources conflict: the three together faulted on the first K3 image, and ran on a later, patched one."
  sources: ["InferenceX@2a3c0d134", "InferenceX@843c6254f"]
  warn: plan.offload
  found: *three
  need: at most two of them, to be safe
  fix: *drop-one

# Prefix caching. rules/prefix_cache.py turns it on unless a row that warns with plan.prefix_cache applies.
# Only the first such row becomes a finding.

uncached-by-flag: &uncached-row
  when: {model: *any-k3, pool: [vllm, prefill], --enable-prefix-caching: "off"}
  happens: Every turn of a conversation computes its whole prompt again, and simple KV offload stores nothing.
  sources: ["vLLM distributed/kv_transfer/kv_connector/v1/simple_cpu_offload_connector.py"]
  warn: plan.prefix_cache
  found: --no-enable-prefix-caching
  need: prefix caching, or each turn computes its whole prompt again
  fix: Remove that flag from k3prov_extra_args or from your recipe, unless requests share no prefix.

uncached-unknown-build: &uncached-by-default
  <<: *uncached-row
  when: &uncached {model: k3, pool: [vllm, prefill], --enable-prefix-caching: unset}
  vllm: "<0.28"
  any: [{build: unknown}]
  happens: &off-by-default Prefix caching is off for K3 by default before vLLM 0.28.
  sources: ["vLLM engine/arg_utils.py"]
  found: perhaps no prefix caching on {image}
  fix: Add --enable-prefix-caching to k3prov_extra_args.

uncached-dspark-offload:
  <<: *uncached-by-default
  when: {<<: *uncached, gpu: gfx950, draft: "*dspark*"}
  any: [{connector: SimpleCPUOffloadConnector}, {VLLM_USE_SIMPLE_KV_OFFLOAD: "on"}]
  happens: With prefix caching the three end in a GPU memory access fault, and without it nothing is offloaded.
  sources: ["InferenceX@2a3c0d134"]
  found: no prefix caching, because of DSpark and simple KV offload on gfx950
  fix: Unset k3prov_kv_offload.

uncached-prefill-first-image:
  <<: *uncached-by-default
  any: [{build: kimi-k3, connector: "Nixl*"}]
  happens: With NIXL, the published launch of prefix caching on this image needed two later patches to vLLM.
  sources: ["InferenceX@0e4778349", "vllm#49291", "vllm#50153"]
  found: no prefix caching in {pool}, because of NIXL on {image}
  fix: *use-stable

uncached-prefill-draft:
  <<: *uncached-by-default
  any: [{connector: "Nixl*", draft: set}]
  happens: "Sources conflict: prefill with a draft and prefix caching served one site, and gave noise at another."
  sources: ["InferenceX@0e4778349", "vllm#52627"]
  found: no prefix caching in {pool}, because of NIXL with speculative decoding
  fix: Turn off spec_decoding, or add --enable-prefix-caching to that pool's k3prov_extra_args and watch the output.

uncached-pipeline:
  <<: *uncached-by-default
  any: [{pp: ">1"}]
  happens: The one published pipeline with prefix caching on H200 crashed until vLLM was patched.
  sources: *pp-sources
  found: no prefix caching, because of pipeline parallelism on {image}
  fix: *use-stable

uncached-dcp:
  <<: *uncached-by-default
  any: [{dcp: ">1"}]
  happens: With decode context parallelism, vLLM's cache lookup takes the wrong block size for the KDA layers.
  sources: ["vllm#53598"]
  found: no prefix caching, because of decode context parallelism on {image}
  fix: *use-stable

uncached-other-draft:
  <<: *uncached-by-default
  any: [{draft: "not *dspark*"}]
  happens: With MTP, prefix caching corrupted the output of other hybrid models. K3's published launches use DSpark.
  sources: ["vllm#53912"]
  found: no prefix caching, because of speculative decoding with {draft}
  fix: Use DSpark, or no speculative decoding.

uncached-untried:
  <<: *uncached-by-default
  any:
    - {gpu: [gfx942, cpu]}
    - {gpu: amd, connector: "Nixl*"}
    - {connector: "not Nixl* LMCache* SimpleCPUOffloadConnector OffloadingConnector"}
  happens: It is off by default before vLLM 0.28, and k3prov knows no launch with it on this GPU and KV connector.
  found: no prefix caching, which is untried on {gpu} (KV connector {connector})
  fix: Set k3prov_recipe to kimi-k3-stable, or try --enable-prefix-caching in k3prov_extra_args.

uncached-whole-prompts:
  <<: *uncached-by-default
  any: [{--enable-chunked-prefill: "off"}, {--disable-chunked-mm-input: "on"}]
  happens: vLLM caches a KDA state only where a chunk ends, and stops at the start if it may not cut a prompt.
  sources: ["vLLM model_executor/models/config.py", "vLLM config/vllm.py"]
  found: no prefix caching, because prompts or images may not be chunked
  fix: Remove --no-enable-chunked-prefill and --disable-chunked-mm-input.

uncached-small-batch:
  <<: *uncached-by-default
  any: [{build: kimi-k3, block_over_batch: set}]
  happens: Older builds stop at the start if a batch holds less than a block. 0.27.1 does not, but this image may.
  sources: ["vllm#34445"]
  found: no prefix caching, because a batch is smaller than a cache block of about {block_over_batch} tokens
  fix: Raise --max-num-batched-tokens in k3prov_extra_args, or set k3prov_recipe to kimi-k3-stable.

uncached-no-room:
  <<: *uncached-by-default
  any: [{fits_with_prefixes: "off"}]
  happens: Prefix caching keeps a second KDA state for each request, and a request of full length must still fit.
  sources: ["vLLM v1/kv_cache_interface.py"]
  found: no prefix caching, because the cache has no room for it
  fix: Lower k3prov_max_model_len, or choose a layout with more cache.

uncached-verbatim:
  <<: *uncached-by-default
  any: [{verbatim: "on"}]
  happens: *off-by-default
  found: no prefix caching, which the recipe leaves off on {image}
  fix: Unset k3prov_verbatim, or add --enable-prefix-caching to k3prov_extra_args.

# Starting

autotune:
  when: {model: *any-k3, gpu: blackwell, --enable-flashinfer-autotune: [unset, "on"]}
  unless: [{--kernel-config.enable_flashinfer_autotune: set}]
  happens: FlashInfer's autotune adds from 14 to over 40 minutes to a start on Blackwell.
  sources: ["recipes#707", "vllm#54794", "vllm#58031"]
  correct: {--enable-flashinfer-autotune: "off"}
  warn: plan.autotune
  found: FlashInfer's autotune on {gpu}
  need: --no-enable-flashinfer-autotune, or a k3prov_ready_timeout that allows for it
  remove: --enable-flashinfer-autotune

autotune-set-twice:
  when: {--enable-flashinfer-autotune: set, --kernel-config.enable_flashinfer_autotune: set}
  happens: vLLM refuses the flag beside the same key in --kernel-config.
  sources: ["vLLM engine/arg_utils.py"]
  correct: {--enable-flashinfer-autotune: null}
  refuse: plan.setting
  found: FlashInfer's autotune set in two ways
  need: only one of them
  remove: --enable-flashinfer-autotune

allreduce-between-hosts:
  when: &tp-leaves-nvlink {gpu: nvidia, link: [rdma, tcp], tp_spans_hosts: "on"}
  happens: &hangs FlashInfer's all-reduce hangs between hosts that share no NVLink.
  sources: ["vllm#51986"]
  correct: {VLLM_ALLREDUCE_USE_FLASHINFER: 0, --compilation-config.pass_config.fuse_allreduce_rms: "false"}

allreduce-variable-kept:
  when: {<<: *tp-leaves-nvlink, VLLM_ALLREDUCE_USE_FLASHINFER: "on"}
  happens: *hangs
  sources: ["vllm#51986"]
  refuse: plan.setting
  found: VLLM_ALLREDUCE_USE_FLASHINFER={VLLM_ALLREDUCE_USE_FLASHINFER}
  need: &off-without-nvlink off between hosts without NVLink
  remove: VLLM_ALLREDUCE_USE_FLASHINFER

allreduce-fusion-kept:
  when: {<<: *tp-leaves-nvlink, --compilation-config.pass_config.fuse_allreduce_rms: "on"}
  happens: *hangs
  sources: ["vllm#51986"]
  refuse: plan.setting
  found: pass_config.fuse_allreduce_rms is true
  need: *off-without-nvlink
  remove: --compilation-config

# The Rust frontend. These rows come last, since they judge the flags that the others leave.
# `make flags ARGS="--rust VERSION"` compares them with that release's own vllm-rs.

rust-flags: &rust-refuses
  when: {VLLM_USE_RUST_FRONTEND: "on", serves_http: "on"}
  vllm: all
  any_flag:
    --collect-detailed-traces: set
    --enable-prompt-embeds: "on"
    --generation-config: not auto vllm
    --h11-max-header-count: not 256
    --h11-max-incomplete-event-size: not 4194304
    --io-processor-plugin: set
    --media-io-kwargs: set
    --middleware: set
    --mm-processor-cache-gb: not 0 0.0 4 4.0
    --mm-processor-cache-type: not lru
    --otlp-traces-endpoint: set
    --reasoning-parser-plugin: set
    --response-role: not assistant
    --tokenizer-mode: [alpamayo2_super, cohere, mistral, slow]
    --tool-parser-plugin: set
    --tool-server: set
  happens: The Rust frontend refuses it at the start, though Python's parser accepts it.
  sources: ["vLLM rust/src/cmd/src/cli/unsupported.rs"]
  correct: {VLLM_USE_RUST_FRONTEND: "0"}
  refuse: plan.frontend
  found: with the Rust frontend of {image}
  need: Python's frontend
  fix: Set k3prov_rust_frontend to false, with no VLLM_USE_RUST_FRONTEND in k3prov_extra_env, or remove the flag.

rust-parsers:
  <<: *rust-refuses
  any_flag:
    --tool-call-parser: [
      apertus, "cohere_command*", dots, ernie45, functiongemma, gigachat3, granite, granite-20b-fc,
      granite_toolcall_parser, hunyuan_a13b, jamba, k2_horizon, lfm2, ling3, llama4_pythonic, longcat, minicpm5,
      muse_glimmer, olmo3, plamo3, poolside_v1, pythonic, ripple, step3, step3p5, xlam, zaya, zaya_xml,
    ]
    --reasoning-parser: [
      "cohere_command*", ernie45, granite, granite_thinking_parser, holo2, hunyuan_a13b, k2_horizon, ling3, minicpmv,
      minimax_m2_append_think, muse_glimmer, olmo3, plamo3, poolside_v1, ripple, zaya,
    ]
  happens: The Rust frontend has no such parser, and stops at the start.
  sources: ["vLLM rust/src/server/src/config.rs"]

rust-flags-before-0.29:
  <<: *rust-refuses
  vllm: "<0.29"
  any_flag: {--generation-config: vllm, --reasoning-parser: hy_v3}

rust-flags-before-0.30:
  <<: *rust-refuses
  vllm: "<0.30"
  any_flag: {--lora-modules: set, --reasoning-parser: glm47}

rust-flags-before-0.31:
  <<: *rust-refuses
  vllm: "<0.31"
  any_flag: {--hf-overrides: set, --log-config-file: set, --reasoning-parser: mimo, --tool-call-parser: mimo}

rust-flags-before-0.32:
  <<: *rust-refuses
  vllm: "<0.32"
  any_flag: {--stream-interval: not 1}

rust-flags-before-0.33:
  <<: *rust-refuses
  vllm: "<0.33"
  any_flag:
    --disable-fastapi-docs: "on"
    --enable-log-deltas: "off"
    --exclude-tools-when-tool-choice-none: "on"
    --hf-config-path: set
    --return-tokens-as-token-ids: "on"
    --tokenizer: set
    --tokenizer-revision: set
    --trust-request-chat-template: "on"

rust-flags-before-0.34:
  <<: *rust-refuses
  vllm: "<0.34"
  any_flag:
    --disable-log-deltas: "on"
    --enable-log-outputs: "on"
    --log-error-stack: "on"
    --max-log-len: set
    --root-path: set
    --skip-tokenizer-init: "on"

rust-flags-before-0.35:
  <<: *rust-refuses
  vllm: "<0.35"
  any_flag:
    --aggregate-engine-logging: "on"
    --default-mm-loras: set
    --enable-force-include-usage: "on"
    --enable-offline-docs: "on"
    --kv-sharing-fast-prefill: "on"
    --mm-processor-kwargs: set
    --reasoning-parser: mistral
    --tokens-only: "on"
    --uvicorn-log-level: not info

rust-flags-before-0.36:
  <<: *rust-refuses
  vllm: "<0.36"
  any_flag:
    --allowed-local-media-path: set
    --allowed-media-domains: set
    --enable-ssl-refresh: "on"
    --mm-processor-cache-gb: ["0", "0.0"]
    --reasoning-parser: openai_gptoss
    --tokenizer-mode: hy_v4
    --tool-call-parser: openai

rust-flags-0.29-to-0.34:
  <<: *rust-refuses
  vllm: ">=0.29 <0.35"
  any_flag: {--override-generation-config: set}

rust-flags-0.31-to-0.32:
  <<: *rust-refuses
  vllm: ">=0.31 <0.33"
  any_flag: {--enable-per-request-metrics: "on"}

rust-flags-0.31-to-0.33:
  <<: *rust-refuses
  vllm: ">=0.31 <0.34"
  any_flag: {--fingerprint-mode: not full, --fingerprint-value: set}

rust-flags-0.31-to-0.34:
  <<: *rust-refuses
  vllm: ">=0.31 <0.35"
  any_flag: {--max-num-queued-reqs: set, --max-num-queued-tokens: set}

rust-flags-from-0.31:
  <<: *rust-refuses
  vllm: ">=0.31"
  any_flag:
    --enable-fault-tolerance: "on"
    --mm-hasher-algorithm: not blake3
    --mm-ipc-gpu-memory-gb: ">0"
    --mm-processor-device: not auto
    --mm-tensor-ipc: not direct_rpc
    --trust-request-mm-kwargs: "on"

rust-flags-from-0.33:
  <<: *rust-refuses
  vllm: ">=0.33"
  any_flag: {--enable-elastic-ep: "on", --enable-tower-connector-lora: "on"}

rust-flags-from-0.35:
  <<: *rust-refuses
  vllm: ">=0.35"
  any_flag:
    --enable-tokenizer-info-endpoint: "on"
    --max-tokenize-tokens: set
    --mm-shm-cache-max-object-size-mb: not 128
    --tool-call-parser: phi4_mini_json

rust-flags-from-0.36:
  <<: *rust-refuses
  vllm: ">=0.36"
  any_flag: {--enable-prompt-token-ids: "on", --video-pruning-rate: ">0"}

rust-responses: &rust-lacks
  when: {VLLM_USE_RUST_FRONTEND: "on", serves_http: "on"}
  vllm: "<0.34"
  happens: The Rust frontend does not serve OpenAI's Responses API, /v1/responses.
  sources: ["vLLM rust/src/server/src/routes.rs"]
  lacks: /v1/responses
  fix: Set k3prov_rust_frontend to false if clients need that.

rust-messages:
  <<: *rust-lacks
  vllm: "<0.36"
  happens: The Rust frontend does not serve Anthropic's Messages API, /v1/messages.
  lacks: /v1/messages

rust-choices:
  <<: *rust-lacks
  happens: The Rust frontend refuses a request with n above 1.
  sources: ["vLLM rust/src/server/src/routes/openai/chat_completions/validate.rs"]
  lacks: n above 1

rust-body-size:
  <<: *rust-lacks
  vllm: "<0.33"
  happens: The Rust frontend refuses a request of over 32 MiB, as one with many images may be.
  lacks: &body-size requests over 32 MiB

rust-body-size-by-default:
  <<: *rust-lacks
  vllm: ">=0.33"
  unless: [{VLLM_HTTP_MAX_REQUEST_BODY_SIZE: set}]
  happens: The Rust frontend refuses a request of over 32 MiB, unless that variable raises the limit.
  sources: ["vLLM envs.py"]
  lacks: *body-size
