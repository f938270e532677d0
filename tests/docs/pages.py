import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {path: path.read_text() for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])}
MANUAL = "\n".join(PAGES.values())

_FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def samples(language):
    return [code for kind, code in _FENCED.findall(MANUAL) if kind == language]


def prose(page):
    return _FENCED.sub("", page)
