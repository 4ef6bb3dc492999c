"""The manual's pages, and the commands in them."""

import re
import shlex

from tests.shared import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def commands(page):
    return commands_in(page.read_text())


def commands_in(text):
    """The arguments of each k3prov command in the shell blocks."""
    blocks = re.findall(r"^```sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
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


def links(page):
    """The file and the anchor of each relative link in a page."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", _prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def broken_links(page):
    return [
        (target, anchor)
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in _anchors(target))
    ]


def _anchors(page):
    titles = re.findall(r"^#+ (.*)", _prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def _prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
