"""Finds LaTeX in Markdown, between the delimiters that models use, and writes it as MathML."""

import re
import time
from contextlib import suppress
from html import escape, unescape
from xml.etree.ElementTree import tostring

from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

_LONGEST = 2000
_SOME = f"{{1,{_LONGEST}}}?"
_FORMULA = re.compile(
    rf"""
    \$\$ (?P<block>[^$`]{_SOME}) \$\$
    | \\\[ \s (?P<bracketed_block>.{_SOME}) \\\]  # With no space, it is likelier an escaped [1].
    | \\\( (?P<bracketed>.{_SOME}) \\\)
    | (?<![\w$]) \$ (?![\s{{]) (?P<inline>[^$`\n]{_SOME}) (?<![\s\\]) \$ (?![\w{{($])  # Not prices, nor shell.
    """,
    re.DOTALL | re.VERBOSE,
)
_CLOSERS = {"$$": "$$", r"\[": r"\]"}
_ALIGNED = re.compile(r"\{(aligned|gather(ed|\*)?)\}")  # The library knows these by another name.
_DEFINITION = re.compile(r"\\(def|new(command|environment)|DeclareMathOperator)")  # Macros can expand without end.


def find_inline(state: StateInline, silent: bool) -> bool:
    if not (match := _FORMULA.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        token, kind = state.push("formula", "math", 0), str(match.lastgroup)
        token.content, token.markup, token.info = match[kind], match[0], "block" if "block" in kind else "inline"
    state.pos = match.end()
    return True


def find_block(state: StateBlock, first: int, end: int, silent: bool) -> bool:
    """Finds a display formula, which opens on a line of its own.

    Its lines may look like a list or a heading, so a paragraph cannot hold it.
    """

    def line(number: int) -> str:
        return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].rstrip()

    if state.is_code_block(first) or (closer := _CLOSERS.get(line(first))) is None:
        return False
    if silent:
        return True
    lines, last = [""], first
    while last + 1 < end and closer not in lines[-1] and line(last + 1) and state.sCount[last + 1] >= state.blkIndent:
        lines.append(line(last := last + 1))
    token, body = state.push("formula", "math", 0), "\n".join(lines)
    token.content = body.removesuffix(closer) if body.endswith(closer) else ""
    token.markup, token.info, token.map = line(first) + body, "block", [first, last + 1]
    state.line = last + 1
    return True


def mathml(latex: str, display: str, source: str, deadline: float) -> str:
    """Converts LaTeX to MathML. What cannot be converted is shown as it was written."""
    from latex2mathml.converter import (
        convert_to_element,  # It reads a table of symbols, which most gateways never need.
    )

    if 0 < len(latex) <= _LONGEST and not _DEFINITION.search(latex) and time.thread_time() < deadline:
        with suppress(Exception):  # Its errors have no common kind.
            tree = convert_to_element(_ALIGNED.sub("{align*}", latex), display=display)
            for element in tree.iter():
                element.text = unescape(element.text or "")
            return tostring(tree, encoding="unicode", short_empty_elements=False)
    return f'<span class="plain">{escape(source)}</span>'
