from minutebook_events.completion_run import CompletionRun
from minutebook_events.options import Options
from minutebook_events.progress import TextDelta, TokensGenerated
from minutebook_formats.parser.deltas import OutputParser
from tests.formats.parsing import TOOLS

CALL = '<tool_call>{"name": "f", "arguments": {"s": "\\u00e9"}}</tool_call>'


def parser(family="hermes", stored=(), **options):
    return OutputParser(family, Options(tools=TOOLS, **options), in_reasoning=False, so_far=CompletionRun(stored))


def test_each_call_is_one_delta_with_an_id_of_its_own_and_unescaped_arguments():
    deltas = parser().feed(CALL * 2) + parser().feed(CALL)
    assert [(delta.index, delta.name, delta.arguments) for delta in deltas[:2]] == [
        (n, "f", '{"s": "é"}') for n in (0, 1)
    ]
    assert len({delta.id for delta in deltas}) == 3


def test_without_parallel_calls_only_the_first_is_published():
    assert len(parser(parallel_tool_calls=False).feed(CALL * 2)) == 1


def test_a_call_changes_the_finish_reason_only_from_stop():
    for reason, final in [("stop", "tool_calls"), ("length", "length"), ("content_filter", "content_filter")]:
        called = parser()
        called.feed(CALL)
        assert called.finish(reason) == ([], final)


def test_raw_output_and_output_of_no_family_pass_untouched():
    text = f" <think>{CALL}<|im_end|>\n"
    assert parser(None).feed(text) == parser(raw=True).feed(text) == [TextDelta(text=text)]


def test_a_successor_gives_what_was_generated_but_not_yet_stored_as_a_delta():
    stored = [TokensGenerated(text="Hello there <"), TextDelta(text="Hello")]
    deltas, _ = parser(stored=stored).finish("stop")
    assert CompletionRun(deltas).parts[0].text == " there <"
