"""What a replay shows is compared with the body that the upstream received."""

import json

import pytest

from tests.support.upstream import script

TOOL = {"type": "function", "function": {"name": "find", "description": "Finds.", "parameters": {"type": "object"}}}
CALL = {"id": "call_1", "type": "function", "function": {"name": "find", "arguments": "{}"}}
NOTES = "Счёт за март оплачен полностью."


def shown_for(api, sent):
    return api.get(f"/chats/{sent['chat_id']}/completions/{sent['reply_id']}/prompt")


@pytest.mark.parametrize("seed", [None, 0])
def test_every_field_that_was_sent_is_shown_and_no_other(deployment, api, upstream, seed):
    messages = [
        {"role": "user", "name": "alice", "content": [{"type": "image_url", "image_url": {"url": "data:,x"}}]},
        {"role": "assistant", "content": "", "reasoning_content": "Hm.", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "call_1", "content": "Found."},
        {"role": "user", "name": "bob", "content": (prompt := script(words=1))},
    ]
    body = {"model": "plain", "messages": messages, "tools": [TOOL], "seed": seed, "logit_bias": {"5": 1}}
    answer = api.http.post("/v1/chat/completions", json=body | {"reasoning_effort": "low", "typical_p": 0.5})
    chat_id = answer.raise_for_status().headers["x-chat-id"]

    shown = shown_for(api, {"chat_id": chat_id, "reply_id": answer.headers["x-reply-id"]})

    assert (shown["request"], shown["seed"], shown["exact"]) == (upstream.asked(prompt)[0], seed, True)
    if seed is None:
        told = deployment.command("replay", chat_id, "--prompt").output
        assert all(
            each in told for each in ("user name=alice", "tool_call_id=call_1", "Hm.", "Finds.", "typical_p=0.5")
        )


def test_an_attached_file_is_shown_and_rerun_as_the_model_read_it(api, upstream):
    chat_id, prompt = api.send("Hello.", reply=False)["chat_id"], script(words=1)
    file = {"file": ("notes.txt", NOTES.encode("cp1251"), "text/plain")}
    part = api.http.post(f"/minutebook/chats/{chat_id}/files", files=file).raise_for_status().json()
    api.finished(sent := api.send([{"type": "text", "text": prompt}, part], chat_id))

    shown = shown_for(api, sent)
    api.post(f"/chats/{chat_id}/reruns")

    assert upstream.asked(prompt) == [shown["request"]] * 2
    assert NOTES in str(shown["request"]) and NOTES in str(shown["messages"])


def test_turns_that_were_dropped_are_not_shown_and_an_owner_is_not_shown_the_operators_text(deployment, api, upstream):
    owner, prompt = api.as_user("truncating"), script(words=1)
    chat_id = owner.send("long " * 400, reply=False)["chat_id"]
    owner.finished(sent := owner.send(prompt, chat_id, model="shaped", options={"truncate": True, "max_tokens": 399}))
    (body,) = upstream.asked(prompt)

    shown = json.loads(deployment.command("replay", chat_id, "--prompt", "--json").output)

    assert (shown["exact"], len(shown["messages"]), "max_tokens" in body) == (True, 1, False)
    assert shown["request"] == shown_for(owner, sent)["request"] == body | {"route_token": "[set by the operator]"}
    assert body["route_token"] not in deployment.command("replay", chat_id, "--json").output


def test_a_prompt_is_still_the_one_that_was_sent_once_its_models_settings_have_changed(deployment, api):
    api.finished(sent := api.send("Hello.", model="other"))
    before = shown_for(api, sent)
    models = deployment.on_log(lambda log: log.published_models())
    changed = models | {"other": models["other"].model_copy(update={"extra_body": {"top_k": 1}})}

    deployment.on_log(lambda log: log.publish_models(changed))
    try:
        assert shown_for(api, sent) == before
    finally:
        deployment.on_log(lambda log: log.publish_models(models))
    assert before["exact"]
