"""Markdown as sanitised HTML, split where more text can no longer change it."""

import re
import time
from contextlib import suppress
from html import escape

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from pydantic import Field

from minutebook_events.base import Value
from minutebook_gateway.page import markup, mathematics

_SECONDS = 4.0
_MOST_TOKENS = 200_000


class Rendering(Value):
    html: str = Field(description="The blocks that are settled.")
    lines: int = Field(0, description="How many of the text's lines those take. Next time, send what follows them.")
    open_html: str = Field("", description="The rest of a text that is still growing.")


class _BudgetExceeded(Exception):
    """Rendering took too much work. A few lines of Markdown can expand to a million cells."""


def render_texts(texts: list[str], *, growing: bool = False) -> list[Rendering]:
    """Renders texts under one shared budget of work. Past it, they come back as plain text."""
    deadline = time.thread_time() + _SECONDS
    return [_rendered(re.sub(r"\r\n?", "\n", text), growing, deadline) for text in texts]


def _rendered(text: str, growing: bool, deadline: float) -> Rendering:
    with suppress(_BudgetExceeded):
        if not growing:
            return Rendering(html=_html(text, deadline))
        lines = text.split("\n")
        count = _settled(lines, deadline)
        settled, rest = "".join(f"{line}\n" for line in lines[:count]), "\n".join(lines[count:])
        return Rendering(html=_html(settled, deadline), lines=count, open_html=_html(rest, deadline))
    plain = f'<p class="plain">{escape(text)}</p>'
    return Rendering(html="", open_html=plain) if growing else Rendering(html=plain)


def _settled(lines: list[str], deadline: float) -> int:
    """Counts the lines before the last block.

    An unfinished line is ignored: `2` is a paragraph, but `2.` continues a list.
    """
    tokens = _BLOCKS.parse("\n".join(lines[:-1]), {"deadline": deadline})
    return max((token.map[0] for token in tokens if token.level == 0 and token.map), default=0)


def _html(text: str, deadline: float) -> str:
    return markup.sanitised(_WHOLE.render(text, {"deadline": deadline}))


def _check_allowance(state: StateBlock | StateInline, *_: object, **__: object) -> bool:
    """Enforces the budget, as a parser rule that matches nothing and runs before every other."""
    if len(state.tokens) > _MOST_TOKENS or time.thread_time() > state.env["deadline"]:
        raise _BudgetExceeded
    return False


def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True}, renderer_cls=markup.Renderer)
    parser.block.ruler.before("table", "allowance", _check_allowance)
    parser.inline.ruler.before("text", "allowance", _check_allowance)
    parser.block.ruler.before("fence", "formula", mathematics.find_block, {"alt": ["paragraph", "blockquote", "list"]})
    parser.inline.ruler.before("escape", "formula", mathematics.find_inline)
    return parser.enable(["table", "strikethrough"])


_WHOLE, _BLOCKS = _parser(), _parser().disable("inline")
