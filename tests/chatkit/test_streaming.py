"""From a run to the stream, with no servers."""

import json

import pytest

from minutebook_events.parts import Citation, Image, Task, Widget, Workflow
from minutebook_events.progress import CitationAdded, ReasoningDelta, ReasoningEnded, TextDelta
from minutebook_events.tool_progress import PartShown, ToolProgressed, WidgetTextDelta
from minutebook_formats.upstream.annotations import CitationReader
from tests.chatkit.client import outline, updates
from tests.chatkit.simulation import Simulation, calls


def text(words):
    return TextDelta(text=words)


def thought(words):
    return ReasoningDelta(text=words)


def card(value, **node):
    return {"type": "Card", "children": [{"type": "Text", "id": "t", "value": value} | node]}


def widget(tree, done=False):
    return PartShown(part=Widget(id="w", tree=tree), done=done)


def in_a_tool(*events, name="tool", **guardrails):
    return Simulation(**guardrails).each(*calls(name)).end().each(*events)


def cited(*annotations):
    thread = Simulation().each(text("Hello world"), *CitationReader().feed(list(annotations))).end()
    assert thread.items == thread.reload()
    return thread


def annotations_of(thread):
    return thread.items[-1]["content"][0]["annotations"]


def test_a_finished_widget_is_a_single_done():
    thread = in_a_tool(widget(card("Hi"), done=True)).end()

    assert outline(thread.events, "widget") == ["done"]


@pytest.mark.parametrize(("node", "done"), [({}, True), ({"streaming": True}, False), ({"type": "Markdown"}, True)])
def test_identified_text_that_grows_is_a_delta_of_the_new_text_alone(node, done):
    thread = in_a_tool(widget(card("Hel", **node)), widget(card("Hello", **node), done=True))

    assert outline(thread.events, "widget") == ["added", "widget.streaming_text.value_delta", "done"]
    assert [(each["component_id"], each["delta"], each["done"]) for each in updates(thread.events, "value_delta")] == [
        ("t", "lo", done)
    ]
    assert thread.items[-1]["widget"] == card("Hello", **node)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (card("Hello"), card("Bye")),
        (card("Hel", streaming=True), card("Hello", streaming=False)),
        (card("Hel", id=""), card("Hello", id="")),
        (card("Hel", type="Title"), card("Hello", type="Title")),
        (card("Hel"), card("Hello") | {"size": "lg"}),
        (card("Hel"), {"type": "Card", "children": []}),
    ],
)
def test_any_other_change_to_a_widget_sends_the_root(before, after):
    thread = in_a_tool(widget(before), widget(after, done=True))

    assert outline(thread.events, "widget") == ["added", "widget.root.updated", "done"]
    assert updates(thread.events, "root.updated")[0]["widget"] == after


def test_a_bare_component_gets_a_root_and_loses_its_nulls():
    thread = in_a_tool(widget({"type": "Text", "value": "Hi", "color": None}, done=True))

    assert thread.items[-1]["widget"] == {"type": "Basic", "children": [{"type": "Text", "value": "Hi"}]}


def test_parallel_tools_are_both_heard_and_end_up_in_the_order_of_their_calls():
    thread = Simulation().each(*calls("tool", "tool")).end()
    first, second = thread.reply.streaming

    thread.emit(PartShown(part=Widget(id="second", tree=card("2"))), step=second)
    assert thread.items[-1]["id"] == "second"
    thread.emit(widget(card("")), WidgetTextDelta(widget_id="w", node_id="t", text="1"), step=first)
    thread.end(second).end(first).each(text("Done")).end()

    assert [item["id"] for item in thread.of("widget")] == ["w", "second"]
    assert thread.items == thread.reload()


def test_a_text_part_is_added_grown_and_done_under_one_id_and_index():
    thread = Simulation().each(text("Hel"), text("lo")).end()

    names = ["added", "part.added", "part.text_delta", "part.text_delta", "part.done", "done"]
    assert outline(thread.events, "assistant_message") == names
    assert {each["content_index"] for each in updates(thread.events, "part.text_delta")} == {0}


def test_several_parts_are_one_item_and_each_has_its_own_annotations():
    spans = [CitationAdded(citation=Citation(title=f"{end}", url="https://a.test", end=end)) for end in (3, 9, 11)]
    thread = Simulation().each(text("First"), *calls("tool"), text("Second"), *spans).end()

    (item,) = thread.of("assistant_message")
    assert [(part["text"], [each["index"] for each in part["annotations"]]) for part in item["content"]] == [
        ("First", [3]),
        ("Second", [4, 6]),
    ]


def test_a_file_citation_is_titled_with_its_filename_and_placed_at_its_index():
    thread = cited({"type": "file_citation", "file_id": "f", "filename": "a.pdf", "index": 5})

    source = {"type": "file", "filename": "a.pdf", "title": "a.pdf"}
    assert annotations_of(thread) == [{"type": "annotation", "source": source, "index": 5}]


def test_container_file_and_url_citations_are_placed_at_the_end_of_their_span():
    span = {"start_index": 1, "end_index": 4}
    thread = cited(
        {"type": "container_file_citation", "container_id": "c", "file_id": "f", "filename": "a.csv", **span},
        {"type": "url_citation", "url": "https://a.test", "title": "A", **span},
    )

    assert [(each["source"]["type"], each["index"]) for each in annotations_of(thread)] == [("file", 4), ("url", 4)]


def test_citations_with_nothing_to_open_are_dropped_and_leave_no_gap():
    thread = cited(
        {"type": "file_citation", "file_id": "f", "filename": "", "index": 0},
        {"type": "file_citation", "filename": "a.txt", "index": 1},
        {"type": "file_path", "file_id": "f", "index": 2},
        *(None, "text", {"type": ["url_citation"]}, {"type": "url_citation", "url_citation": {"url": 7}}),
        {"type": "file_citation", "filename": "b.txt", "index": 3},
    )

    added = updates(thread.events, "annotation_added")
    assert [(each["annotation_index"], each["annotation"]["index"]) for each in added] == [(0, 1), (1, 3)]


def test_a_citation_is_the_same_flat_or_nested_and_counts_once():
    fields = {"url": "https://a.test", "title": "A", "start_index": 0, "end_index": 5}
    flat, nested = {"type": "url_citation", **fields}, {"type": "url_citation", "url_citation": fields}

    assert len(annotations_of(cited(flat))) == 1
    assert annotations_of(cited(flat)) == annotations_of(cited(nested)) == annotations_of(cited(flat, nested))


def test_a_search_of_files_has_no_item_of_its_own_and_its_sources_go_on_the_answer():
    thread = in_a_tool(PartShown(part=Citation(title="Plan", filename="plan.md"))).end().each(text("So.")).end()

    assert [item["type"] for item in thread.items] == ["user_message", "workflow", "assistant_message"]
    assert [each["source"]["filename"] for each in annotations_of(thread)] == ["plan.md"]


def test_a_web_search_is_a_task_with_its_query_and_sources():
    thread = in_a_tool(PartShown(part=Citation(title="A", url="https://a.test")), name="web_search")

    (task,) = thread.items[-1]["workflow"]["tasks"]
    assert (task["type"], task["queries"], task["sources"][0]["url"]) == ("web_search", ["q"], "https://a.test")


def test_a_tools_progress_shows_on_its_task_while_it_runs():
    thread = in_a_tool(ToolProgressed(text="Looking", icon="search"), ToolProgressed(text="Still", icon="unheard-of"))
    thread.end(ending="failed")

    assert [
        (each["task"]["content"], each["task"]["status_indicator"]) for each in updates(thread.events, "task.updated")
    ] == [
        ("Looking", "loading"),
        ("Still", "loading"),
        ("Failed", "complete"),
    ]
    assert [event.get("icon") for event in thread.events if event["type"] == "progress_update"] == ["search", None]


def test_a_tripped_guardrail_removes_every_item_of_the_run_and_then_fails():
    thread = in_a_tool(widget(card("Hi"), done=True), output_guardrails=("rule",)).end()
    thread.each(thought("Hm"), text("Secret")).end()
    shown, thread.events = thread.items[1:], []

    thread.check(tripped="rule")

    assert len(shown) == 4
    assert [event.get("item_id") for event in thread.events] == [*(item["id"] for item in shown), None]
    assert (thread.events[-1]["type"], thread.events[-1]["allow_retry"]) == ("error", False)
    assert [item["type"] for item in thread.reload()] == ["user_message"]


def test_an_image_is_added_empty_then_shown_in_part_then_done():
    previews = [PartShown(part=Image(id="i", url=f"stored:{n}"), done=False, preview=(n, 3)) for n in range(2)]
    thread = in_a_tool(*previews, PartShown(part=Image(id="i", url="stored:whole")))

    added, done = (event["item"] for event in thread.events if event.get("item", {}).get("type") == "generated_image")
    assert ("image" not in added, added["id"], done["image"]["url"]) == (True, done["id"], "stored:whole")
    assert [each["progress"] for each in updates(thread.events, "generated_image.updated")] == [0, 1 / 3]


def test_the_preview_of_an_image_that_never_came_is_removed():
    thread = in_a_tool(PartShown(part=Image(id="i", url="stored:0"), done=False, preview=(0, 2))).end(ending="failed")

    assert outline(thread.events, "generated_image")[-1] == "removed"


def test_reasoning_opens_a_workflow_with_no_tasks():
    added = Simulation().each(thought("Hm")).events[1]

    assert (added["type"], added["item"]["workflow"]["type"]) == ("thread.item.added", "reasoning")
    assert added["item"]["workflow"]["tasks"] == []


def test_the_first_thought_is_added_then_updated_with_all_its_text_and_again_at_its_end():
    thread = Simulation().each(thought("One"), thought(" two"), text("So"))

    told = updates(thread.events, "task.added") + updates(thread.events, "task.updated")
    assert [(each["task_index"], each["task"]["content"], each["task"]["status_indicator"]) for each in told] == [
        (0, "One", "loading"),
        (0, "One two", "loading"),
        (0, "One two", "complete"),
    ]


def test_a_later_thought_is_added_once_and_complete():
    thread = Simulation().each(thought("One"), *calls("tool")).end().end()
    thread.events = []

    thread.each(thought("Two"), thought(" more"), text("So"))

    (told,) = updates(thread.events, "task.added") + updates(thread.events, "task.updated")
    assert (told["task_index"], told["task"]["content"]) == (2, "Two more")


def test_a_long_thought_is_not_repeated_with_every_token():
    thread = Simulation().each(*[thought("word ")] * 2000)
    assert len(json.dumps(thread.events)) < 12 * len("word ") * 2000

    thread.emit(with_thoughts=True)
    assert thread.items == thread.reload()


def test_the_answer_first_finishes_the_workflow_collapsed_and_with_its_duration():
    thread = Simulation().each(thought("Hm"))
    thread.emit(ReasoningEnded(at=thread.wait(7.9)), text("So"))
    thread.wait(60)
    thread.end()

    whole = [event for event in thread.events if "item" in event]
    assert [(event["type"], event["item"]["type"]) for event in whole[2:4]] == [
        ("thread.item.done", "workflow"),
        ("thread.item.added", "assistant_message"),
    ]
    assert (whole[2]["item"]["workflow"]["summary"], whole[2]["item"]["workflow"]["expanded"]) == (
        {"duration": 7},
        False,
    )
    assert thread.items == thread.reload()


@pytest.mark.parametrize(("summary", "shown"), [("Checked", {"title": "Checked"}), (None, {"duration": 3})])
def test_a_workflow_that_a_tool_left_open_is_finished_and_keeps_its_own_summary(summary, shown):
    flow = Workflow(id="f", tasks=(Task(title="Look", done=False),), summary=summary, seconds=3.5)
    thread = in_a_tool(PartShown(part=flow, done=False)).end().each(text("So"))

    assert "f" not in thread.open
    assert (thread.by_id["f"]["workflow"]["summary"], thread.by_id["f"]["workflow"]["expanded"]) == (shown, False)


def test_a_workflow_goes_on_after_a_client_tool_call():
    thread = Simulation().each(thought("One"), *calls("client")).end()

    thread.give(thread.reloaded()[thread.items[-1]["id"]], result="1")
    thread.each(thought("Two"), text("So")).end()

    assert [[task["content"] for task in item["workflow"]["tasks"]] for item in thread.of("workflow")] == [
        ["One", "Two"]
    ]
    assert thread.items == thread.reload()


def test_a_backlog_of_text_and_citations_is_not_laid_out_again_after_each():
    citation, thread = CitationAdded(citation=Citation(title="A", url="https://a.test")), Simulation()

    thread.emit(*[text("word "), citation] * 100)

    assert len(updates(thread.events, "text_delta")) < 20
    assert (len(annotations_of(thread)), thread.items) == (100, thread.reload())
