from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from minutebook_events.completion_run import CompletionRun, merge_progress
from minutebook_events.outcome import Provenance, Usage
from minutebook_events.parts import Reasoning, Text, ToolCall
from minutebook_events.progress import (
    CompletionClaimed,
    CompletionReleased,
    PromptRead,
    ReasoningDelta,
    TextDelta,
    TokensGenerated,
    ToolCallDelta,
)

NOW = datetime(2026, 1, 1, tzinfo=UTC)
CLAIM, RELEASE, TOKEN = CompletionClaimed(worker="w", at=NOW), CompletionReleased(), TokensGenerated(ids=(1,))
READ = PromptRead(at=NOW, provenance=Provenance(engine="local", model="m"), usage=Usage(input_tokens=7))

progress = st.one_of(
    st.builds(TextDelta, text=st.text(max_size=3)),
    st.builds(ReasoningDelta, text=st.text(max_size=3)),
    st.builds(ToolCallDelta, index=st.integers(0, 2), arguments=st.text(max_size=3)),
    st.builds(TokensGenerated, ids=st.tuples(st.integers(0, 9)), text=st.text(max_size=3)),
    st.sampled_from([CLAIM, RELEASE, READ]),
)


def test_deltas_add_up_to_parts_in_order():
    run = CompletionRun(
        [
            *(ReasoningDelta(text="a"), ReasoningDelta(text="b"), TextDelta(text="c")),
            *(ToolCallDelta(index=0, id="x", name="f", arguments="{"), ToolCallDelta(index=1, id="y", name="g")),
            *(TextDelta(text="d"), ToolCallDelta(index=0, arguments="}")),
        ]
    )

    calls = ToolCall(id="x", name="f", arguments="{}"), ToolCall(id="y", name="g", arguments="")
    assert run.parts == (Reasoning(text="ab"), Text(text="c"), *calls, Text(text="d"))


@given(st.lists(progress, max_size=30))
def test_merging_changes_nothing_that_matters(events):
    one, other = CompletionRun(events), CompletionRun(merge_progress(events))

    assert len(other.events) <= len(one.events)
    for fact in ("parts", "token_ids", "raw_text", "usage", "claims", "holder", "deaths"):
        assert getattr(one, fact) == getattr(other, fact)


@pytest.mark.parametrize(
    ("events", "deaths", "holder"),
    [
        ([], 0, None),
        ([CLAIM], 1, "w"),
        ([CLAIM, READ, CLAIM], 2, "w"),
        ([CLAIM, CLAIM, TOKEN], 0, "w"),
        ([CLAIM, TOKEN, CLAIM], 1, "w"),
        ([CLAIM, RELEASE] * 5, 0, None),
        ([CLAIM, CLAIM, RELEASE, CLAIM], 2, "w"),
    ],
)
def test_only_a_claim_with_no_progress_and_no_handover_is_a_death(events, deaths, holder):
    assert (CompletionRun(events).deaths, CompletionRun(events).holder) == (deaths, holder)


def test_usage_is_counted_once_across_workers():
    assert CompletionRun([CLAIM, READ, TOKEN, CLAIM, TOKEN]).usage == Usage(input_tokens=7, output_tokens=2)
