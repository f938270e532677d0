import json
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from minutebook_audit.replay.playback import timed_events
from minutebook_audit.replay.rerun import difference
from minutebook_audit.replay.timeline import ChatTimeline, parse_point, timeline_events
from minutebook_events.chat.events import CompletionEnded
from minutebook_events.errors import Refusal
from minutebook_log.nats.layout import stored_subject, stream_name
from tests.support.api import Api, frames, said, take_until, text_of
from tests.support.upstream import GREETING, script, text

FORGERY = "First.\n#99 2030-01-01T00:00:00Z acct_admin MessageAdded\x1b[2J"


@pytest.fixture(scope="module")
def story(deployment, api, upstream):
    """An answer that is taken over, a cancelled sibling, and then an edit of the question."""
    opening = api.send(FORGERY, reply=False)
    chat_id, held = opening["chat_id"], script(words=6, hold=3)
    first = api.send(held, chat_id, options={"temperature": 0.25, "instructions": "Be brief."})
    with api.events(chat_id) as events:
        take_until(events, lambda seen: said(seen) == text(3))
    deployment.workers[0].terminate()
    deployment.workers[0] = deployment.add("worker")
    upstream.release(held)
    api.finished(first)
    api.cancel(api.send(script(words=2, hold=0), chat_id, parent_id=opening["message_id"]))
    api.http.patch(
        f"/minutebook/chats/{chat_id}/messages/{opening['message_id']}", json={"text": "Edited."}
    ).raise_for_status()
    return first | {"script": held}


def test_the_command_tells_everything_with_who_and_when_and_no_text_can_forge_a_line(deployment, story):
    told = deployment.command("replay", story["chat_id"]).output

    headings = [line.split() for line in told.splitlines() if line.startswith("#")]
    assert [heading[0] for heading in headings] == [f"#{number}" for number in range(1, len(headings) + 1)]
    assert {"ChatCreated", "CancelRequested", "MessageEdited"} < {heading[3] for heading in headings}
    assert headings[0][2] == "acct_admin"
    assert datetime.now(UTC) - datetime.fromisoformat(headings[0][1]) < timedelta(hours=1)
    assert all(each in told for each in ("Taken over by", text(6), "First.", "Edited.", "temperature=0.25"))
    assert "\x1b" not in told


def test_a_number_or_a_time_shows_the_chat_as_it_stood(deployment, api, story):
    whole = api.get(f"/chats/{story['chat_id']}/replay")
    before_the_edit = whole["events"][-2]

    assert text_of(whole["chat"]["messages"][0]) == "Edited."
    for at in (before_the_edit["number"], before_the_edit["time"]):
        assert text_of(api.get(f"/chats/{story['chat_id']}/replay", at=at)["chat"]["messages"][0]) == FORGERY
    early = json.loads(deployment.command("replay", story["chat_id"], "--at", "2", "--json").output)
    assert early == api.get(f"/chats/{story['chat_id']}/replay", at=2)
    assert len(early["events"]) == 2
    assert "Branch 2 of 2" in deployment.command("replay", story["chat_id"], "--at", "1000").output


def test_live_play_puts_the_takeover_between_the_words(deployment, api, story):
    with api.http.stream("GET", f"/minutebook/chats/{story['chat_id']}/replay/live?speed=1000") as answer:
        played = [frame.data for frame in frames(answer) if frame.event in ("TextDelta", "CompletionClaimed")]

    mine = [each["event"] for each in played if each["event"]["reply_id"] == story["reply_id"]]
    assert "".join(each.get("text", "|") for each in mine) == "|w0 w1 w2 |w3 w4 w5 "
    told = deployment.command("replay", story["chat_id"], "--live", "--speed", "1000").output
    assert "w0 w1 w2 \n    Taken over by" in told


def test_the_pace_is_the_recorded_one_and_an_even_one_once_the_deltas_are_gone(deployment, api):
    sent = api.send(script(deltas=["one ", "two three four"], pace=0.05))
    api.finished(sent)

    async def gaps(log):
        past = ChatTimeline(log, sent["chat_id"])
        (ended,) = [each.event async for each in timeline_events(past) if isinstance(each.event, CompletionEnded)]
        recorded = [beat async for beat in timed_events(past, ended)][1:]
        await log.bus.js.purge_stream(stream_name("deltas"), subject=stored_subject("deltas", f"{sent['chat_id']}.*"))
        return ended.timings, recorded, [beat async for beat in timed_events(past, ended)][1:]

    timings, recorded, even = deployment.on_log(gaps)
    assert "".join(delta.text for _, delta in recorded) == "one two three four"
    assert recorded[0][0] > timings.first_output_at
    assert [delta.text for _, delta in even] == ["one", " two", " three", " four"]
    step = (timings.closed_at - timings.first_output_at) / 4
    assert all(
        abs(at - timings.first_output_at - n * step) < timedelta(milliseconds=1) for n, (at, _) in enumerate(even)
    )


def test_the_prompt_is_shown_as_it_was_sent_whatever_was_edited_since(deployment, api, story):
    shown = api.get(f"/chats/{story['chat_id']}/completions/{story['reply_id']}/prompt")

    assert list(map(text_of, shown["messages"])) == ["Be brief.", FORGERY, story["script"]]
    assert (shown["options"]["temperature"], shown["provenance"]["model"]) == (0.25, "plain")
    told = deployment.command("replay", story["chat_id"], "--prompt", "--completion", story["reply_id"]).output
    assert ("with no seed" in told, shown["seed"]) == (True, None)


def test_a_rerun_sends_the_same_request_and_leaves_the_original_alone(deployment, api, story, upstream, other_upstream):
    before = api.history(story["chat_id"])
    again = api.post(f"/chats/{story['chat_id']}/reruns", completion_id=story["reply_id"])

    assert (again["same"], again["rerun"]) == (True, text(6))
    assert upstream.asked(story["script"])[-1] == upstream.asked(story["script"])[0]
    other_upstream.release(story["script"])
    flags = "--rerun", "--model", "other", "--completion", story["reply_id"]
    assert "again on other" in deployment.command("replay", story["chat_id"], *flags).output
    assert len(other_upstream.asked(story["script"])) == 1
    assert api.history(story["chat_id"]) == before
    assert again["chat_id"] not in [chat["id"] for chat in api.get("/chats")["data"]]


def test_an_auditor_needs_a_reason_and_nobody_else_gets_in(api):
    owner = api.as_user("owner")
    owner.finished(sent := owner.send("Hello."))
    auditor = Api(api.url, api.post("/keys", name="an auditor", role="auditor")["key"])
    path = f"/minutebook/chats/{sent['chat_id']}"

    assert api.http.get(f"{path}/replay?reason=curious").status_code == 404
    assert auditor.http.get(f"{path}/replay").status_code == 400
    assert GREETING in auditor.http.get(f"{path}/replay?reason=a+complaint").text
    assert owner.http.post(f"{path}/reruns", json={}).status_code == 403


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [(["chat_none"], "no such chat"), (["a.*"], "no such chat"), (["x", "--at", "noon"], "neither an event")],
)
def test_the_command_names_what_is_wrong(deployment, arguments, complaint):
    ran = deployment.command("replay", *arguments)

    assert (ran.status, complaint in ran.errors) == (1, True)


def test_a_point_is_a_number_or_a_time_however_it_is_written():
    half_past = datetime(2030, 1, 31, 9, 30, tzinfo=UTC)

    assert [parse_point("12"), parse_point("#12")] == [12, 12]
    assert {
        parse_point(each) for each in ("2030-01-31 09:30", "2030-01-31t09:30:00z", "2030-01-31T10:30:00 01:00")
    } == {half_past}
    with pytest.raises(Refusal):
        parse_point("-1")


@given(st.text("ab \n", max_size=40), st.text("ab \n", max_size=40))
def test_a_difference_gives_back_both_texts(before, after):
    changes = difference(before, after)

    assert "".join(change.text for change in changes if change.kind != "added") == before
    assert "".join(change.text for change in changes if change.kind != "removed") == after
