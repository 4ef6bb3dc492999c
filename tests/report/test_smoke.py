"""From results to the verdict, the JSON, the page and JUnit."""

import json
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from k3prov.common import codec
from k3prov.inventory.settings import Options
from k3prov.ops.capacity.curve import Curve, Estimate, LoadResult, Point
from k3prov.ops.capacity.progress import CapacityProgress, load_progress
from k3prov.ops.smoke.results import (
    Case,
    ErrorLine,
    GroupResult,
    HostReadings,
    Provenance,
    ServiceLaunch,
    SmokeRun,
    TargetResult,
)
from k3prov.ops.smoke.run import run_smoke
from k3prov.ops.smoke.targets import Observer, ResolvedTarget
from k3prov.report.acceptance.document import capacity_document
from k3prov.report.acceptance.smoke import smoke_report
from k3prov.report.capacity import capacity_report
from k3prov.report.html.chart import BOTTOM, charts
from tests.ops.smoke.model import Say

MARKED_UP = """</pre><script>alert(1)</script><img src=x onerror="y"> {{ 7*7 }} &amp; ]]>"""
CASE = Case(
    name="streamed", streamed=True, ttft_s=1, tokens_per_s=50, prompt_tokens=1000, completion_tokens=200
)


def run_of(vram=1000, skipped=None, record=None, **changes):
    group = GroupResult(
        cases=(replace(CASE, **changes),), skipped=skipped, observed=HostReadings(vram_mib={"n1": vram})
    )
    endpoint = TargetResult(name="endpoint", url="http://127.0.0.1/v1", groups={"text": group})
    return SmokeRun(started="2026-01-01T00:00:00+00:00", endpoint=endpoint, provenance=record or Provenance())


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data

    def stands_alone(self):
        fetches = {"src", "href", "onerror"} & self.attributes or "url(" in self.text
        return not fetches and not {"script", "img", "link"} & set(self.tags)


def test_one_bad_engine_fails_the_run_and_the_hosts_are_monitored(serve, tmp_path):
    class Hosts(Observer):
        def end(self, target, group):
            return HostReadings(
                vram_mib={"n1": 10, "n2": 30}, error_lines=(ErrorLine("n2", f"ERROR {target.name}"),)
            )

    def target(name, **script):
        return ResolvedTarget(name=name, url=serve(**script).url, skip={"vision": "text_only is on"})

    engines = [target("engine-1"), target("engine-2", faults={"short": Say("Lyon.")})]
    options = Options(group=("text", "vision"))
    run = run_smoke(target("endpoint"), options, engines=engines, observer=Hosts())
    assert codec.decode(codec.encode(run)) == run
    progress = CapacityProgress().with_point("key", Point(max_model_len=512, started=True, smoke=run))
    progress.save(tmp_path)
    assert load_progress(tmp_path) == progress
    report = smoke_report(run, options)
    text, vision = report.document["groups"].values()
    assert (report.status, text["status"], text["vram_mib"]) == (1, "fail", 30)
    assert text["errors"][:2] == ["n2: ERROR endpoint", "engine-2: plain: the answer does not name Paris"]
    assert (vision["status"], vision["reason"], vision["vram_mib"]) == ("skipped", "text_only is on", None)
    assert [engine["ok"] for engine in report.document["engines"].values()] == [True, False]
    assert "FAIL  engine-2 text (plain), engine-2 text (streamed): the answer does not" in report.text


def test_a_models_words_stay_text_in_every_file(serve, smoke, tmp_path):
    server = serve(faults={"short": Say(f"{MARKED_UP} \x1b[2J\x00\ud83d\uffff\x1b[", reasoning=MARKED_UP)})
    document = smoke(server.url, "--group", "text", "--out", "a b", "--junit", "junit.xml", expect=1)
    assert json.loads((tmp_path / "a b/smoke.json").read_text()) == document
    page = Page(tmp_path / "a b/smoke.html")
    assert page.stands_alone()
    assert page.text.count(MARKED_UP) == 4
    assert page.tags.count("pre") == (tmp_path / "a b/smoke.html").read_text().count("</pre>")
    assert "\x1b" not in page.text
    suites = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert (suites.get("tests"), suites.get("failures")) == ("2", "2")
    assert MARKED_UP in suites.find(".//failure").text
    assert "\x1b" not in smoke(server.url, "--group", "text", expect=1, as_json=False)


@pytest.mark.parametrize(
    ("old", "new", "worse"),
    [
        ({}, {"ttft_s": 1.2, "tokens_per_s": 40, "retries": {"markup": 1}}, []),
        ({}, {"ttft_s": 0.1, "tokens_per_s": 500}, []),
        ({}, {"ttft_s": 1.3}, ["ttft_s"]),
        ({}, {"tokens_per_s": 35}, ["tokens_per_s"]),
        ({}, {"vram": 1300}, ["vram_mib"]),
        ({}, {"retries": {"markup": 2}}, ["parser_retries"]),
        ({}, {"skipped": "the server takes no images"}, ["status"]),
        ({}, {"cause": "noise", "problem": "noise"}, ["status"]),
        ({"ttft_s": 0.01}, {"ttft_s": 0.03}, []),
        ({}, {"ttft_s": 9, "prompt_tokens": 9000}, []),
        ({"ttft_s": None}, {"tokens_per_s": None}, []),
        ({"cause": "noise", "problem": "noise"}, {"ttft_s": 9}, []),
    ],
)
def test_a_regression_fails_the_run(tmp_path, old, new, worse):
    smoke_report(run_of(**old), Options(out=str(tmp_path)))
    options = Options(
        baseline=str(tmp_path / "smoke.json"), out=str(tmp_path / "new"), junit=str(tmp_path / "junit.xml")
    )
    report = smoke_report(run_of(**new), options)
    assert [row["figure"] for row in report.document["baseline"]["figures"] if row["regression"]] == worse
    assert (report.status, report.document["ok"]) == (int(bool(worse)), not worse)
    assert report.text.count("REGRESSION") == len(worse)
    assert len(ElementTree.parse(options.junit).findall(".//failure[@type='regression']")) == len(worse)
    assert "Against the baseline" in Page(tmp_path / "new/smoke.html").text


def test_a_comparison_says_what_changed_in_the_deployment(tmp_path):
    def record(driver, *argv):
        return Provenance(
            driver=driver, ranks=(ServiceLaunch(host="n1"), ServiceLaunch(host="n2", argv=argv))
        )

    old = tmp_path / "old.json"
    # As PowerShell's > writes it.
    old.write_text(smoke_report(run_of(record=record("580.65")), Options()).as_json(), encoding="utf-16")
    report = smoke_report(run_of(record=record("590.44", "--enforce-eager")), Options(baseline=str(old)))
    assert report.document["baseline"]["changed"] == ["Driver: 580.65 -> 590.44", "Flags or variables on n2"]


def test_a_server_that_slowed_down_fails_against_its_own_report(serve, smoke, tmp_path):
    server = serve()
    before = smoke(server.url, "--group", "text", "--out", "old")["groups"]["text"]["ttft_s"]
    server.script.first_token_s = 2 * before + 0.1
    text = smoke(server.url, "--group", "text", "--baseline", "old/smoke.json", expect=1, as_json=False)
    assert "against the baseline. Passed: text." in text


def test_a_baseline_from_before_a_group_existed_still_compares(serve, smoke):
    server = serve()
    smoke(server.url, "--group", "tool_calls", "--out", "old")
    options = ("--group", "tool_calls,prefix_cache", "--baseline", "old/smoke.json")
    server.script.faults["call"] = Say("No.")
    comparison = smoke(server.url, *options, expect=1)["baseline"]
    assert [(row["group"], row["regression"]) for row in comparison["figures"]] == [("tool_calls", True)]
    assert comparison["notes"] == ["prefix_cache on endpoint is not in the baseline."]


def test_a_file_that_cannot_be_written_does_not_cost_the_result(tmp_path):
    (tmp_path / "file").touch()
    report = smoke_report(run_of(), Options(out=str(tmp_path / "file"), junit=str(tmp_path / "junit.xml")))
    assert (report.status, report.document["groups"]["text"]["status"]) == (1, "pass")
    assert "cannot write" in report.document["error"]
    assert (tmp_path / "junit.xml").exists()


def curve():
    loads = tuple(
        LoadResult(concurrency=n, completed=n, output_tokens_per_s=40.0 * n, ttft_p50_s=n / 10)
        for n in (1, 4)
    )
    logged = GroupResult(cases=(CASE,), observed=HostReadings(error_lines=(ErrorLine("n1", MARKED_UP),)))
    smoke = replace(run_of(), endpoint=TargetResult(name="endpoint", url="", groups={"text": logged}))
    points = (
        Point(
            max_model_len=2**20, started=False, error=MARKED_UP, estimate=Estimate(verdict="no", kv_tokens=0)
        ),
        Point(max_model_len=2**15, started=True, startup_s=90, kv_tokens=50_000, loads=loads, smoke=smoke),
        Point(max_model_len=2**17, started=True, kv_tokens=40_000, estimate=Estimate(kv_tokens=50_000)),
    )
    record = Provenance(
        image_digest="sha256:abc", rust_frontend=False, ranks=(ServiceLaunch(host="n1", argv=(MARKED_UP,)),)
    )
    return Curve(started="2026-01-01T00:00:00+00:00", points=points, provenance=record)


def test_the_curve_has_the_estimate_beside_the_measurement():
    cache, throughput, *_ = charts(capacity_document(curve(), True)["points"])
    measured, estimated = cache.lines
    height = {label: y for y, label in cache.y_ticks}
    place = {label: x for x, label in cache.x_ticks}
    assert [dot[:2] for dot in measured.dots] == [
        (place["32K"], height["50,000"]),
        (place["128K"], height["40,000"]),
    ]
    assert [dot[:2] for dot in estimated.dots] == [(place["128K"], height["50,000"]), (place["1M"], BOTTOM)]
    assert cache.crosses == [(place["1M"], "1M")]
    assert [dot[2] for dot in throughput.lines[0].dots] == ["32K, 1: 40", "32K, 4: 160"]


def test_a_capacity_report_holds_the_curve_and_the_record(tmp_path):
    report = capacity_report(curve(), Options(out=str(tmp_path), junit=str(tmp_path / "junit.xml")), ok=True)
    assert (report.status, report.headline) == (0, "2 of 3 lengths started, up to 128K.")
    assert report.text.splitlines()[2].split()[:5] == ["128K", "-", "40,000", "50,000", "+25.0%"]
    assert json.loads((tmp_path / "capacity.json").read_text()) == json.loads(report.as_json())
    page = Page(tmp_path / "capacity.html")
    assert page.stands_alone()
    assert (page.tags.count("svg"), page.text.count(MARKED_UP)) == (4, 3)
    assert "Image digestsha256:abc" in page.text
    assert "Rust frontendoff" in page.text
    suites = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert (suites.get("failures"), suites.get("skipped")) == ("0", "1")


@pytest.mark.parametrize("points", [(), (Point(max_model_len=1000, started=False),)])
def test_a_curve_with_nothing_on_it_is_still_a_page(tmp_path, points):
    report = capacity_report(replace(curve(), points=points), Options(out=str(tmp_path)), ok=False)
    assert report.status == 1
    assert report.headline in Page(tmp_path / "capacity.html").text
