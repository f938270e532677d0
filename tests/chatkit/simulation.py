"""A thread with no servers: the chat's own rules make the events, and a narrator tells of them."""

import json
from datetime import UTC, datetime, timedelta
from itertools import count

from minutebook_events.agenda import Agenda, OfferedTool
from minutebook_events.chat import commands
from minutebook_events.chat.decide import decide
from minutebook_events.chat.evolve import evolve
from minutebook_events.completion_run import CompletionRun
from minutebook_events.envelope import Actor
from minutebook_events.options import Options
from minutebook_events.outcome import Provenance, Usage
from minutebook_events.parts import Text
from minutebook_events.progress import CompletionClosed, PromptRead, ToolCallDelta
from minutebook_events.questions import ASK_USER
from minutebook_events.tool_progress import ToolClosed
from minutebook_events.tool_run import ToolRun
from minutebook_gateway.doors.chatkit.live_steps import LiveSteps
from minutebook_gateway.doors.chatkit.stream_encoder import StreamEncoder
from minutebook_gateway.doors.chatkit.thread import items_of
from minutebook_log.live.cursor import FeedItem, StreamPosition
from tests.chatkit.client import ClientState, checked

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


class Simulation(ClientState):
    def __init__(self, **guardrails):
        super().__init__()
        self.chat, self.encoder, self.events = None, None, []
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
            self._decide(commands.AddMessages({f"msg{number}": commands.MessageDraft("user", (Text(text="Well?"),))}))
            known |= (sent := items_of([self.chat.messages[f"msg{number}"]]))
            self._see({"type": "thread.item.done", "item": each.to_json("chat")} for each in sent.values())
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
        self._see(self.encoder.encode([FeedItem(event, StreamPosition(sequence)) for event in self._decide(command)]))
        if self.encoder.is_over:
            self._see(self.encoder.end())

    def emit(self, *events, step=None, with_thoughts=False):
        """As one batch."""
        step = step or self.reply.streaming[0]
        if self.reply.running and step not in self._progress:
            read = PromptRead(at=self.now, provenance=Provenance(engine="upstream", model="model"), usage=Usage())
            events = (read, *events)
        self._progress.setdefault(step, []).extend(events)
        self._see(
            self.encoder.encode(
                [FeedItem(event, StreamPosition(), None, step) for event in events], with_thoughts=with_thoughts
            )
        )

    def each(self, *events):
        for event in events:
            self.emit(event)
        return self

    def end(self, step=None, **how):
        step = step or self.reply.streaming[0]
        if self.reply.running:
            self.emit(CompletionClosed(at=self.now, **{"reason": "stop"} | how))
            self.do(commands.EndCompletion(self.reply_id, step, CompletionRun(self._progress[step])))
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
        live_steps = LiveSteps()
        for step in self.reply.streaming:
            for event in self._progress.get(step, ()):
                live_steps[step].add(event)
        return items_of(self.chat.path(self.chat.head), live_steps)

    def reload(self):
        return [item.to_json("chat") for item in self.reloaded().values()]

    def _open_stream(self, known, answered=None):
        self.encoder = StreamEncoder("chat", self.chat.path(self.chat.head), self.reply_id, answered)
        self._see(self.encoder.begin(known))

    def _decide(self, command):
        events = decide(command, self.chat, OWNER)
        self.chat = evolve(self.chat, events, self.now)
        return events

    def _see(self, events):
        for event in events:
            self.apply(checked(event))
            self.events.append(event)
