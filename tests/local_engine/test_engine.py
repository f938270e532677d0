"""The local engine on the real SmolLM2-135M."""

import hashlib
import json
import math
import re

import jsonschema
import pytest

from benchmarks.formats.structured_output import requests
from minutebook_engine.messages import EngineRequest
from minutebook_events.errors import Refusal
from minutebook_events.options import NamedTool, Options, OutputFormat
from minutebook_events.parts import File, Image, ToolResult
from minutebook_events.progress import PromptRead, TokensGenerated
from tests.local_engine.support import SMOL, batches_of, message, run, run_with_takeover, text

pytestmark = pytest.mark.asyncio(loop_scope="module")

COUNT = "Count from one to ten in words."
WEATHER = {
    "name": "get_weather",
    "parameters": {"type": "object", "properties": {"city": {"type": "string", "maxLength": 12}}, "required": ["city"]},
}

ENDLESS_CHAIN = {
    "$ref": "#/$defs/0",
    "$defs": {f"{index}": {"type": "array", "items": {"$ref": f"#/$defs/{index + 1}"}} for index in range(5000)},
}


async def test_a_completion_begins_with_its_provenance_and_ends_with_its_usage(engine, smol):
    # A bias towards the end of the turn keeps the answer short, whatever the arithmetic of the back end.
    batches = await batches_of(
        engine, "What is the capital of France?", temperature=0, max_tokens=60, logit_bias={2: 6}
    )
    read, closed = batches[0][0], batches[-1][-1]
    assert read.provenance.model == SMOL
    assert re.fullmatch("[0-9a-f]{40}", read.provenance.revision)
    assert read.provenance.template_sha256 == hashlib.sha256(smol.template_source().encode()).hexdigest()
    tokens = [event for batch in batches for event in batch if isinstance(event, TokensGenerated)]
    assert "Paris" in "".join(event.text for event in tokens)
    assert (closed.reason, closed.usage.output_tokens) == ("stop", sum(len(event.ids) for event in tokens))
    assert closed.usage.input_tokens == await engine.count_tokens(
        [message("user", "What is the capital of France?")], Options()
    )


async def test_a_repeated_prompt_reports_its_cached_tokens(engine):
    await run(engine, COUNT, max_tokens=1)
    usage = (await run(engine, COUNT, max_tokens=1)).usage
    assert 16 <= usage.cached_tokens < usage.input_tokens


async def test_an_erasure_empties_its_owners_prefix_cache(engine):
    await run(engine, COUNT, max_tokens=1)
    engine.forget({"ada"})
    assert (await run(engine, COUNT, max_tokens=1)).usage.cached_tokens == 0


async def test_a_taken_over_reply_is_the_reply_that_would_have_been(engine):
    options = {"temperature": 0.9, "seed": 3, "max_tokens": 20, "ignore_eos": True}
    whole, taken_over = await run(engine, COUNT, **options), await run_with_takeover(engine, COUNT, 4, **options)
    assert (taken_over.token_ids, taken_over.parts) == (whole.token_ids, whole.parts)
    assert len(taken_over.all(PromptRead)) == 1
    assert (taken_over.usage.input_tokens, taken_over.usage.output_tokens) == (whole.usage.input_tokens, 20)


async def test_a_successor_with_nothing_left_to_generate_closes_the_completion(engine):
    stored = (await run(engine, COUNT, max_tokens=3, ignore_eos=True)).events[:-1]
    closed = (await run(engine, COUNT, stored, max_tokens=3)).closed
    assert (closed.reason, closed.usage.output_tokens) == ("length", 3)


async def test_a_stop_string_cuts_the_reply_exactly(engine):
    whole = text(await run(engine, COUNT, temperature=0, max_tokens=12))
    stop = whole[11:18]
    stopped = await run(engine, COUNT, temperature=0, max_tokens=12, stop=[stop])
    assert text(stopped) == whole[: whole.index(stop)].rstrip()
    assert (stopped.closed.reason, stopped.closed.stop_string) == ("stop", stop)


async def test_logprobs_spell_the_reply_and_rank_the_greedy_token_first(engine):
    result = await run(engine, COUNT, temperature=0, max_tokens=5, logprobs=2)
    logprobs = [each for event in result.all(TokensGenerated) for each in event.logprobs]
    assert b"".join(bytes(each.bytes) for each in logprobs).decode() == result.raw_text
    assert all(each.token == each.top_logprobs[0].token and len(each.top_logprobs) == 2 for each in logprobs)
    assert all(0 < math.exp(each.logprob) <= 1 for each in logprobs)


async def test_a_raw_prompt_has_no_template_and_its_output_is_not_trimmed(engine):
    result = await run(engine, "one, two, three,", raw=True, temperature=0, max_tokens=2)
    assert (text(result), result.usage.input_tokens) == (" four,", 6)


async def test_a_continued_message_goes_on_in_mid_sentence(engine):
    messages = [message("user", "What is the capital of France?"), message("assistant", "The capital of France is")]
    assert text(await run(engine, messages, continue_last=True, temperature=0, max_tokens=1)) == " Paris"


@pytest.mark.parametrize(
    ("prompt", "options", "why"),
    [
        ([message("user", "See", Image(url="data:image/png;base64,"))], {}, "not images"),
        ([message("tool", ToolResult(call_id="c", content=(File(url="data:,"),)))], {}, "not files"),
        ("Hi", {"extra_body": {"guided_json": {}}}, "guided_json"),
        ("Hi", {"extra_body": {"min_tokens": 1}}, "min_tokens"),
        ("Hi", {"logit_bias": {10**6: 1}}, "logit_bias"),
        ("", {"raw": True}, "empty"),
        ("Hi", {"output_format": OutputFormat(json_schema=ENDLESS_CHAIN)}, "references"),
        ("Hi", {"output_format": OutputFormat(json_schema={"not": {"type": "null"}})}, "cannot be enforced"),
    ],
)
async def test_what_the_engine_cannot_do_is_refused_by_name(engine, prompt, options, why):
    with pytest.raises(Refusal, match=why) as refusal:
        await run(engine, prompt, **options)
    assert refusal.value.problem.code == "invalid_request"


async def test_fields_that_change_nothing_are_ignored(engine):
    extra_body = {"best_of": 1, "typical_p": 1.0, "stop_token_ids": [], "min_tokens": 0, "user_agent": "x"}
    assert (await run(engine, "Hi", max_tokens=1, extra_body=extra_body)).closed


async def test_structured_output_is_valid_even_across_a_takeover(engine):
    valid = 0
    for index, (prompt, schema) in enumerate(requests(8)):
        options = {
            "output_format": OutputFormat(json_schema=schema),
            "seed": index,
            "temperature": 0.5,
            "max_tokens": 60,
        }
        result = await run_with_takeover(engine, prompt, 3 * (index % 2), **options)
        if result.closed.reason == "stop":
            jsonschema.validate(json.loads(text(result)), schema)
            valid += 1
    assert valid >= 5


@pytest.mark.parametrize("value", ["<|im_end|>", "<filename>"])
async def test_a_schema_may_force_the_spelling_of_a_control_token(engine, value):
    schema = {
        "type": "object",
        "properties": {"a": {"enum": [value]}},
        "required": ["a"],
        "additionalProperties": False,
    }

    result = await run(
        engine, "Give JSON.", output_format=OutputFormat(json_schema=schema), temperature=0, max_tokens=60
    )

    assert json.loads(text(result)) == {"a": value}


async def test_a_named_tool_is_called_with_valid_arguments_even_across_a_takeover(engine):
    options = {"tools": [WEATHER], "tool_choice": NamedTool(name="get_weather"), "temperature": 0, "max_tokens": 80}
    result = await run_with_takeover(engine, "What is the weather in Oslo?", 3, **options)
    (call,) = result.parts
    assert (call.name, result.closed.reason) == ("get_weather", "tool_calls")
    jsonschema.validate(json.loads(call.arguments), WEATHER["parameters"])


async def test_what_a_replay_is_told_is_what_the_engine_was_sent(engine, monkeypatch):
    sent, generate = [], engine._process.generate
    monkeypatch.setattr(engine._process, "generate", lambda request: sent.append(request) or generate(request))
    options = {"tools": [WEATHER], "tool_choice": "required", "max_tokens": 1, "top_k": 4}
    result = await run(engine, COUNT, **options)

    written = await engine.local_prompt([message("user", COUNT)], Options(**options), 7)

    assert EngineRequest(owner="ada", **written.request) == sent[0]
    assert (written.provenance, COUNT in written.text) == (result.prompt.provenance, True)
