"""The manual describes the program that is here."""

import re

import pytest
from harness import ROOT, commands, options
from manual import EXAMPLE, PAGES, rerun

WITH_EXAMPLES = [page for page in PAGES if EXAMPLE.search(page.read_text())]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.stem)
def test_examples_print_what_they_show(page):
    assert rerun(page) == page.read_text(), "python3 tests/support/manual.py updates them"


def links(page):
    return [link for link in re.findall(r"\]\(([^)]+)\)", page.read_text()) if "://" not in link]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_links_lead_somewhere():
    for page in PAGES:
        for link in links(page):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page, link)


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    assert {*others} <= {ROOT / link for link in links(readme)}


def test_every_command_and_option_is_listed():
    text = "".join((ROOT / "doc" / name).read_text() for name in ["commands.md", "changes.md"])
    listed = {*re.findall(r"--[\w-]+", text), "--output", "--usage"}
    for command in commands():
        assert f"`{command}" in text
        assert options(command) <= listed, command


def test_includes_point_as_the_architecture_says():
    text = (ROOT / "doc" / "architecture.md").read_text()
    table = dict(re.findall(r"^\| `src/(\w+)/` \|.*\| (.*) \|$", text, re.M))
    assert {*table} == {folder.name for folder in (ROOT / "src").iterdir()}
    for part, listed in table.items():
        allowed = {*table} if listed == "all" else {part, *listed.split(", ")}
        for source in (ROOT / "src" / part).rglob("*"):
            if source.suffix in {".c", ".h", ".cu", ".cuh"}:
                included = re.findall(r'^#include "([^/"]*)', source.read_text(), re.M)
                assert {*included} <= allowed, source
