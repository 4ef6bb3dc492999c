# Written by k3prov, which replaces it at the next apply. To change a threshold, load a copy.
groups:
  - name: k3prov
    rules:
      # A target that is scraped through a gateway is not known to be down while that gateway is.
      - alert: K3provEngineDown
        expr: |
          up{k3prov_service="vllm"} == 0
          unless on (job, k3prov_deployment, k3prov_gateway) up{k3prov_service="gateway"} == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.k3prov_engine }} on {{ $labels.instance }} does not answer. It has failed or is loading."
          action: Run k3prov status and k3prov diagnose.

      # The routers that are left know it too, by their own checks.
      - alert: K3provPoolDown
        expr: |
          max by (job, k3prov_deployment, k3prov_pool) (
            up{k3prov_service="vllm"}
            unless on (job, k3prov_deployment, k3prov_gateway) up{k3prov_service="gateway"} == 0
            or on (job, k3prov_deployment, k3prov_pool) label_replace(
              label_replace(
                haproxy_backend_active_servers{k3prov_service!="", proxy=~"engines|prefill|decode"},
                "k3prov_pool", "$1", "proxy", "(.*)"
              ),
              "k3prov_pool", "vllm", "proxy", "engines"
            )
          ) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "No engine of the pool {{ $labels.k3prov_pool }} answers, so no request is served."
          action: Run k3prov status and k3prov diagnose.

      - alert: K3provRouterDown
        expr: |
          up{k3prov_service=~"router|balancer"} == 0
          unless on (job, k3prov_deployment, k3prov_gateway) up{k3prov_service="gateway"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The {{ $labels.k3prov_service }} on {{ $labels.instance }} does not answer."
          action: Run k3prov status and k3prov diagnose.

      - alert: K3provGatewayDown
        expr: up{k3prov_service="gateway"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The gateway on {{ $labels.instance }} does not answer, or refuses Prometheus's key."
          action: Run k3prov status and k3prov diagnose.

      - alert: K3provFirstTokenSlow
        expr: |
          histogram_quantile(0.95, sum by (job, k3prov_deployment, k3prov_engine, le) (
            rate(vllm:time_to_first_token_seconds_bucket{k3prov_service="vllm"}[5m])
          )) > 20
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "One request in 20 waits over 20 s for its first token from {{ $labels.k3prov_engine }}."
          action: Look at the queue and the hit rate in k3prov status. Add a replica, or limit a key.

      # The routers' count where there are routers, since an engine never sees a request that found none.
      - alert: K3provErrors
        expr: |
          (
            sum by (job, k3prov_deployment) (
              rate(haproxy_frontend_http_responses_total{k3prov_service!="", proxy="endpoint", code="5xx"}[5m])
            )
            / sum by (job, k3prov_deployment) (
              rate(haproxy_frontend_http_responses_total{k3prov_service!="", proxy="endpoint"}[5m])
            )
            or
            sum by (job, k3prov_deployment) (rate(http_requests_total{k3prov_service="vllm", status=~"5.."}[5m]))
            / sum by (job, k3prov_deployment) (rate(http_requests_total{k3prov_service="vllm"}[5m]))
          ) > 0.05
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Over 5% of the requests to {{ $labels.k3prov_deployment }} get a server error."
          action: Run k3prov status and k3prov diagnose.

      # /health stays 200 in a hang. While one long prompt is read no token is counted, but the cache fills.
      - alert: K3provEngineStalled
        expr: |
          sum by (job, k3prov_deployment, k3prov_engine) (
            vllm:num_requests_running{k3prov_service="vllm"} + vllm:num_requests_waiting{k3prov_service="vllm"}
          ) > 0
          unless sum by (job, k3prov_deployment, k3prov_engine) (changes(vllm:generation_tokens_total[5m])) > 0
          unless sum by (job, k3prov_deployment, k3prov_engine) (changes(vllm:prompt_tokens_total[5m])) > 0
          unless sum by (job, k3prov_deployment, k3prov_engine) (changes(vllm:kv_cache_usage_perc[5m])) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.k3prov_engine }} has requests, and has made no progress for 5 minutes."
          action: Run k3prov diagnose. The watchdog restarts a hung engine unless it is off or has given up.

      - alert: K3provRequestsQueue
        expr: sum by (job, k3prov_deployment, k3prov_engine) (vllm:num_requests_waiting{k3prov_service="vllm"}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Requests have queued at {{ $labels.k3prov_engine }} for 15 minutes."
          action: Add a replica, or choose a layout with more KV cache from k3prov plan --compare.

      - alert: K3provCachePreempts
        expr: |
          sum by (job, k3prov_deployment, k3prov_engine) (
            rate(vllm:num_preemptions_total{k3prov_service="vllm"}[5m])
          ) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.k3prov_engine }} keeps running out of KV cache, and computes requests again."
          action: Lower --max-num-seqs or k3prov_max_model_len, or choose a layout with more KV cache.
