"""Counts how many of a small model's constrained replies are valid, with every second one taken over part way.

python -m benchmarks.formats.structured_output
"""

import asyncio
import json
from collections import Counter
from collections.abc import Iterator
from itertools import cycle, islice

import jsonschema

from minutebook_events.base import JsonObject
from minutebook_events.options import OutputFormat
from minutebook_settings.models import LocalModel
from minutebook_worker.engines.local import LocalEngine
from tests.local_engine.support import SMOL, run_with_takeover, text

WANTED = 100
MAX_TOKENS = 200


def record(**properties: JsonObject) -> JsonObject:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


WORDS = {"type": "string", "maxLength": 40}
KINDS: list[tuple[str, JsonObject]] = [
    (
        "Invent a person from {}.",
        record(name={"type": "string"}, age={"type": "integer", "minimum": 0, "maximum": 120}),
    ),
    ("Is {} warm?", record(answer={"type": "boolean"}, confidence={"type": "number", "minimum": 0, "maximum": 1})),
    ("List three foods of {}.", {"type": "array", "items": WORDS, "minItems": 3, "maxItems": 3}),
    ("How do you feel about {}?", record(mood={"enum": ["glad", "sad", "très calme", "<|im_end|>"]})),
    (
        "Give a date and a postcode for {}.",
        record(date={"type": "string", "format": "date"}, code={"type": "string", "pattern": "^[A-Z]{2}[0-9]{3}$"}),
    ),
    ("Give the population of {}, or null.", record(population={"anyOf": [{"type": "integer"}, {"type": "null"}]})),
    (
        "Describe a trip to {}.",
        record(start={"$ref": "#/$defs/stop"}, end={"$ref": "#/$defs/stop"}) | {"$defs": {"stop": record(city=WORDS)}},
    ),
    ("Name the capital of {}.", {"type": "string", "minLength": 2, "maxLength": 30}),
    ("Give two facts about {}.", {"type": "object"}),
    ("Write an HTML heading about {}.", record(html=WORDS, version={"const": 5})),
    (
        "Rank {} from 1 to 5, with a reason.",
        {"type": "array", "prefixItems": [{"enum": [1, 2, 3, 4, 5]}, WORDS], "items": False, "minItems": 2},
    ),
]
PLACES = [
    "Norway",
    "Peru",
    "日本",
    "Kenya",
    "Côte d'Ivoire",
    "Canada",
    "India",
    "Egypt",
    "Fiji",
    "Poland",
    "Chile",
    "Iran",
    "Mali",
]


def requests(count: int) -> Iterator[tuple[str, JsonObject]]:
    """The numbers of kinds and places have no common factor, so no request repeats before all have been made."""
    for (question, schema), place in islice(zip(cycle(KINDS), cycle(PLACES)), count):
        yield f"{question.format(place)} Answer in JSON.", schema


async def outcome(engine: LocalEngine, index: int, prompt: str, schema: JsonObject) -> str:
    options = {"output_format": OutputFormat(json_schema=schema), "seed": index, "max_tokens": MAX_TOKENS}
    run = await run_with_takeover(engine, prompt, index % 2 * (1 + index % 7), temperature=index % 3 / 2, **options)
    if run.closed.reason == "length":
        return "reached the limit"
    try:
        jsonschema.validate(json.loads(text(run)), schema, format_checker=jsonschema.FormatChecker())
    except (ValueError, jsonschema.ValidationError):
        print(f"Invalid: request {index}, {text(run)!r}")
        return "invalid"
    return "valid"


async def main() -> None:
    engine = LocalEngine(LocalModel(checkpoint=SMOL))
    await engine.start()
    counts: Counter[str] = Counter()
    waiting = enumerate(requests(len(KINDS) * len(PLACES)))
    while batch := list(islice(waiting, min(16, WANTED - counts["valid"] - counts["invalid"]))):
        counts.update(await asyncio.gather(*(outcome(engine, index, *request) for index, request in batch)))
    await engine.stop()
    print(dict(counts))


if __name__ == "__main__":
    asyncio.run(main())
