import re

from tests.docs.pages import PAGES, ROOT, prose


def links(page):
    return [link for link in re.findall(r"\]\((.+?)\)", re.sub("`.*?`", "", prose(page))) if "://" not in link]


def anchors(page):
    headings = re.findall("^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(path, link):
    file, _, anchor = link.partition("#")
    target = (path.parent / file).resolve() if file else path
    return target.exists() and (not anchor or anchor in anchors(target.read_text()))


def test_every_link_leads_to_a_file_and_a_heading():
    every = [(path, link) for path, page in PAGES.items() for link in links(page)]
    assert [f"{path.relative_to(ROOT)}: {link}" for path, link in every if not leads_somewhere(path, link)] == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {(index.parent / link.partition("#")[0]).resolve() for link in links(PAGES[index])}
    assert {path for path in PAGES if path.parent != ROOT} - listed == {index}


def test_every_page_that_the_code_names_is_there():
    patterns = ("*.toml", "*.yaml", "deploy/*.yml", "benchmarks/**/*.py", "libs/**/*.py", "services/**/*.py")
    files = [file for pattern in patterns for file in ROOT.glob(pattern)]
    named = [(file, page) for file in files for page in re.findall(r"(?<![\w/])docs/[\w/-]+\.md", file.read_text())]
    assert named
    assert [f"{file.relative_to(ROOT)}: {page}" for file, page in named if not (ROOT / page).exists()] == []
