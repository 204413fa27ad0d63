"""The manual is short, and what it points to exists."""

import re

import pytest

from cifarkit._core.known_sets import catalog
from cifarkit._fetching.load import _manual_advice
from manual import BLOCK, PAGES, ROOT, pages_with, text_of

LINKING_PAGES = PAGES | {"CHANGELOG.md": ROOT / "CHANGELOG.md"}


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def links(page):
    return re.findall(r"\]\(([^)]+)\)", prose(LINKING_PAGES[page]))


def test_the_manual_has_few_pages():
    assert len(PAGES) <= 14


def test_the_readme_leads_to_every_page():
    assert {f"docs/{page}" for page in PAGES} - set(links("README.md")) == {"docs/README.md"}


@pytest.mark.parametrize("page", LINKING_PAGES)
def test_links_lead_to_a_file_and_to_one_heading(page):
    for link in links(page):
        if not link.startswith("https:"):
            path, _, anchor = link.partition("#")
            target = LINKING_PAGES[page].parent / (path or page)
            assert target.exists(), link
            assert not anchor or anchors(target).count(anchor) == 1, link


def test_links_to_hosts_are_those_that_an_error_gives_for_fetching_by_hand():
    advice = _manual_advice(catalog.ENTRIES["cifar10"])
    outside = {link for page in LINKING_PAGES for link in links(page) if "://" in link}
    assert len(outside) == 3
    for link in outside:  # The Hub has a folder's page under "tree", and its files under "resolve".
        assert re.search(re.escape(link).replace("tree/main", r"resolve/\w+"), advice), link


@pytest.mark.parametrize("page", PAGES)
def test_the_projects_own_paths_exist(page):
    tops = r"_\w+/|(?:src|tests|tools|docs|examples|benchmarks|\.ci|\.github)/"
    for path in re.findall(rf"`((?:{tops})[\w./-]*)`", prose(PAGES[page])):
        assert (ROOT / path).exists() or (ROOT / "src/cifarkit" / path).exists(), path


def test_the_code_names_only_pages_that_exist():
    files = [f for top in ("src", "tools", "benchmarks") for f in (ROOT / top).rglob("*.py")]
    named = {page for f in files for page in re.findall(r"docs/(\w+\.md)", f.read_text("utf-8"))}
    assert {"reading.md"} <= named <= set(PAGES)


@pytest.mark.parametrize("page", LINKING_PAGES)
def test_no_block_is_indented_or_unclosed_and_so_hidden_from_the_tests(page):
    assert "```" not in prose(LINKING_PAGES[page])


def test_every_block_is_of_a_kind_that_a_test_checks():
    kinds = {kind for page in PAGES for kind, _ in BLOCK.findall(text_of(page))}
    assert not BLOCK.search(LINKING_PAGES["CHANGELOG.md"].read_text("utf-8"))
    assert kinds == {"python", "sh", "bat", "text"}
    assert pages_with("bat") == ["README.md"]
    assert pages_with("text") == ["reference.md", "scripts.md"]
