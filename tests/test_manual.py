"""The manual keeps up with the product: its links lead somewhere, and it names what the source does."""

import re
import shlex

import pytest

from restow.cli.main import COMMANDS, main
from tests.support.corpus import ROOT
from tests.support.reasons_page import reasons_page

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*/*.md")])


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@pytest.mark.parametrize("name", ["CONTRIBUTING.md", "docs/design/architecture.md"])
def test_every_module_that_is_named_exists(name):
    modules = re.findall(r"`([\w/]+\.py)`", (ROOT / name).read_text())
    missing = [
        path for path in modules if not any((top / path).exists() for top in (ROOT, ROOT / "operator/restow"))
    ]
    assert (len(modules) > 5, missing) == (True, [])


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [
        page.name for page in ROOT.glob("docs/*/*.md") if f"({page.relative_to(ROOT)})" not in readme
    ] == []


def test_every_command_and_flag_that_the_manual_shows_exists():
    text = "".join(page.read_text() for page in PAGES)
    code = "\n".join(re.findall(r"(?s)```(?:sh|console)\n.*?```|`[^`\n]+`", text))
    shown = re.findall(r"(?:^|^\$ |`|\| )restow (?!would )([a-z]+\b[^`|#\n]*)", code, re.M)
    assert {line.split()[0] for line in shown} == set(COMMANDS)
    for name, *words in map(shlex.split, shown):
        flags = {flag for option in main.get_command(None, name).params for flag in option.opts}
        used = {word.partition("=")[0] for word in words if re.match("--?[a-z]", word)}
        assert used <= flags, (name, words)


def test_the_page_of_reasons_is_current():
    assert (ROOT / "docs/reference/reasons.md").read_text() == reasons_page()
