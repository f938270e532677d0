"""Fuzzes the parser: nothing may raise, every cutting must equal the whole, and all output must be storable.

pip install atheris
python -m benchmarks.formats.fuzz_parser -max_total_time=240
"""

import sys

import atheris

with atheris.instrument_imports(include=["minutebook_formats"]):
    from minutebook_formats.call_writer import write_calls
    from minutebook_formats.families import FAMILIES
    from minutebook_formats.parser import ParsedCall
    from tests.formats.parsing import TOOLS, cut, parse, words_of

NAMES = list(FAMILIES)
CALL = ParsedCall("f", {"s": "x\\N{DASH}", "n": [1.5, {"a": None}]})
GOOD = {name: write_calls(FAMILIES[name], [CALL]) for name in NAMES}
WORDS = {name: [*words_of(name), *(GOOD[name][:end] for end in range(len(GOOD[name]), 0, -6))][:128] for name in NAMES}


def try_one(data: bytes) -> None:
    if len(data) < 3:
        return
    family, flags, size = NAMES[data[0] % len(NAMES)], data[1], 1 + data[2] % 7
    # A high byte stands for a whole marker or the start of a good call, which no fuzzer would spell by chance.
    text = "".join(chr(byte) if byte < 128 else WORDS[family][byte % len(WORDS[family])] for byte in data[3:])
    state = {name: bool(flags >> bit & 1) for bit, name in enumerate(("in_reasoning", "cut_off", "json_content"))}
    whole = parse(family, [text], TOOLS, **state)
    assert parse(family, cut(text, range(size, len(text), size)), TOOLS, **state) == whole, (family, text, state)
    "".join((whole.reasoning, whole.content, *(name + arguments for name, arguments in whole.calls))).encode()


if __name__ == "__main__":
    atheris.Setup(sys.argv, try_one)
    atheris.Fuzz()
