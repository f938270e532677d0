from datetime import UTC, datetime
from itertools import count

from hypothesis import given, settings
from hypothesis import strategies as st

from minutebook_events.chat.commands import MessageDraft
from minutebook_events.chat.events import ChatCreated, MessageAdded, ReplyEnded, ReplyStarted, Thread
from minutebook_events.chat.evolve import evolve
from minutebook_events.chat.resend_matching import ResentHistory, as_sent, thread_mark_of
from minutebook_events.parts import Reasoning, Text, ToolCall

NOW = datetime(2030, 1, 31, tzinfo=UTC)
THOUGHT = Reasoning(text="Hm.")
WORDINGS = {
    "as it was": lambda parts: [parts],
    "without reasoning": lambda parts: [tuple(part for part in parts if part != THOUGHT)],
    "split": lambda parts: [(part,) for part in parts],
    "respaced": lambda parts: [tuple(map(respaced, parts))],
}

texts = st.text("ab \n", max_size=4).map(lambda text: Text(text=text))
calls = st.just(ToolCall(id="call_1", name="look", arguments='{"a":1}'))
answers = st.tuples(texts, st.lists(st.one_of(st.just(THOUGHT), calls), max_size=2)).map(lambda x: (x[0], *x[1]))
turns = st.lists(st.tuples(texts, answers, st.lists(st.sampled_from(list(WORDINGS)), min_size=5)), max_size=5)


def respaced(part):
    if isinstance(part, ToolCall):
        return part.model_copy(update={"id": "other", "arguments": '{ "a": 1 }'})
    return Text(text=f" {part.text.strip()}") if isinstance(part, Text) else part


def answered(chat, ids, parent_id, drafts, thread, answer):
    events, reply_id = [], f"reply_{next(ids)}"
    for draft in drafts:
        events.append(MessageAdded(message_id=f"msg_{next(ids)}", parent_id=parent_id, **vars(draft)))
        parent_id = events[-1].message_id
    events.append(ReplyStarted(reply_id=reply_id, parent_id=parent_id, model="plain", thread=thread))
    chat = evolve(chat, [*events, ReplyEnded(reply_id=reply_id, status="finished")], NOW)
    chat.messages[reply_id] = chat.messages[reply_id].model_copy(update={"parts": answer})
    return chat, reply_id


@settings(max_examples=60, derandomize=True, deadline=None)
@given(turns)
def test_however_a_client_rewords_our_answers_its_turns_join_one_chat_and_reach_the_model_to_the_letter(turns):
    chat = evolve(None, [ChatCreated(chat_id="chat_1", owner="ada", door="openai")], NOW)
    ids, reply_id = count(), None
    for number, (question, answer, wordings) in enumerate(turns):
        drafts = []
        for (earlier, ours, _), wording in zip(turns[:number], wordings, strict=False):
            drafts += [
                MessageDraft("user", (earlier,)),
                *(MessageDraft("assistant", parts) for parts in WORDINGS[wording](ours)),
            ]
        resent = ResentHistory(drafts := [*drafts, MessageDraft("user", (question,))], "ada")
        thread = Thread(mark=resent.mark)
        if reply_id:
            last = resent.answers[-1]
            assert last.mark == thread_mark_of(chat.messages[reply_id]) != ResentHistory(drafts, "bob").answers[-1].mark
            thread = resent.continuing_from(chat, reply_id, last.through)
            assert thread
            forged = [*drafts[:-1], MessageDraft("assistant", (Text(text="c"),)), drafts[-1]]
            assert ResentHistory(forged, "ada").continuing_from(chat, reply_id, last.through + 1) is None

        chat, reply_id = answered(chat, ids, reply_id, drafts[-1:], thread, answer)

        assert [(each.role, each.parts) for each in as_sent(chat, reply_id)] == [(d.role, d.parts) for d in drafts]
