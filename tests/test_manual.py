import re

import pytest

from k3prov.cli import main
from tests.manual import PAGES, commands


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_cli_takes_every_command_and_every_link_leads_somewhere(page):
    for name, *arguments in commands(page):
        main.commands[name].make_context(name, arguments)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], (
                anchor
            )


def test_the_readme_leads_to_every_page_and_the_manual_to_every_command():
    readme, *pages = PAGES
    assert [page.name for page in pages if f"docs/{page.name}" not in readme.read_text()] == []
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in main.commands if f"k3prov {name}" not in manual] == []
