"""A quick stand-in for `vllm serve`. It runs in an image, so it imports only the standard library.

Loading:
    STANDIN_LOAD_S=N       It takes N seconds.
    STANDIN_KV_TOKENS=N    The cache holds N tokens, and a larger `--max-model-len` fails in vLLM's words.
    --standin-exit         It fails as vLLM does when the GPU's memory runs out.
    --no-such...           The parser refuses it. It lets every other unknown flag pass.
    STANDIN_FAIL=exit      It prints a traceback and exits 1.
    STANDIN_FAIL=hang      It never ends.

Answers. Set at the start by `STANDIN_FAIL=NAME` or `--standin-fail NAME` (on the hosts that
`STANDIN_FAIL_RANK` names), or until the next restart by `POST /standin` with `{"fault": NAME or null}`:
    error                  /health is 200, and completions are 500.
    empty                  Completions have no text.
    noise                  Completions are "!!!!", as a model's are once its logits are NaN.
    garble                 Completions are scraps of several scripts.
    freeze                 (POST only) Completions wait, while /health and /metrics answer.
    die                    (POST only) The process exits with status 0, as vLLM does when its core dies.

Slow requests. Tokens are spread over the time. The engine steps meanwhile, so a frozen rank stalls it:
    STANDIN_REQUEST_S=N    Every request takes N seconds.
    "standin_seconds": N   In the body, or as the header `X-Standin-Seconds`, which also passes a router.
    --max-num-seqs N       Further requests wait their turn.

A prompt has one token for each word, also at `/tokenize`. `--max-model-len` refuses a longer request,
and `ignore_eos` fills `max_tokens`. `/metrics` has the counters and gauges in `scheduler.METRICS`, for each
data-parallel rank behind the server, by its global number. `X-data-parallel-rank` counts from 0, unless:
    VLLM_USE_RUST_FRONTEND=1   The header takes the global number, and `/metrics` ends in `# EOF`.
    STANDIN_FRONTEND=rust      The same, as in vLLM 0.27: a wrong rank is a 500, and there is no
                               `vllm:iteration_tokens_total_count`.

Each rank counts prefix-cache hits in blocks of 16 words, unless `--no-enable-prefix-caching` is given.
`bench serve --multi-turn` needs VLLM_USE_RUST_BENCH=1, and STANDIN_NO_RUST_BENCH=1 takes that mode away.
"""
