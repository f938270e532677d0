"""Whatever happens in a thread, its streamed events add up to what a reload returns."""

import json
import random

from minutebook_events.agenda import Action
from minutebook_events.chat.commands import CancelReply
from minutebook_events.errors import Problem
from minutebook_events.parts import Citation, HiddenContext, Image, Task, Text, Widget, Workflow
from minutebook_events.progress import CitationAdded, ReasoningDelta, TextDelta
from minutebook_events.tool_progress import PartShown, ToolClaimed, ToolProgressed, WidgetTextDelta
from tests.chatkit.simulation import Simulation, calls

SEEDS = 40
WORDS = ("a", "word ", " ", "\n\n", "é😀", "a much longer run of words than the rest")
TOOLS = ("tool", "tool", "web_search", "careful", "client", "client", "ask_user", "unknown")


def model_event(dice):
    citation = Citation(title=dice.choice(WORDS), url="https://a.test", end=dice.choice((None, 0, 3, 50)))
    text, thought = TextDelta(text=dice.choice(WORDS)), ReasoningDelta(text=dice.choice(WORDS))
    return dice.choice((text, text, text, thought, thought, CitationAdded(citation=citation)))


def tool_event(dice, thread, step):
    done, words = dice.random() < 0.5, dice.choice(WORDS)
    widget_id = dice.choice((f"{step}_w", "shared"))
    tree = {"type": "Card", "children": [{"type": "Text", "id": "t", "value": words, "streaming": not done}]}
    tasks = tuple(Task(title=dice.choice(WORDS), done=done) for _ in range(2))
    shown = (
        Text(text=words),
        Widget(id=widget_id, tree=tree),
        Workflow(id=f"{step}_f", tasks=tasks, summary=dice.choice((None, "Done"))),
        Image(id=f"{step}_i", url=f"stored:{words}"),
        Citation(title=words, filename="a.txt"),
        HiddenContext(content=words),
    )
    part = dice.choice(shown)
    return dice.choice(
        (
            *[PartShown(part=part, done=done or isinstance(part, Text))] * 5,
            WidgetTextDelta(widget_id=widget_id, node_id="t", text=words),
            ToolProgressed(text=words),
            ToolClaimed(worker="another", at=thread.now),
        )
    )


def run_the_model(dice, thread):
    for _ in range(dice.randrange(4)):
        thread.emit(*(model_event(dice) for _ in range(dice.randint(1, 3))))
        thread.wait(dice.random() * 3)
    if thread.reply.cancel_requested:
        thread.end(reason="cancelled")
    elif dice.random() < 0.1:
        thread.end(reason="error", problem=Problem(code="upstream_error", message="It broke."))
    else:
        thread.each(*calls(*dice.choices(TOOLS, k=dice.choice((0, 0, 1, 2, 3))))).end()


def run_a_tool(dice, thread):
    step = dice.choice(thread.reply.streaming)
    thread.emit(*(tool_event(dice, thread, step) for _ in range(dice.randrange(4))), step=step)
    if dice.random() < 0.5:
        thread.end(step, ending=dice.choice(("done", "done", "failed")), then_answer=dice.random() < 0.5)


def be_the_user(dice, thread):
    pending = [item for item in thread.reloaded().values() if item.fields.get("status") == "pending"]
    if pending and dice.random() < 0.7:
        awaits = thread.chat.reply(pending[-1].message_id).call(pending[-1].step_id).awaits
        inputs = {"result": json.dumps({"a": 1}), "answers": {"q1": ["A"]}, "approval": dice.random() < 0.7}
        thread.give(pending[-1], **{awaits: inputs[awaits]})
    else:
        thread.ask(Action(type="press") if dice.random() < 0.4 else None)


def step(dice, thread):
    if thread.encoder.is_over:
        assert not thread.open
        be_the_user(dice, thread)
    elif thread.reply.steps[0].kind == "check":
        thread.check(tripped="rule" if dice.random() < 0.2 else None)
    elif dice.random() < 0.04:
        thread.do(CancelReply(thread.reply_id))
    else:
        (run_the_model if thread.reply.running else run_a_tool)(dice, thread)


def test_the_streamed_events_add_up_to_what_a_reload_returns():
    for seed in range(SEEDS):
        dice = random.Random(seed)
        thread = Simulation(
            **{name: ("rule",) for name in ("input_guardrails", "output_guardrails") if dice.random() < 0.3}
        )
        for _ in range(20):
            step(dice, thread)
            assert thread.items == thread.reload(), seed
