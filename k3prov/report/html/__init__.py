"""A report as one HTML page that needs no other file, no network and no script."""

import shlex
from typing import Any

from jinja2 import PackageLoader

from k3prov.common import templates
from k3prov.common.text import printable
from k3prov.report.acceptance import figures, latency
from k3prov.report.acceptance.baseline import row_cells
from k3prov.report.acceptance.document import targets
from k3prov.report.html.chart import charts


def render_page(kind: str, document: dict[str, Any], headline: str) -> str:
    """`kind` is smoke or capacity, and `document` its JSON."""
    environment = templates.environment(PackageLoader(__name__), autoescape=True, finalize=_without_controls)
    environment.globals.update(
        figures=figures,
        latency=latency,
        targets=targets,
        row_cells=row_cells,
        charts=charts,
        command=shlex.join,
    )
    page = environment.get_template(f"{kind}.html.j2").render(kind=kind, run=document, headline=headline)
    return page.encode(errors="replace").decode()


def _without_controls(value: object) -> object:
    """Value by value: on the whole page, half an escape sequence would swallow the tag that follows it."""
    return printable(value) if isinstance(value, str) and not hasattr(value, "__html__") else value
