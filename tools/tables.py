"""Generated tables in the manual's pages."""

from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
_END = "<!-- end of the table -->\n"


def with_table(page: Path, tool: str, table: str) -> str:
    """The page's text, with `table` between the marks that name the tool."""
    start = f"<!-- python -m {tool} writes this table -->\n"
    before, _, rest = page.read_text().partition(start)
    return before + start + table + _END + rest.partition(_END)[2]
