import json
import random

import pytest

from minutebook_events.json_records import JsonRecordSplitter

RECORDS = [
    {"title": 'a "quoted" } ] { \\', "chat": {"messages": [{"a": [1, {}]}, {"b": "é😀\n"}], "chats": []}},
    {},
    {"history": {}, "chats": [{"not": "a wrapper"}]},
]


def split(data, *, seed=0, largest=2**20):
    chance, splitter, records = random.Random(seed), JsonRecordSplitter(largest), []
    while data:
        size = chance.choice([1, 1, 2, 3, 7, 1000])
        records += splitter.feed(data[:size])
        data = data[size:]
    return [value_of(record) for record in (*records, *splitter.end())]


def value_of(record):
    try:
        return record.fault or json.loads(record.text)
    except ValueError:
        return "broken"


def layouts(indent):
    written = [json.dumps(record, indent=indent, ensure_ascii=False) for record in RECORDS]
    yield json.dumps(RECORDS, indent=indent)
    yield json.dumps({"chats": RECORDS}, indent=indent)
    yield json.dumps({"version": [1], "chats": RECORDS, "more": {"x": "]"}}, indent=indent)
    yield "\n".join(written)
    yield "".join(written)
    yield "[\n" + ",\n".join(written) + ",\n]\n"
    yield "".join(f"\ufeff[{each}]\n\n" for each in written)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("indent", [None, 0, 2, "\t"])
def test_every_layout_gives_the_same_records_however_it_arrives(encoding, indent):
    for seed, text in enumerate(layouts(indent)):
        for lines in (text, text.replace("\n", "\r\n")):
            assert split(lines.encode(encoding), seed=seed) == RECORDS, lines


def test_a_line_that_is_cut_anywhere_spoils_no_other():
    whole = json.dumps(RECORDS[0])
    for cut in range(1, len(whole)):
        assert split(f"{whole}\n{whole[:cut]}\n{whole}".encode(), seed=cut) == [RECORDS[0], "broken", RECORDS[0]]


@pytest.mark.parametrize("broken", ['{"a": tru}', '{"a": {"b": 1}', '{"a": "two\nlines"\n}', "oops", '{"a": "open}'])
def test_a_broken_item_of_an_array_spoils_no_other(broken):
    assert split(f'[\n  {{"n": 1}},\n  {broken},\n  {{"n": 2}}\n]'.encode()) == [{"n": 1}, "broken", {"n": 2}]


def test_items_that_are_no_objects_are_records_too():
    assert split(b'[null, "a, {b]", [1], {"n": 1}, 7]') == [None, "a, {b]", [1], {"n": 1}, 7]


@pytest.mark.parametrize("data", [b'[{"n": 1}, {"n": ', b'[{"n": 1}', b'{"n": 1}\n{"n', b'{"chats": [{"n": 1},'])
def test_a_file_that_is_cut_short_says_so(data):
    assert split(data) == [{"n": 1}, "the file is cut short here"]


def test_a_record_that_is_too_large_is_passed_over():
    first, second = split(json.dumps([{"text": '\\"{' * 3000}, {"n": 1}]).encode(), largest=1000)

    assert "over the limit" in first
    assert second == {"n": 1}


def test_any_bytes_at_all_come_to_an_end():
    chance = random.Random(1)
    pieces = [*(bytes([byte]) for byte in b'{}[]",:\\\n a\0\xff\xef'), b'"chats":[']
    for seed in range(1500):
        data = b"".join(chance.choices(pieces, k=chance.randrange(30)))

        assert len(split(data, seed=seed, largest=10)) <= len(data)
