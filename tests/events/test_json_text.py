import json
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st
from pydantic_core import from_json, to_json

from minutebook_events.json_text import parse_json


def values(text):
    leaves = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | text
    return st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(text, inner), max_leaves=10)


@given(values(st.text()), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_good_json_is_read_as_it_was_written(value, encoding):
    assert parse_json(json.dumps(value, ensure_ascii=False).encode(encoding)) == value


@given(values(st.text(st.characters(categories=["Cs", "Cc", "Ll"]))))
def test_whatever_is_read_can_be_stored(value):
    read = parse_json(json.dumps(value))

    assert from_json(to_json(read)) == read


@given(st.binary() | st.text('{}[]",:\\u0d8e1 ').map(str.encode))
def test_anything_else_is_a_value_error(data):
    with suppress(ValueError):
        assert to_json(parse_json(data))
