"""The rules that hold for every family."""

import pytest

from minutebook_formats.call_writer import write_calls
from minutebook_formats.families import FAMILIES
from minutebook_formats.parser import ParsedCall, ParsedContent, ParsedReasoning, Parser
from tests.formats.parsing import TOOLS, check, check_is_text

F = '<tool_call>\n{"name": "f", "arguments": {"n": 1}}\n</tool_call>'
CALLED = [("f", {"n": 1})]
MARKED = sorted(name for name, family in FAMILIES.items() if name != "gpt_oss" and family.unmarked != "at_start")
REASONING = sorted(name for name, family in FAMILIES.items() if family.reasoning)


def call_of(family, **arguments):
    return write_calls(FAMILIES[family], [ParsedCall("f", arguments or {"n": 1})])


def test_text_is_released_as_soon_as_it_cannot_be_a_marker():
    parser = Parser("hermes", TOOLS)
    assert parser.feed("Look <tool") == [ParsedContent("Look")]
    assert "".join(piece.text for piece in parser.feed("box>")) == " <toolbox>"


def test_reasoning_streams_before_it_ends():
    assert Parser("hermes", in_reasoning=True).feed("So far") == [ParsedReasoning("So far")]


def test_a_call_is_published_when_it_is_complete_and_not_before():
    parser = Parser("hermes", TOOLS)
    assert parser.feed('<tool_call>{"name": "f", "arguments": {"n": 1}') == []
    assert parser.feed("}") == [ParsedCall("f", {"n": 1})]


@pytest.mark.parametrize("cut_off", [False, True])
def test_half_a_marker_at_the_end_is_text(cut_off):
    check_is_text("hermes", "See <tool_ca", cut_off=cut_off)
    check("hermes", "Hm </thi", reasoning="Hm </thi", in_reasoning=True, cut_off=cut_off)


@pytest.mark.parametrize("family", REASONING)
@pytest.mark.parametrize("in_reasoning", [False, True])
def test_the_reasoning_opener_counts_at_the_very_start_and_nowhere_else(family, in_reasoning):
    opener, closer = FAMILIES[family].reasoning
    raw = f" \n{opener}a{opener}b{closer}c{opener}d{closer}"
    check(family, raw, reasoning=f"a{opener}b", content=f"c{opener}d{closer}", in_reasoning=in_reasoning)


def test_a_closer_with_no_reasoning_open_is_text():
    check_is_text("hermes", "a</think>b")


def test_reasoning_that_never_ends_leaves_no_content():
    check("hermes", "<think>On and on", reasoning="On and on")


@pytest.mark.parametrize("family", sorted(set(REASONING) - {"mistral"}))
def test_a_call_ends_reasoning_and_a_closer_right_after_it_is_dropped(family):
    closer = FAMILIES[family].reasoning.closer
    raw = f"Hm {call_of(family)}\n{call_of(family)}\n{closer}\nDone{closer}"
    check(family, raw, reasoning="Hm", content=f"Done{closer}", calls=CALLED * 2, in_reasoning=True)


def test_a_closer_that_is_not_right_after_the_calls_is_text():
    check("hermes", f"Hm{F}so</think>", reasoning="Hm", content="so</think>", calls=CALLED, in_reasoning=True)
    check("hermes", f"Hm</think>{F}</think>", reasoning="Hm", content="</think>", calls=CALLED, in_reasoning=True)


def test_only_its_closer_ends_mistrals_reasoning():
    call = call_of("mistral")
    check("mistral", f"[THINK]Try {call}[/THINK]No", reasoning=f"Try {call}", content="No")


@pytest.mark.parametrize("family", sorted(FAMILIES.keys() - {"gpt_oss"}))
def test_without_tools_call_markup_is_text(family):
    check_is_text(family, call_of(family), tools=())


def test_without_tools_reasoning_is_still_split_off_and_a_call_does_not_end_it():
    check("hermes", f"<think>a{F}b</think>c", reasoning=f"a{F}b", content="c", tools=())


@pytest.mark.parametrize(("family", "token"), [(name, each) for name in FAMILIES for each in FAMILIES[name].specials])
def test_special_tokens_are_deleted_from_text_and_kept_in_arguments(family, token):
    check(family, f"{token} a{token}b {token}", content="ab")
    check(family, call_of(family, s=f"a{token}") + token, calls=[("f", {"s": f"a{token}"})])


def test_special_tokens_are_deleted_from_reasoning_and_from_a_broken_call():
    check("hermes", "<think>a<|endoftext|>b</think>", reasoning="ab")
    check("hermes", '<tool_call>{"name": "f<|im_end|>', content='<tool_call>{"name": "f')


def test_outer_whitespace_is_dropped_and_inner_whitespace_is_kept():
    check("hermes", "<think>\n a \n b \n</think>\n\n c \n\n d \n", reasoning="a \n b", content="c \n\n d")


def test_leading_whitespace_is_kept_where_the_output_continues_a_text():
    check("hermes", " world ", content=" world", mid_text=True)


def test_whitespace_alone_between_calls_is_dropped_and_other_text_is_content():
    check("hermes", f"A\n{F} \n {F}\nB{F}C", content="A\n\nBC", calls=CALLED * 3)


def test_text_between_calls_inside_a_wrapper_is_content():
    call = '<invoke name="g"></invoke>'
    raw = f"<minimax:tool_call>{call}and{call}\n</minimax:tool_call>"
    check("minimax", raw, content="and", calls=[("g", {})] * 2)
    check("minimax", raw.replace("\n", " so "), content="and so", calls=[("g", {})] * 2)


@pytest.mark.parametrize("family", sorted(FAMILIES.keys() - {"gpt_oss"}))
def test_an_opener_followed_by_anything_else_is_a_mention(family):
    opener = FAMILIES[family].openers[0]
    check_is_text(family, f"Write {opener} and then, the call.")
    check_is_text(family, f"It begins with {opener}")


def test_a_mention_stays_in_reasoning_and_does_not_hide_the_call_after_it():
    check("hermes", f"Use <tool_call> {F}", reasoning="Use <tool_call>", calls=CALLED, in_reasoning=True)


@pytest.mark.parametrize("family", sorted(FAMILIES.keys() - {"gpt_oss", "llama3", "mistral"}))
def test_a_wrapper_with_nothing_in_it_is_dropped(family):
    opener, closer = (*FAMILIES[family].wrappers, FAMILIES[family].call)[0]
    check(family, f"a{opener}\n{closer}b", content="ab")


@pytest.mark.parametrize("family", MARKED)
def test_a_call_cut_off_anywhere_after_its_opener_leaves_no_text(family):
    call = call_of(family, s="x", n=1)
    opener = next(opener for opener in FAMILIES[family].openers if call.startswith(opener))
    for end in range(len(opener), len(call)):
        parser = Parser(family, TOOLS)
        pieces = parser.feed("Hi" + call[:end]) + parser.finish(cut_off=True)
        assert pieces in ([ParsedContent("Hi")], [ParsedContent("Hi"), ParsedCall("f", {"s": "x", "n": 1})]), call[:end]


@pytest.mark.parametrize("family", sorted(FAMILIES.keys() - {"gpt_oss"}))
def test_an_incomplete_call_is_content_unless_it_was_cut_off(family):
    call = call_of(family, s="unfinished")
    fragment = call[: call.index("ished")]
    check_is_text(family, fragment)
    check(family, fragment, cut_off=True)


def test_earlier_calls_stand_when_a_later_one_is_incomplete():
    fragment = '<tool_call>\n{"name": "f", "argu'
    check("hermes", f"{F}\n{fragment}", content=fragment, calls=CALLED)
    check("hermes", f"{F}\n{fragment}", calls=CALLED, cut_off=True)


@pytest.mark.parametrize(
    "json",
    [
        '{"name": "f", "arguments": {"n": 1,}}',
        '{"name": "f", "arguments": {"n": NaN}}',
        '{"name": "f", "arguments": {"n": 1}',
        '{"name": "f", "arguments": [1]}',
        '{"name": "two words"}',
        '{"name": 7}',
        '{"arguments": {}}',
    ],
)
def test_an_unparsable_call_is_content_and_the_next_call_is_read(json):
    broken = f"<tool_call>\n{json}\n</tool_call>"
    check("hermes", f"{broken}\n{F}", content=broken, calls=CALLED)
    check("hermes", broken, cut_off=True)


def test_a_broken_call_still_ends_reasoning():
    check("hermes", "Hm<tool_call>{no}</think>", reasoning="Hm", content="<tool_call>{no}", in_reasoning=True)


@pytest.mark.parametrize("family", MARKED)
def test_a_marked_call_to_an_unknown_tool_is_a_call_and_identical_calls_are_kept(family):
    calls = [ParsedCall("my-tool_2.x", {"s": "é"})] * 2
    check(family, write_calls(FAMILIES[family], calls), calls=[("my-tool_2.x", {"s": "é"})] * 2)


@pytest.mark.parametrize("arguments", ["", ', "arguments": {}', ', "arguments": null', ', "arguments": ""'])
def test_absent_or_empty_arguments_are_an_empty_object(arguments):
    check("hermes", f'<tool_call>{{"name": "f"{arguments}}}</tool_call>', calls=[("f", {})])


def test_json_values_are_never_retyped():
    check("hermes", '<tool_call>{"arguments": {"n": "3", "s": 3}, "name": "f"}', calls=[("f", {"n": "3", "s": 3})])


def test_a_lone_surrogate_in_an_argument_is_replaced():
    check("hermes", r'<tool_call>{"name": "f", "arguments": {"s": "\ud83d"}}', calls=[("f", {"s": "\ufffd"})])


@pytest.mark.parametrize("family", ["hermes", "mistral", "gemma", "minimax"])
def test_markup_inside_the_strings_of_a_json_answer_is_data(family):
    inside = f"{FAMILIES[family].specials[0]} {call_of(family)}".replace('"', '\\"').replace("\n", "")
    raw = f'{{"html": "{inside}"}}'
    check(family, raw + FAMILIES[family].specials[0], content=raw, json_content=True)
