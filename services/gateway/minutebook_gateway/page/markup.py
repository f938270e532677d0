"""The only markup that a model's text can become. Nothing in it runs, and nothing in it fetches."""

import re
from collections.abc import Sequence
from html import escape
from typing import TypeAlias

import nh3
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict

from minutebook_gateway.page.highlighting import highlighted
from minutebook_gateway.page.mathematics import mathml

_Tokens: TypeAlias = Sequence[Token]

_ADDRESS = re.compile(r"""(https?://[^\s<>"]*[^\s<>"'.,;:!?)\]])""")
_BOXES = {"[ ] ": "☐ ", "[x] ": "☑ ", "[X] ": "☑ "}
_ROOM_FOR_ADDRESSES = 1_000_000  # A reference repeats its address at each use.
_CLEANER = nh3.Cleaner(
    tags={
        *("p", "br", "hr", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "ul", "ol", "li", "pre", "code"),
        *("table", "thead", "tbody", "tr", "th", "td", "a", "em", "strong", "s", "span"),
        *("math", "mrow", "mi", "mn", "mo", "mtext", "mspace", "mfrac", "msqrt", "mroot", "mstyle", "mphantom"),
        *("msub", "msup", "msubsup", "munder", "mover", "munderover", "mtable", "mtr", "mtd", "mpadded", "menclose"),
    },
    attributes={
        "*": set(),
        "a": {"href", "class"},
        "ol": {"start"},
        "pre": {"data-language"},
        **{tag: {"class"} for tag in ("span", "th", "td")},
        "math": {"display"},
        "mi": {"mathvariant"},
        "mo": {"stretchy", "fence", "form", "accent", "movablelimits", "largeop"},
        "mspace": {"width"},
        "mfrac": {"linethickness"},
        "mstyle": {"displaystyle", "scriptlevel"},
        "mtable": {"displaystyle"},
        "mtd": {"columnalign"},
        "menclose": {"notation"},
    },
    set_tag_attribute_values={"a": {"target": "_blank"}},
    url_schemes={"http", "https", "mailto"},
    url_relative="deny",
)


def sanitised(html: str) -> str:
    return _CLEANER.clean(html)


class Renderer(RendererHTML):
    """Each method is named for the token that it writes."""

    def fence(self, tokens: _Tokens, idx: int, options: OptionsDict, env: EnvType) -> str:
        code, language = tokens[idx].content, "".join(tokens[idx].info.split()[:1])[:30]
        html = highlighted(code, language, env["deadline"])
        return f'<pre data-language="{escape(language)}"><code>{html}</code></pre>\n'

    def formula(self, tokens: _Tokens, idx: int, options: OptionsDict, env: EnvType) -> str:
        token = tokens[idx]
        html = mathml(token.content, token.info, token.markup, env["deadline"])
        return f"<p>{html}</p>\n" if token.block else html

    def image(self, tokens: _Tokens, idx: int, options: OptionsDict, env: EnvType) -> str:
        """Renders an image as a link, since fetching its address could leak the chat."""
        words = escape(self.renderInlineAsText(tokens[idx].children, options, env) or "Picture")
        return words if env.get("in_link") else f'<a class="picture" {_href(tokens[idx], "src", env)}>{words}</a>'

    def link_open(self, tokens: _Tokens, idx: int, options: OptionsDict, env: EnvType) -> str:
        env["in_link"] = True
        return f"<a {_href(tokens[idx], 'href', env)}>"

    def link_close(self, tokens: _Tokens, idx: int, options: OptionsDict, env: EnvType) -> str:
        env["in_link"] = False
        return "</a>"

    def text(self, tokens: _Tokens, idx: int, options: OptionsDict, env: EnvType) -> str:
        content = tokens[idx].content
        if idx == 0 and env.pop("opens_item", False) and (box := _BOXES.get(content[:4])):
            content = box + content[4:]
        pieces = map(escape, [content] if env.get("in_link") else _ADDRESS.split(content))
        return "".join(f'<a href="{piece}">{piece}</a>' if index % 2 else piece for index, piece in enumerate(pieces))

    def list_item_open(self, tokens: _Tokens, idx: int, options: OptionsDict, env: EnvType) -> str:
        env["opens_item"] = tokens[idx + 1].type == "paragraph_open" and tokens[idx + 2].content[:4] in _BOXES
        return self.renderToken(tokens, idx, options, env)

    def td_open(self, tokens: _Tokens, idx: int, options: OptionsDict, env: EnvType) -> str:
        """Opens a cell, aligned by a class because the page's content security policy allows no `style`."""
        side = str(tokens[idx].attrGet("style") or "").removeprefix("text-align:")
        return f'<{tokens[idx].tag} class="{side}">' if side else f"<{tokens[idx].tag}>"

    th_open = td_open


def _href(token: Token, attribute: str, env: EnvType) -> str:
    address = str(token.attrGet(attribute))
    env["addresses"] = env.get("addresses", 0) + len(address)
    return f'href="{escape(address)}"' if env["addresses"] <= _ROOM_FOR_ADDRESSES else ""
