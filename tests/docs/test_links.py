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
    assert [f"{path.name}: {link}" for path, link in every if not leads_somewhere(path, link)] == []


def test_the_readme_lists_every_page():
    readme = ROOT / "README.md"
    assert set(PAGES) - {ROOT / link for link in links(PAGES[readme])} == {readme}
