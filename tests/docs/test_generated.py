import re
import runpy
from functools import reduce

from minutebook_settings import load
from tests.docs.pages import PAGES, ROOT


def test_the_generated_pages_match_the_code():
    pages = runpy.run_path(str(ROOT / "scripts/generate_reference.py"))["pages"]()
    stale = [path.name for path, text in pages.items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "Run `.venv/bin/python scripts/generate_reference.py`, and commit what it writes."


def test_every_listed_variable_is_read_as_its_setting(monkeypatch):
    rows = re.findall(r"<br>`(MINUTEBOOK_\w+)` \|[^|]*\| `(.*?)` \|", PAGES[ROOT / "docs/reference/settings.md"])
    assert len(rows) > 50
    for variable, default in rows:
        monkeypatch.setenv(variable, default.strip('"'))

    settings = load(join=False)

    for variable, _ in rows:
        *tables, name = variable.removeprefix("MINUTEBOOK_").lower().split("__")
        table = reduce(getattr, tables, settings)
        assert name in table.model_fields_set
        assert getattr(table, name) == type(table).model_fields[name].default
