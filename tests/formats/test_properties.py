from functools import cache
from operator import add
from string import ascii_lowercase, digits

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from minutebook_formats.call_writer import write_calls
from minutebook_formats.families import FAMILIES, TaggedSyntax
from minutebook_formats.parser import ParsedCall
from tests.formats.parsing import TOOLS, Parsed, cut, exactly, parse, words_of

every_family = pytest.mark.parametrize("family", FAMILIES)
repeatable = settings(max_examples=30, derandomize=True, deadline=None, database=None)

letters = st.sampled_from(ascii_lowercase)
names = st.builds(add, letters, st.text(f"{ascii_lowercase}{digits}_.-", max_size=6))
keys = st.builds(add, letters, st.text(f"{ascii_lowercase}_", max_size=4))
places = st.lists(st.integers(0, 300), max_size=12)


@cache
def damaged(family):
    """Good calls with stretches taken out and markup put in, which reaches far more states than noise does."""
    good = write_calls(FAMILIES[family], [ParsedCall("f", {"s": "x", "n": [1, {"a": None}]}), ParsedCall("g", {})])
    stretch = st.builds(
        lambda start, length: good[start : start + length], st.integers(0, len(good)), st.integers(0, 99)
    )
    beginning = st.integers(0, len(good)).map(lambda end: good[:end])
    return st.lists(beginning | stretch | st.sampled_from(words_of(family)) | st.text(max_size=3), max_size=8).map(
        "".join
    )


def json_values(text):
    leaves = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | text
    return st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=5)


def texts(family):
    """Strings full of markup, but for what the family has no way to write inside a value."""
    syntax = FAMILIES[family].syntax
    unwritable = (
        ('<|"|>',) if syntax == "gemma" else (syntax.key.opener, syntax.end) if type(syntax) is TaggedSyntax else ()
    )
    pieces = st.lists(st.sampled_from(words_of(family)) | st.text(max_size=4), max_size=4).map("".join)
    return pieces.filter(lambda text: not any(marker in text for marker in unwritable))


@cache
def calls_of(family):
    call = st.builds(ParsedCall, names, st.dictionaries(keys, json_values(texts(family)), max_size=3))
    return st.lists(call, min_size=1, max_size=3, unique_by=lambda call: call.name)


def tool_for(call):
    types = {key: {"type": "string"} if isinstance(value, str) else {} for key, value in call.arguments.items()}
    return {"name": call.name, "parameters": {"properties": types}}


@every_family
@repeatable
@given(data=st.data(), places=places, in_reasoning=st.booleans(), cut_off=st.booleans(), json_content=st.booleans())
def test_any_text_parses_and_any_cutting_equals_the_whole(family, data, places, **state):
    text = data.draw(damaged(family))
    whole = parse(family, [text], TOOLS, **state)
    assert parse(family, cut(text, places), TOOLS, **state) == whole
    assert parse(family, text, TOOLS, **state) == whole


@every_family
@repeatable
@given(data=st.data(), places=places)
def test_written_calls_parse_back_to_themselves(family, data, places):
    calls = data.draw(calls_of(family))
    parsed = parse(family, cut(write_calls(FAMILIES[family], calls), places), list(map(tool_for, calls)))
    assert parsed == Parsed(calls=tuple((call.name, exactly(call.arguments)) for call in calls))


@every_family
@pytest.mark.parametrize("value", ["[" * 5000 + "]" * 5000, "9" * 5000, "1e999"], ids=["deep", "long", "infinite"])
def test_a_value_beyond_what_can_be_stored_raises_nothing_and_is_never_a_number(family, value):
    parsed = parse(
        family, [write_calls(FAMILIES[family], [ParsedCall("f", {"n": 12345})]).replace("12345", value)], TOOLS
    )
    assert value in parsed.content or parsed.calls == (("f", exactly({"n": value})),)
