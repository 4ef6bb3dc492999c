"""The manual's pages, and the commands in them."""

import re
import shlex

from tests.shared import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def commands(page):
    """The arguments of each k3prov command in a page's shell blocks."""
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    lines = (
        shlex.split(line, comments=True)
        for block in blocks
        for line in block.replace("\\\n", " ").splitlines()
    )
    return [
        words[1 : words.index(">")] if ">" in words else words[1:]
        for words in lines
        if words[:1] == ["k3prov"]
    ]
