"""Grammars are checked from both sides: what a family writes is allowed, and what is allowed parses and is valid."""

import json
import random
from functools import cache

import jsonschema
import pytest
from llguidance import LLMatcher, LLTokenizer
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers

from minutebook_events.errors import Refusal
from minutebook_events.options import NamedTool, Options, OutputFormat
from minutebook_formats.call_writer import write_calls
from minutebook_formats.families import FAMILIES
from minutebook_formats.grammar import grammar_for
from minutebook_formats.parser import ParsedCall
from tests.formats.parsing import parse

CONTROL_TOKENS = [
    *("<think>", "</think>", "<tool_call>", "</tool_call>", "<|python_tag|>", "<|tool_call>", "<tool_call|>"),
    *("[TOOL_CALLS]", "[ARGS]", "[THINK]", "[/THINK]", "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"),
    *("<|start|>", "<|end|>", "<|channel|>", "<|message|>", "<|constrain|>", "｜DSML｜", "<｜tool▁sep｜>"),
    *("<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>", "<｜tool▁call▁begin｜>", "<｜tool▁call▁end｜>"),
]
BOOK = {
    "name": "book",
    "strict": True,
    "parameters": {
        "type": "object",
        "properties": {
            "note": {"type": "string"},
            "room": {"type": "string", "enum": ["attic", "annex"]},
            "seats": {"type": "integer", "minimum": 1, "maximum": 9},
            "tea": {"type": ["boolean", "null"]},
            "guests": {"type": "array", "items": {"type": "string", "maxLength": 3}, "maxItems": 2},
        },
        "required": ["room", "seats"],
        "additionalProperties": False,
    },
}
LIST = {"name": "list", "strict": True}
GOOD = ParsedCall("book", {"note": "a < b", "room": "annex", "seats": 4, "tea": True, "guests": ["Al"]})
BAD = ParsedCall("book", {"room": "annex", "seats": 40})
ANSWER = OutputFormat(json_schema={"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]})
# Gemma's arguments are held to their schema as JSON, which is not how `write_calls` spells them.
SPELT_AS_USUAL = sorted(FAMILIES.keys() - {"gemma"})


class Model:
    """A tokenizer of single bytes, whose markers are special tokens, other added tokens, or plain text."""

    def __init__(self, markers):
        alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
        self.tokenizer = Tokenizer(models.BPE({piece: id for id, piece in enumerate(alphabet)}, []))
        self.tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        self.tokenizer.decoder = decoders.ByteLevel()
        self.tokenizer.add_special_tokens(["<stop>"])
        self.markers = markers

    @cache  # noqa: B019
    def of(self, family):
        tokenizer = Tokenizer.from_str(self.tokenizer.to_str())
        texts = [] if self.markers == "text" else [text for text in CONTROL_TOKENS if FAMILIES[family].writes(text)]
        tokenizer.add_tokens([AddedToken(text, special=self.markers == "special") for text in texts])
        tokens = {text: tokenizer.token_to_id(text) for text in texts}
        return tokenizer, LLTokenizer(tokenizer.to_str(), eos_token=256), tokens

    def matcher(self, family, options, in_reasoning=False):
        _, guidance, tokens = self.of(family)
        grammar = grammar_for(options, family, tokens, in_reasoning=in_reasoning, may_open_reasoning=not in_reasoning)
        matcher = LLMatcher(guidance, grammar, log_level=0)
        assert not matcher.is_error(), matcher.get_error()
        return matcher

    def allows(self, family, options, text, in_reasoning=False):
        matcher = self.matcher(family, options, in_reasoning)
        return matcher.consume_tokens(self.of(family)[0].encode(text).ids) and matcher.is_accepting()

    def babble(self, family, options, seed):
        """Random allowed tokens, leaning to those that close things. None if it does not end."""
        tokenizer, chance, ids = self.of(family)[0], random.Random(seed), []
        matcher = self.matcher(family, options)
        closers = {id for text in ('"', "}", "]", ")") for id in tokenizer.encode(text).ids}
        for _ in range(600):
            allowed = [id for id, bias in enumerate(matcher.compute_logit_bias()) if bias]
            if 256 in allowed:
                return tokenizer.decode(ids, skip_special_tokens=False)
            ids += chance.choices(allowed, [40 if id in closers or id > 256 else 1 for id in allowed])
            assert matcher.consume_token(ids[-1]), matcher.get_error()
        return None


MODELS = {markers: Model(markers) for markers in ("special", "added", "text")}
model = MODELS["special"]


def written(family, calls, markers="special"):
    if family == "mistral" and markers == "text":  # A vocabulary without [ARGS] means the old form.
        return "[TOOL_CALLS]" + json.dumps([{"name": call.name, "arguments": call.arguments} for call in calls])
    return write_calls(FAMILIES[family], calls)


@pytest.mark.parametrize("markers", MODELS)
@pytest.mark.parametrize("family", SPELT_AS_USUAL)
def test_a_required_call_must_fit_its_schema(family, markers):
    options, allows = Options(tools=[BOOK, LIST], tool_choice="required"), MODELS[markers].allows
    assert allows(family, options, written(family, [GOOD], markers))
    assert allows(family, options, written(family, [ParsedCall("list", {})], markers))
    assert not allows(family, options, written(family, [BAD], markers))
    assert not allows(family, options, written(family, [ParsedCall("other", {})], markers))
    assert not allows(family, options, "No.")


@pytest.mark.parametrize("markers", MODELS)
@pytest.mark.parametrize("family", sorted(set(SPELT_AS_USUAL) - {"gpt_oss"}))
def test_strict_tools_leave_the_model_free_to_answer_but_not_to_call_badly(family, markers):
    options, allows = Options(tools=[BOOK, LIST]), MODELS[markers].allows
    preamble = "" if FAMILIES[family].unmarked == "at_start" else "One moment.\n"
    assert allows(family, options, "Room 4 is <b>free</b>.")
    assert allows(family, options, preamble + written(family, [GOOD, GOOD], markers))
    assert not allows(family, options, preamble + written(family, [BAD], markers))


@pytest.mark.parametrize("family", FAMILIES)
def test_whatever_the_grammar_allows_parses_as_a_valid_call(family):
    closed = {key: schema for key, schema in BOOK["parameters"]["properties"].items() if key != "note"}
    tool = BOOK | {"parameters": BOOK["parameters"] | {"properties": closed}}
    options = Options(tools=[tool, LIST], tool_choice=NamedTool(name="book"))
    texts = list(filter(None, (model.babble(family, options, seed) for seed in range(12))))
    assert len(texts) >= 3
    for text in texts:
        parsed = parse(family, [text], [tool])
        ((name, arguments),) = parsed.calls
        assert (name, parsed.content) == ("book", "")
        jsonschema.validate(json.loads(arguments), tool["parameters"])


@pytest.mark.parametrize("markers", MODELS)
def test_a_schema_leaves_the_model_free_to_reason_first(markers):
    options, allows = Options(output_format=ANSWER), MODELS[markers].allows
    assert allows("hermes", options, '<think>\nTwo and two.\n</think>\n\n{"n": 4}')
    assert allows("hermes", options, 'Two and two.\n</think>\n\n{"n": 4}', in_reasoning=True)
    assert allows("hermes", options, '{"n": 4}')
    assert not allows("hermes", options, '{"n": 4}', in_reasoning=True)
    assert not allows("hermes", options, '<think>Two and two.</think>{"n": "four"}')


def test_harmony_reasons_in_one_message_and_answers_in_the_next():
    text = '<|channel|>analysis<|message|>Add.<|end|><|start|>assistant<|channel|>final<|message|>{"n": 4}'
    assert model.allows("gpt_oss", Options(output_format=ANSWER), text)
    assert not model.allows("gpt_oss", Options(output_format=ANSWER), text.replace("4", "[]"))


@pytest.mark.parametrize("family", sorted(set(SPELT_AS_USUAL) - {"gpt_oss"}))
def test_a_schema_leaves_the_model_free_to_call_a_tool_first(family):
    options = Options(output_format=ANSWER, tools=[BOOK])
    assert model.allows(family, options, written(family, [GOOD]))
    assert model.allows(family, options, '{"n": 4}')
    assert not model.allows(family, options, "Four.")


def test_whitespace_in_json_is_free_but_cannot_go_on_for_ever():
    assert model.allows("smollm2", Options(output_format=ANSWER), '{\n  "n": 4\n}')
    assert not model.allows("smollm2", Options(output_format=ANSWER), "{" + " " * 200 + '"n": 4}')


def test_json_object_allows_any_object_and_nothing_else():
    options = Options(output_format=OutputFormat())
    assert model.allows("llama3", options, '{"a": [1, {"b": null}]}')
    assert not model.allows("llama3", options, "[1]")


def test_without_parallel_calls_there_is_one_call():
    options = Options(tools=[BOOK], tool_choice="required")
    assert model.allows("hermes", options, written("hermes", [GOOD, GOOD]))
    single = options.model_copy(update={"parallel_tool_calls": False})
    assert not model.allows("hermes", single, written("hermes", [GOOD, GOOD]))


def grammar(family="hermes", **options):
    return grammar_for(Options(**options), family, {}, in_reasoning=False, may_open_reasoning=False)


def test_a_request_that_constrains_nothing_has_no_grammar():
    assert grammar(tools=[BOOK | {"strict": False}]) is None
    assert grammar(tools=[BOOK], tool_choice="none") is None


@pytest.mark.parametrize(
    ("schema", "why"),
    [
        ({"type": "object", "not": {"required": ["a"]}}, "not"),
        ({"type": "object", "not": {"required": ["a"]}, "x-guidance": {"lenient": True}}, "not"),
        ({"type": "integer", "minimum": 5, "maximum": 1}, "minimum"),
        ({"$ref": "#/$defs/missing"}, "missing"),
        ({"type": "strnig"}, "strnig"),
    ],
)
def test_a_schema_that_cannot_be_enforced_is_refused_with_the_reason(schema, why):
    with pytest.raises(Refusal, match=f"cannot be enforced: .*{why}") as refusal:
        grammar(output_format=OutputFormat(json_schema=schema))
    assert refusal.value.problem.code == "invalid_request"


@pytest.mark.parametrize(
    ("family", "schema", "value"),
    [
        ("hermes", {"type": "array", "not": {"maxItems": 0}}, [1]),
        ("qwen3_coder", {"type": "string", "pattern": "^a+$"}, "aa"),
        ("pythonic", {"type": "array", "items": {"type": "boolean"}}, [True]),
    ],
)
def test_only_a_strict_tool_is_refused_for_what_cannot_be_enforced(family, schema, value):
    tool = {"name": "f", "parameters": {"type": "object", "properties": {"a": schema}}}
    with pytest.raises(Refusal, match="tool 'f' cannot be enforced"):
        grammar(family, tools=[tool | {"strict": True}])
    options = Options(tools=[tool], tool_choice="required")
    assert model.allows(family, options, written(family, [ParsedCall("f", {"a": value})]))


@pytest.mark.parametrize(
    ("family", "options", "why"),
    [
        ("hermes", {"tools": [BOOK], "tool_choice": NamedTool(name="other")}, "not offered"),
        ("hermes", {"tool_choice": "required"}, "not offered"),
        ("hermes", {"output_format": ANSWER, "continue_last": True}, "middle of a message"),
        (None, {"tools": [BOOK], "tool_choice": "required"}, "`format` is not known"),
    ],
)
def test_a_constraint_that_cannot_be_met_is_refused(family, options, why):
    with pytest.raises(Refusal, match=why):
        grammar(family, **options)
