"""Times the parser on one long argument, fed four characters at a time.

python -m benchmarks.formats.parser_time
"""

import time

from minutebook_formats.call_writer import write_calls
from minutebook_formats.families import FAMILIES
from minutebook_formats.parser import ParsedCall, Parser

# Source code, so that the readers meet quotes, escapes and brackets all the way.
LINE = 'if (a[i] < b["key"]) { print("<td>", x); }\n'
TOOL = {"name": "save", "parameters": {"properties": {"text": {"type": "string"}}}}
REPEATS = 3


def measure(family: str, size: int) -> tuple[float, int]:
    """Seconds of this process's processor time, and the number of pieces."""
    call = ParsedCall("save", {"text": LINE * (size // len(LINE))})
    text = write_calls(FAMILIES[family], [call])
    pieces = [text[start : start + 4] for start in range(0, len(text), 4)]
    parser = Parser(family, [TOOL])
    started = time.process_time()
    parsed = [result for piece in pieces for result in parser.feed(piece)] + parser.finish(cut_off=False)
    seconds = time.process_time() - started
    assert parsed == [call]
    return seconds, len(pieces)


def main() -> None:
    print("| Family | 100 kB, ms | 1 MB, ms | Ratio | µs a piece |\n|---|---|---|---|---|")
    for family in FAMILIES:
        runs = [(measure(family, 100_000), measure(family, 1_000_000)) for _ in range(REPEATS)]
        (small, _), (large, pieces) = map(min, zip(*runs, strict=True))
        print(
            f"| `{family}` | {small * 1e3:.0f} | {large * 1e3:.0f} | {large / small:.1f} | {large / pieces * 1e6:.1f} |"
        )


if __name__ == "__main__":
    main()
