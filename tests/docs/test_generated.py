import runpy

from tests.docs.pages import ROOT


def test_the_generated_pages_match_the_code():
    pages = runpy.run_path(str(ROOT / "scripts/generate_reference.py"))["pages"]()
    stale = [path.name for path, text in pages.items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "Run `.venv/bin/python scripts/generate_reference.py`, and commit what it writes."
