"""JUnit XML for CI systems: a suite for each target, and a test for each case."""

import json
import re
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from k3prov.report.acceptance import figures, latency
from k3prov.report.acceptance.baseline import row_cells
from k3prov.report.acceptance.document import Document, targets

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def smoke_junit(document: Document) -> str:
    return _to_xml("k3prov smoke", _smoke_suites(document, "smoke"))


def capacity_junit(document: Document) -> str:
    suites = []
    for point in document["points"]:
        name = f"capacity.{figures.length(point['max_model_len'])}"
        suite = Element("testsuite", name=name)
        launch = _test(suite, name, "launch", point["startup_s"])
        # A length that does not start is a point on the curve, and no failure of the run.
        if not point["started"]:
            SubElement(launch, "skipped", message=point["error"] or "did not start")
        elif point["error"]:
            SubElement(launch, "failure", message=point["error"])
        for load in point["loads"]:
            test = _test(suite, name, f"concurrency {load['concurrency']}")
            if load["error"] or load["failed"]:
                SubElement(test, "failure", message=load["error"] or f"{load['failed']} requests failed")
            _properties(test, {key: load[key] for key in (*figures.load_columns(document), "meets_target")})
        if verdict := latency.point_verdict(document, point):
            test = _test(suite, name, "latency target")
            if point["highest_concurrency"]:
                SubElement(test, "system-out").text = verdict
            else:
                # As with a length that does not start, the run fails only if no length does.
                SubElement(test, "skipped", message=verdict)
        suites += [suite, *(_smoke_suites(point["smoke"], name) if point["smoke"] else ())]
    overall = Element("testsuite", name="capacity")
    test = _test(overall, "capacity", "run")
    if not document["ok"]:
        message = " ".join(filter(None, (latency.run_verdict(document), *document["notes"])))
        SubElement(test, "failure", message=message or "the run failed")
    return _to_xml("k3prov capacity", [*suites, overall])


def _properties(test: Element, values: Document) -> None:
    properties = Element("properties")
    for name, value in values.items():
        if value is not None:
            SubElement(properties, "property", name=name, value=json.dumps(value))
    test.insert(0, properties)


def _smoke_suites(document: Document, prefix: str) -> Iterator[Element]:
    for target, result in targets(document):
        suite = Element("testsuite", name=f"{prefix}.{target}", timestamp=document["started"][:19])
        for name, group in result["groups"].items():
            _group(suite, f"{prefix}.{target}.{name}", group)
        yield suite
    if "baseline" in document:
        suite = Element("testsuite", name=f"{prefix}.baseline")
        for row in document["baseline"]["figures"]:
            target, name, title, was, now = row_cells(row)
            test = _test(suite, f"{prefix}.baseline.{target}.{name}", row["figure"])
            if row["regression"]:
                SubElement(test, "failure", type="regression", message=f"{title} was {was}, and is {now}")
        yield suite


def _group(suite: Element, name: str, group: Document) -> None:
    if group["reason"] is not None:
        SubElement(_test(suite, name, name.rpartition(".")[2]), "skipped", message=group["reason"])
    for case in group["cases"]:
        test = _test(suite, name, case["name"], case["seconds"])
        if case["cause"]:
            failure = SubElement(test, "failure", type=case["cause"], message=case["problem"])
            failure.text = f"Expected: {case['expected']}\nAnswer: {case['answer']}"
    if group["cases"] and group.get("warnings"):
        SubElement(suite[-1], "system-out").text = "\n".join(group["warnings"])
    if group["cases"] and group["error_lines"]:
        lines = (f"{entry['host']}: {entry['line']}" for entry in group["error_lines"])
        SubElement(suite[-1], "system-err").text = "\n".join(lines)


def _test(suite: Element, classname: str, name: str, seconds: float | None = None) -> Element:
    return SubElement(suite, "testcase", classname=classname, name=name, time=f"{seconds or 0:.3f}")


def _to_xml(name: str, suites: Iterable[Element]) -> str:
    root = Element("testsuites", name=name)
    root.extend(list(suites))
    for element in (root, *root):
        for total, tag in (("tests", "testcase"), ("failures", "failure"), ("skipped", "skipped")):
            element.set(total, str(len(list(element.iter(tag)))))
        element.set("errors", "0")
        element.set("time", f"{sum(float(test.attrib['time']) for test in element.iter('testcase')):.3f}")
    indent(root)
    text = _NOT_XML.sub("\ufffd", tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'
