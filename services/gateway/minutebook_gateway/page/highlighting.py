"""Colours code. A lexer's patterns cannot be interrupted, so only well-worn ones run, and on code of a modest size."""

import time
from html import escape

import pygments
from pygments.formatters.html import HtmlFormatter
from pygments.lexers import get_all_lexers, get_lexer_by_name

_LONGEST_CODE, _LONGEST_LINE = 20_000, 500
_LANGUAGES = {
    *("bash", "c", "console", "cpp", "csharp", "css", "diff", "docker", "go", "html", "ini", "java", "javascript"),
    *("json", "jsx", "kotlin", "lua", "make", "php", "powershell", "python", "r", "ruby", "rust", "sql", "swift"),
    *("toml", "tsx", "typescript", "xml", "yaml"),
}
_NAMES = {name for _, names, _, _ in get_all_lexers(plugins=False) if _LANGUAGES.intersection(names) for name in names}
_SPANS = HtmlFormatter[str](nowrap=True)


def highlighted(code: str, language: str, deadline: float) -> str:
    """Returns highlighted code, or plain code if this thread's time passes the deadline."""
    is_modest = len(code) <= _LONGEST_CODE and max(map(len, code.split("\n"))) <= _LONGEST_LINE
    if not (is_modest and language.lower() in _NAMES):
        return escape(code)
    tokens = []
    for token in get_lexer_by_name(language, stripnl=False).get_tokens(code):
        if time.thread_time() > deadline:
            return escape(code)
        tokens.append(token)
    return pygments.format(tokens, _SPANS)
