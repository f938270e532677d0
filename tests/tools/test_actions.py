from minutebook_events.agenda import Action
from minutebook_events.chat.commands import RequestReply
from minutebook_events.envelope import Actor
from minutebook_events.options import Options
from minutebook_log.jobs.step_coordinator import jobs_of
from tests.support.api import text_of
from tests.support.upstream import script
from tests.tools.scripts import call, send_calls


def act(deployment, chat_id, action):
    async def request(log):
        asked = RequestReply(
            f"reply_{chat_id}", f"act_{chat_id}", "plain", Options(instructions="Be brief."), 1, action=action
        )
        chat = (await log.chats.execute(chat_id, Actor(kind="service", id="test"), asked)).state
        await log.jobs.publish(*jobs_of(chat, asked.reply_id), "ready")
        return {"chat_id": chat_id, "reply_id": asked.reply_id}

    return deployment.api.finished(deployment.on_log(request))


def widget_of(message):
    return next(part for part in message["parts"] if part["type"] == "widget")


def test_a_handler_updates_its_sender_and_has_the_model_answer(deployment, api, upstream):
    sent = send_calls(api, call("report", question=script(words=1)))
    widget = widget_of(api.finished(sent))
    reply = act(deployment, sent["chat_id"], Action(type="confirm", payload="order 99", widget_id=widget["id"]))
    assert (widget_of(reply)["id"], widget_of(reply)["tree"]["children"][0]["value"]) == (widget["id"], "Confirmed")
    assert (reply["reply"]["status"], bool(text_of(reply))) == ("finished", True)
    first, *_, last = upstream.requests[-1]["messages"]
    assert (first["content"], "order 99" in last["content"]) == ("Be brief.", True)


def test_an_action_with_no_handler_fails_its_reply(deployment, api):
    reply = act(deployment, api.send("Hi", reply=False)["chat_id"], Action(type="unheard of"))
    assert (reply["reply"]["status"], reply["parts"]) == ("failed", [])
