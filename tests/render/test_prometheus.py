import json
import shutil

import pytest
import yaml

from k3prov.render.prometheus import prometheus_files, prometheus_folder
from tests.shared import left_out
from tests.support import cluster_of, machines, run

KEY = "s3cr3t-api-key"
ALL = ["n1", "n2", "n3", "n4"]
ENGINE = (
    'job="k3prov", k3prov_service="vllm", k3prov_pool="vllm", k3prov_engine="engine-{0}", instance="n{0}"'
)
BUSY = {"vllm:num_requests_running": "2+0x40", "vllm:num_requests_waiting": "0+0x40"}
FLAT = dict.fromkeys(
    ["vllm:generation_tokens_total", "vllm:prompt_tokens_total", "vllm:kv_cache_usage_perc"], "1+0x40"
)

# The series of each engine, a sample a minute, and the alerts that fire after half an hour.
CASES = [
    ([BUSY | FLAT | {"up": "1+0x40", "vllm:generation_tokens_total": "0+9x40"}], []),
    ([FLAT | dict.fromkeys(BUSY, "0+0x40")], []),
    ([BUSY | FLAT | {"vllm:kv_cache_usage_perc": "0+0.01x40"}], []),
    ([BUSY | FLAT], ["K3provEngineStalled"]),
    ([BUSY | FLAT, BUSY | {"vllm:generation_tokens_total": "0+9x40"}], ["K3provEngineStalled"]),
    ([{"up": "1+0x28 0 0"}], []),
    ([{"up": "0+0x40"}, {"up": "1+0x40"}], ["K3provEngineDown"]),
    ([{"up": "0+0x40"}], ["K3provEngineDown", "K3provPoolDown"]),
    ([{"vllm:num_requests_waiting": "3+0x40"}], ["K3provRequestsQueue"]),
    ([{"vllm:num_preemptions_total": "0+1x40"}], ["K3provCachePreempts"]),
    ([{"vllm:num_preemptions_total": "0+0x20 1+0x20"}], []),
]


@pytest.fixture
def promtool():
    if not shutil.which("promtool"):
        from tests.lab import programs, unavailable

        if reason := unavailable():
            left_out(f"needs promtool, which only the lab installs: {reason}")
        programs.install("prometheus")
    return lambda *arguments, cwd: run("promtool", *arguments, cwd=cwd)


def written(folder, hosts=4, **settings):
    cluster = cluster_of(machines("gb300", hosts), **settings)
    chosen = prometheus_folder(cluster, folder)
    for name, text in prometheus_files(cluster, chosen).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
        assert KEY not in text
    return folder / chosen


def scraped(folder):
    return {
        (t["labels"]["k3prov_service"], t["labels"]["instance"]): t["targets"][0]
        + t["labels"]["__metrics_path__"]
        for t in json.loads((folder / "targets.json").read_text())
    }


def test_every_head_is_a_target_and_no_follower(tmp_path, promtool):
    folder = written(tmp_path, hosts=2)
    assert scraped(folder) == {("vllm", "n1"): "192.0.2.1:8000/metrics"}
    assert "9 rules found" in promtool("check", "config", "prometheus.yml", cwd=folder).stdout


def test_with_a_key_the_gateway_is_scraped(tmp_path, promtool):
    folder = written(tmp_path, replicas=2, api_key=KEY)
    assert scraped(folder) == {
        ("vllm", "n1"): "192.0.2.1:8000/metrics/n1",
        ("vllm", "n3"): "192.0.2.1:8000/metrics/n3",
        ("router", "n1"): "192.0.2.1:8000/router/metrics",
        ("gateway", "n1"): "192.0.2.1:8000/gateway/metrics",
    }
    (job,) = yaml.safe_load((folder / "prometheus.yml").read_text())["scrape_configs"]
    (folder / job["authorization"]["credentials_file"]).write_text(KEY)
    promtool("check", "config", "prometheus.yml", cwd=folder)


def case(series, firing):
    expected = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing]
    query = 'count by (alertname) (ALERTS{alertstate="firing"})'
    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [{"expr": query, "eval_time": "30m", "exp_samples": expected}],
    }


def test_the_alerts_fire_when_they_should(tmp_path, promtool):
    folder = written(tmp_path, hosts=2)
    tests = [case({'up{k3prov_service="router"}': "0+0x40"}, ["K3provRouterDown"])]
    for engines, firing in CASES:
        series = {
            f"{name}{{{ENGINE.format(number)}}}": values
            for number, own in enumerate(engines, start=1)
            for name, values in own.items()
        }
        tests.append(case(series, firing))
    assert_pass(promtool, folder, tests)


def assert_pass(promtool, folder, tests):
    (folder / "test.yml").write_text(yaml.safe_dump({"rule_files": ["alerts.yml"], "tests": tests}))
    assert "SUCCESS" in promtool("test", "rules", "test.yml", cwd=folder).stdout


def test_one_gateways_death_is_not_taken_for_the_engines(tmp_path, promtool):
    folder = written(tmp_path, groups={"vllm": ALL, "router": ["n1", "n3"]}, replicas=2, api_key=KEY)
    targets = json.loads((folder / "targets.json").read_text())

    def series(is_down, active):
        found = {}
        for target in targets:
            labels = ", ".join(f'{k}="{v}"' for k, v in target["labels"].items() if not k.startswith("__"))
            down = is_down(target["targets"][0], target["labels"]["k3prov_service"])
            found[f"up{{{labels}}}"] = f"{int(not down)}+0x40"
            if target["labels"]["k3prov_service"] == "router" and not down:
                found[f'haproxy_backend_active_servers{{{labels}, proxy="engines"}}'] = f"{active}+0x40"
        return found

    def behind_n1(address, _):
        return address.startswith("192.0.2.1:")

    engines_down = case(
        series(lambda _, service: service == "vllm", 0), ["K3provEngineDown", "K3provPoolDown"]
    )
    engines_down["promql_expr_test"][0]["exp_samples"][0]["value"] = 2
    tests = [
        case(series(behind_n1, 2), ["K3provGatewayDown"]),
        case(series(behind_n1, 0), ["K3provGatewayDown", "K3provPoolDown"]),
        engines_down,
    ]
    assert_pass(promtool, folder, tests)


def test_slow_first_tokens_and_errors_raise_alerts(tmp_path, promtool):
    def first_tokens(quick):
        name = f"vllm:time_to_first_token_seconds_bucket{{{ENGINE.format(1)}"
        counts = {"20.0": quick, "40.0": 100, "+Inf": 100}
        return {f'{name}, le="{bound}"}}': f"0+{count}x40" for bound, count in counts.items()}

    def responses(name, errors):
        return {name % "2xx": f"0+{100 - errors}x40", name % "5xx": f"0+{errors}x40"}

    of_router = 'haproxy_frontend_http_responses_total{k3prov_service="router", proxy="endpoint", code="%s"}'
    of_engine = f'http_requests_total{{{ENGINE.format(1)}, status="%s"}}'
    tests = [case(first_tokens(90), ["K3provFirstTokenSlow"]), case(first_tokens(97), [])]
    for name in (of_router, of_engine):
        tests += [case(responses(name, 10), ["K3provErrors"]), case(responses(name, 2), [])]
    assert_pass(promtool, written(tmp_path, hosts=2), tests)


def test_two_deployments_keep_their_own_files_and_jobs(tmp_path):
    folders = [written(tmp_path, name=name) for name in ("prod", "test", "prod", "test")]
    assert folders == [tmp_path / "prometheus", tmp_path / "prometheus/test"] * 2
    for folder, name, job in zip(folders, ("prod", "test"), ("k3prov", "k3prov-test"), strict=False):
        targets = json.loads((folder / "targets.json").read_text())
        assert {target["labels"]["k3prov_deployment"] for target in targets} == {name}
        assert yaml.safe_load((folder / "prometheus.yml").read_text())["scrape_configs"][0]["job_name"] == job


@pytest.mark.parametrize("labels", [{}, {"k3prov_deployment": "prod"}])
@pytest.mark.parametrize(
    ("address", "folder"), [("192.0.2.1", "prometheus"), ("192.0.2.77", "prometheus/prod")]
)
def test_files_of_no_name_or_the_same_are_replaced_only_by_their_own_hosts(labels, address, folder, tmp_path):
    (tmp_path / "prometheus").mkdir()
    (tmp_path / "prometheus/targets.json").write_text(
        json.dumps([{"targets": [f"{address}:8000"], "labels": labels}])
    )
    assert written(tmp_path, name="prod") == tmp_path / folder


def test_a_gateway_whose_template_has_no_metrics_is_no_target(tmp_path):
    (tmp_path / "nginx.j2").write_text("include {{ key_file }};\n")
    folder = written(tmp_path, api_key=KEY, gateway_template=str(tmp_path / "nginx.j2"))
    assert {service for service, _ in scraped(folder)} == {"vllm"}
