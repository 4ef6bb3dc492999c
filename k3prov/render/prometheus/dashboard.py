"""The Grafana dashboard. It is the same for every deployment, which a variable chooses."""

from typing import Any, NamedTuple

_OURS = 'k3prov_deployment="$deployment"'
_SOURCE = {"type": "prometheus", "uid": "$datasource"}
_WIDTH, _HEIGHT, _COLUMNS = 8, 8, 3


class Panel(NamedTuple):
    title: str
    unit: str
    queries: dict[str, str]  # by legend


def _sum(metric: str) -> str:
    return f"sum by (k3prov_engine) (vllm:{metric}{{{_OURS}}})"


def _rate(metric: str, by: str = "k3prov_engine") -> str:
    return f"sum by ({by}) (rate(vllm:{metric}{{{_OURS}}}[$__rate_interval]))"


def _percentiles(metric: str) -> dict[str, str]:
    buckets = _rate(f"{metric}_bucket", "k3prov_pool, le")
    return {f"{{{{k3prov_pool}}}} p{n}": f"histogram_quantile(0.{n}, {buckets})" for n in (50, 95, 99)}


_ENGINE = "{{k3prov_engine}}"
PANELS = (
    Panel("Targets up", "none", {"{{k3prov_service}}": f"sum by (k3prov_service) (up{{{_OURS}}})"}),
    Panel("Requests finished", "reqps", {_ENGINE: _rate("request_success_total")}),
    Panel(
        "Responses of the routers",
        "reqps",
        {
            "{{code}}": "sum by (code) (rate(haproxy_frontend_http_responses_total"
            f'{{{_OURS}, proxy="endpoint"}}[$__rate_interval]))'
        },
    ),
    Panel("Time to first token", "s", _percentiles("time_to_first_token_seconds")),
    Panel("Time between tokens", "s", _percentiles("inter_token_latency_seconds")),
    Panel(
        "Prefix cache hit rate",
        "percentunit",
        {_ENGINE: f"{_rate('prefix_cache_hits_total')} / {_rate('prefix_cache_queries_total')}"},
    ),
    Panel("Prompt tokens a second", "none", {_ENGINE: _rate("prompt_tokens_total")}),
    Panel("Output tokens a second", "none", {_ENGINE: _rate("generation_tokens_total")}),
    Panel(
        "KV cache in use",
        "percentunit",
        {_ENGINE: f"max by (k3prov_engine) (vllm:kv_cache_usage_perc{{{_OURS}}})"},
    ),
    Panel("Requests running", "none", {_ENGINE: _sum("num_requests_running")}),
    Panel("Requests waiting", "none", {_ENGINE: _sum("num_requests_waiting")}),
    Panel("Preemptions", "ops", {_ENGINE: _rate("num_preemptions_total")}),
)


def dashboard() -> dict[str, Any]:
    deployments = {"query": "label_values(up, k3prov_deployment)", "datasource": _SOURCE, "refresh": 2}
    return {
        "uid": "k3prov",
        "title": "k3prov",
        "schemaVersion": 39,
        "time": {"from": "now-3h", "to": "now"},
        "refresh": "30s",
        "templating": {
            "list": [
                {"name": "datasource", "type": "datasource", "query": "prometheus"},
                {"name": "deployment", "type": "query", **deployments},
            ]
        },
        "panels": [_panel(number, panel) for number, panel in enumerate(PANELS)],
    }


def _panel(number: int, panel: Panel) -> dict[str, Any]:
    row, column = divmod(number, _COLUMNS)
    return {
        "id": number + 1,
        "type": "timeseries",
        "title": panel.title,
        "datasource": _SOURCE,
        "gridPos": {"x": column * _WIDTH, "y": row * _HEIGHT, "w": _WIDTH, "h": _HEIGHT},
        "fieldConfig": {"defaults": {"unit": panel.unit, "min": 0}, "overrides": []},
        "targets": [
            {"refId": chr(ord("A") + index), "expr": query, "legendFormat": legend}
            for index, (legend, query) in enumerate(panel.queries.items())
        ],
    }
