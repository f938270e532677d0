"""What the record says of a completion, and what it cost, for every provider."""

import pytest

from tests.providers.chat_stand_in import BREAK_OFF
from tests.providers.stand_in import GREETING, KEY, THOUGHT, TOO_LONG
from tests.providers.vendors import VENDORS
from tests.support.api import outcome_of, text_of
from tests.support.waiting import wait_until


def prompt_of(api, sent):
    return api.get(f"/chats/{sent['chat_id']}/completions/{sent['reply_id']}/prompt")


@pytest.mark.parametrize("question", ["Hello.", TOO_LONG])
def test_the_record_has_the_body_that_was_sent_and_who_answered_it(api, model, vendor, question):
    reply = api.finished(sent := api.send(question, model=model))

    shown, provenance = prompt_of(api, sent), outcome_of(reply)["provenance"]

    assert (shown["request"], shown["exact"], shown["asked_model"]) == (vendor.requests[-1], True, model)
    assert (provenance["provider"], provenance["model"]) == (vendor.provider, vendor.model)
    if question != TOO_LONG:
        assert (provenance["reported_model"], bool(provenance["request_id"])) == (
            vendor.reported_model,
            vendor.gives_request_ids,
        )
    assert KEY not in str(api.get(f"/chats/{sent['chat_id']}/replay"))


def test_a_title_is_asked_for_in_a_way_that_the_provider_takes(api, model, vendor):
    sent = api.send("Hello.", model=model, generate=["title"])

    assert wait_until(lambda: api.get(f"/chats/{sent['chat_id']}")["title"]) == "Weather"


@pytest.mark.parametrize("model", ["mistral", "deepseek", "vllm", "sglang"])
def test_a_reply_that_breaks_off_goes_on_with_no_setting(api, model, vendor):
    reply = api.finished(api.send(BREAK_OFF, model=model))

    assert (text_of(reply), outcome_of(reply)["reason"]) == (GREETING, "stop")


def test_reasoning_and_cached_tokens_are_priced_from_the_list_and_an_unknown_model_is_unpriced(api, deployment):
    payer = api.as_user("payer")

    costs = [outcome_of(payer.finished(payer.send("Hello.", model=name)))["cost"] for name in ("openai-chat", "vllm")]

    assert costs == [pytest.approx((60 * 1.25 + 40 * 0.125 + 910 * 10) / 1e6), None]
    assert {row["model"]: row["unpriced"] for row in payer.get("/usage")["data"]} == {"openai-chat": 0, "vllm": 1}
    *_, unpriced, total = deployment.command("usage", "--account", "payer").output.splitlines()
    assert unpriced.endswith(" unpriced") and total.endswith("0.0092 + 1 unpriced")
    assert api.http.get("/v1/models/openai-chat").json()["context_length"] == 400_000


def test_what_a_provider_made_goes_back_to_it_and_to_no_other(api):
    tools = [{"type": "function", "function": {"name": "weather"}}]

    def second_request(first_model, second_model):
        question = f"From {first_model} to {second_model}."
        message = api.complete(question, model=first_model, tools=tools).json()["choices"][0]["message"]
        calls = [{name: call[name] for name in ("id", "function")} for call in message["tool_calls"]]
        results = [{"role": "tool", "tool_call_id": call["id"], "content": "Sunny"} for call in calls]
        history = [{"role": "user", "content": question}, {"role": "assistant", "tool_calls": calls}, *results]
        api.complete("", model=second_model, tools=tools, messages=history).raise_for_status()
        return str(VENDORS[second_model].requests[-1])

    assert "c2lnbmVk" in second_request("gemini", "gemini")
    assert "c2lnbmVk" not in second_request("gemini", "generic")
    assert "skip_thought_signature_validator" in second_request("groq", "gemini")
    assert THOUGHT in second_request("deepseek", "deepseek")


def test_marks_for_the_cache_reach_the_provider_and_may_move_without_splitting_the_chat(api):
    def asked(text, *, marked):
        mark = {"cache_control": {"type": "ephemeral"}} if marked else {}
        return {"role": "user", "content": [{"type": "text", "text": text} | mark]}

    routing = {"model": "openrouter", "provider": {"data_collection": "deny"}}
    first = api.complete("", messages=[asked("Cache me.", marked=True)], **routing)
    answer = {"role": "assistant", "content": GREETING}
    history = [asked("Cache me.", marked=False), answer, asked("And me.", marked=True)]
    second = api.complete("", messages=history, **routing)

    body = VENDORS["openrouter"].requests[-1]
    assert body["messages"] == [{"role": "user", "content": "Cache me."}, *history[1:]]
    assert (body["provider"], first.headers["x-chat-id"]) == (routing["provider"], second.headers["x-chat-id"])
