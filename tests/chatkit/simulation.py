"""A thread with no servers: the chat's own rules make the events, and a narrator tells of them."""

import json
from datetime import UTC, datetime, timedelta
from itertools import count

from minutebook_events.agenda import Agenda, OfferedTool
from minutebook_events.chat import commands
from minutebook_events.chat.decide import decide
from minutebook_events.chat.evolve import evolve
from minutebook_events.envelope import Actor
from minutebook_events.options import Options
from minutebook_events.outcome import Provenance, Usage
from minutebook_events.parts import Text
from minutebook_events.progress import CompletionClosed, PromptRead, ToolCallDelta
from minutebook_events.questions import ASK_USER
from minutebook_events.run import Run
from minutebook_events.tool_progress import ToolClosed
from minutebook_events.tool_run import ToolRun
from minutebook_gateway.chatkit.narrator import Narrator
from minutebook_gateway.chatkit.thread import items_of
from minutebook_gateway.chatkit.underway import Underway
from minutebook_log.cursor import Item, Mark
from tests.chatkit.client import Screen, checked

OWNER = Actor(kind="account", id="owner")
TOOLS = (
    ASK_USER,
    OfferedTool(id="tool", name="tool"),
    OfferedTool(id="web_search", name="web_search"),
    OfferedTool(id="careful", name="careful", needs_approval=True),
    OfferedTool(id="client", name="client", runs_on="client"),
)


def calls(*names):
    arguments = json.dumps({"question": "Which?", "options": ["A", "B"], "query": "q"})
    return [ToolCallDelta(index=i, id=f"call_{i}", name=name, arguments=arguments) for i, name in enumerate(names)]


class Simulation(Screen):
    def __init__(self, **guardrails):
        super().__init__()
        self.chat, self.narrator, self.events = None, None, []
        self.now, self._numbers, self._progress = datetime(2030, 1, 1, tzinfo=UTC), count(1), {}
        self._agenda = Agenda(tools=TOOLS, max_rounds=4, **guardrails)
        self._decide(commands.CreateChat("chat", "chatkit"))
        self.ask()

    @property
    def reply(self):
        return self.chat.reply(self.reply_id)

    def ask(self, action=None):
        """A message or an action, and the stream that answers it."""
        known, number = items_of(self.chat.path(self.chat.head)), next(self._numbers)
        if action is None:
            self._decide(commands.AddMessages({f"msg{number}": commands.Draft("user", (Text(text="Well?"),))}))
            known |= (sent := items_of([self.chat.messages[f"msg{number}"]]))
            self._see({"type": "thread.item.done", "item": each.on_the_wire("chat")} for each in sent.values())
        self.reply_id, asked = f"reply{number}", {"agenda": self._agenda, "action": action}
        self._decide(commands.RequestReply(self.reply_id, f"cmpl{number}", "model", Options(), 0, **asked))
        self._open_stream(known)

    def give(self, item, **input):
        self.reply_id = item.message_id
        self._open_stream(items_of(self.chat.path(self.chat.head)), item.step_id)
        if "result" in input:
            self.complete_call(json.loads(input["result"]))
        self.do(commands.GiveInput(self.reply_id, item.step_id, **input))

    def do(self, command):
        sequence = next(self._numbers)
        self._see(self.narrator.tell([Item(event, Mark(sequence)) for event in self._decide(command)]))
        if self.narrator.is_over:
            self._see(self.narrator.end())

    def emit(self, *events, step=None, with_thoughts=False):
        """As one batch."""
        step = step or self.reply.streaming[0]
        if self.reply.running and step not in self._progress:
            read = PromptRead(at=self.now, provenance=Provenance(engine="upstream", model="model"), usage=Usage())
            events = (read, *events)
        self._progress.setdefault(step, []).extend(events)
        self._see(
            self.narrator.tell([Item(event, Mark(), None, step) for event in events], with_thoughts=with_thoughts)
        )

    def each(self, *events):
        for event in events:
            self.emit(event)
        return self

    def end(self, step=None, **how):
        step = step or self.reply.streaming[0]
        if self.reply.running:
            self.emit(CompletionClosed(at=self.now, **{"reason": "stop"} | how))
            self.do(commands.EndCompletion(self.reply_id, step, Run(self._progress[step])))
        else:
            self.emit(ToolClosed(at=self.now, **{"ending": "done"} | how), step=step)
            self.do(commands.EndCall(self.reply_id, step, ToolRun(self._progress[step])))
        return self

    def check(self, tripped=None):
        self.do(commands.EndCheck(self.reply_id, self.reply.steps[0].id, self.now, tripped))

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)
        return self.now

    def reloaded(self):
        underway = Underway()
        for step in self.reply.streaming:
            for event in self._progress.get(step, ()):
                underway[step].add(event)
        return items_of(self.chat.path(self.chat.head), underway)

    def reload(self):
        return [item.on_the_wire("chat") for item in self.reloaded().values()]

    def _open_stream(self, known, answered=None):
        self.narrator = Narrator("chat", self.chat.path(self.chat.head), self.reply_id, answered)
        self._see(self.narrator.begin(known))

    def _decide(self, command):
        events = decide(command, self.chat, OWNER)
        self.chat = evolve(self.chat, events, self.now)
        return events

    def _see(self, events):
        for event in events:
            self.apply(checked(event))
            self.events.append(event)
