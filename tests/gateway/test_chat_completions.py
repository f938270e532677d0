import json

import openai
import pytest

from tests.support.api import frames, outcome_of, text_of
from tests.support.upstream import GREETING, script, text

WEATHER = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}


def user(content):
    return [{"role": "user", "content": content}]


def call(index, arguments, **head):
    function = {"arguments": arguments} | ({"name": head.pop("name")} if "name" in head else {})
    return {"tool_calls": [{"index": index, "function": function, **head}]}


def sent_upstream(api, upstream, **body):
    prompt = script(words=1)
    assert api.complete(prompt, **body).status_code == 200
    return upstream.asked(prompt)[0]


def test_a_whole_answer_has_its_text_and_usage(api):
    answer = api.openai.chat.completions.create(model="plain", messages=user(script(words=3)))

    assert answer.choices[0].message.model_dump(exclude_unset=True) == {"role": "assistant", "content": text(3)}
    assert answer.choices[0].finish_reason == "stop"
    assert answer.usage.model_dump(exclude_unset=True) == {
        "prompt_tokens": 10,
        "completion_tokens": 3,
        "total_tokens": 13,
    }


def test_a_stream_has_one_id_one_finish_and_usage_last(api):
    with api.streaming(script(words=20), stream_options={"include_usage": True}) as response:
        *chunks, usage, done = (frame.data for frame in frames(response))

    assert chunks[0]["choices"][0]["delta"] == {"role": "assistant", "content": ""}
    assert "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks) == text(20)
    assert [chunk["choices"][0]["finish_reason"] for chunk in chunks] == [None] * (len(chunks) - 1) + ["stop"]
    assert len({chunk["id"] for chunk in [*chunks, usage]}) == 1
    assert (usage["choices"], usage["usage"]["completion_tokens"], done) == ([], 20, "[DONE]")


def test_tokens_arrive_while_the_model_is_still_writing(api, upstream):
    prompt = script(words=4, hold=2)
    shown = ""
    for chunk in api.openai.chat.completions.create(model="plain", messages=user(prompt), stream=True):
        shown += chunk.choices[0].delta.content or ""
        if shown == text(2):
            upstream.release(prompt)

    assert shown == text(4)


def test_the_call_is_a_chat_that_can_be_read_the_moment_it_ends(api):
    response = api.complete("Hi", user="someone")
    chat = api.get(f"/chats/{response.headers['x-chat-id']}")

    assert [(message["role"], text_of(message)) for message in chat["messages"]] == [
        ("user", "Hi"),
        ("assistant", GREETING),
    ]
    assert (chat["door"], chat["extras"], chat["active"]) == ("openai", {"user": "someone"}, [])
    assert outcome_of(chat["messages"][1])["provenance"]["model"] == "org/plain"


@pytest.mark.parametrize("stream", [False, True])
def test_reasoning_and_interleaved_calls_come_through(api, stream):
    deltas = [
        {"reasoning_content": "Two "},
        {"reasoning": "cities."},
        call(0, '{"city":', id="call_a", name="weather"),
        call(1, '{"city":', id="call_b", name="weather"),
        call(0, '"Oslo"}'),
        call(1, '"Lima"}'),
    ]
    request = {"model": "plain", "messages": user(script(deltas=deltas)), "tools": [WEATHER]}
    if stream:
        with api.openai.chat.completions.stream(**request) as events:
            (choice,) = events.get_final_completion().choices
    else:
        (choice,) = api.openai.chat.completions.create(**request).choices

    calls = [(call.id, call.function.name, json.loads(call.function.arguments)) for call in choice.message.tool_calls]
    assert calls == [("call_a", "weather", {"city": "Oslo"}), ("call_b", "weather", {"city": "Lima"})]
    assert (choice.message.reasoning_content, choice.message.content) == ("Two cities.", "")
    assert choice.finish_reason == "tool_calls"


def test_a_model_with_a_format_has_its_text_parsed(api, upstream):
    raw = 'Hm.</think>On it.\n<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>'
    prompt = script(deltas=[raw[start : start + 3] for start in range(0, len(raw), 3)])

    answer = api.complete(prompt, model="hermes", tools=[WEATHER], reasoning_effort="high").json()["choices"][0]

    assert (answer["message"]["reasoning_content"], answer["message"]["content"]) == ("Hm.", "On it.")
    assert json.loads(answer["message"]["tool_calls"][0]["function"]["arguments"]) == {"city": "Oslo"}
    assert answer["finish_reason"] == "tool_calls"
    assert upstream.asked(prompt)[0]["skip_special_tokens"] is False


def test_with_tool_choice_none_call_markup_is_content(api):
    raw = '<tool_call>\n{"name": "weather", "arguments": {}}\n</tool_call>'

    answer = api.complete(script(deltas=[raw]), model="hermes", tools=[WEATHER], tool_choice="none").json()["choices"][
        0
    ]

    assert (answer["message"], answer["finish_reason"]) == ({"role": "assistant", "content": raw}, "stop")


def test_a_cut_off_call_finishes_with_length(api):
    prompt = script(deltas=[call(0, '{"ci', id="call_a", name="weather")], finish="length")

    assert api.complete(prompt, tools=[WEATHER]).json()["choices"][0]["finish_reason"] == "length"


def test_the_history_reaches_the_upstream_as_it_was_sent(api, upstream):
    prompt = script(words=1)
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA", "detail": "low"}}
    calls = [{"id": "call_a", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}]
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "name": "first", "content": [{"type": "text", "text": "What is this?"}, picture]},
        {"role": "assistant", "content": None, "reasoning_content": "", "thinking": "Look it up.", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "call_a", "content": "Rain"},
        *user(prompt),
    ]

    api.openai.chat.completions.create(model="gpt-4o", messages=messages, tools=[WEATHER])

    messages[2] = {
        "role": "assistant",
        "content": "",
        "reasoning_content": "Look it up.",
        "thinking": "Look it up.",
        "tool_calls": calls,
    }
    (body,) = upstream.asked(prompt)
    assert (body["model"], body["messages"], body["tools"]) == ("org/plain", messages, [WEATHER])


@pytest.mark.parametrize(
    "fields",
    [
        {"temperature": 0, "top_p": 0.5, "top_k": 7, "min_p": 0.1, "seed": -3, "max_tokens": 9, "ignore_eos": True},
        {"presence_penalty": 1, "frequency_penalty": -1, "repetition_penalty": 1.1, "logit_bias": {"5": -100}},
        {"stop": ["a", "b"], "logprobs": True, "top_logprobs": 3, "min_tokens": 4, "verbosity": "low"},
        {"tools": [WEATHER], "tool_choice": {"type": "function", "function": {"name": "weather"}}},
        {"tools": [WEATHER], "tool_choice": "required", "parallel_tool_calls": False},
        {"response_format": {"type": "json_object"}},
        {
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "n", "strict": True, "schema": {"type": "null"}},
            }
        },
    ],
)
def test_whatever_changes_the_answer_is_passed_on(api, upstream, fields):
    body = sent_upstream(api, upstream, **fields)

    assert {name: body.get(name) for name in fields} == fields


def test_nulls_and_unknown_fields_are_accepted_and_go_no_further(api, upstream):
    body = sent_upstream(api, upstream, temperature=None, stop=None, stream=None, tools=None, api_base="elsewhere")

    assert set(body) == {"model", "messages", "stream", "stream_options"}


def test_only_the_allowed_tools_are_offered(api, upstream):
    other = {"type": "function", "function": {"name": "other"}}
    choice = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [other]}}

    body = sent_upstream(api, upstream, tools=[WEATHER, other], tool_choice=choice)

    assert (body["tools"], body["tool_choice"]) == ([other], "required")


@pytest.mark.parametrize(
    ("fields", "limit"),
    [
        ({"model": "llama3.1:latest/x y*"}, 32_768),
        ({"model": "llama3.1:latest/x y*", "max_completion_tokens": 40_000}, 40_000),
        ({"model": "plain"}, None),
    ],
)
def test_the_default_limit_is_sent_only_where_it_surely_fits(api, upstream, fields, limit):
    assert sent_upstream(api, upstream, **fields).get("max_tokens") == limit


ON = {"enable_thinking": True, "thinking_mode": "enabled", "reasoning_effort": "high"}
OFF = {"enable_thinking": False, "thinking_mode": "disabled"}


@pytest.mark.parametrize(
    ("fields", "arguments", "effort"),
    [
        ({"reasoning_effort": "HIGH"}, ON, "high"),
        ({"reasoning_effort": "off"}, OFF, "none"),
        ({"reasoning_effort": "high", "thinking": {"type": "disabled"}}, OFF, None),
        ({"reasoning_effort": "high", "chat_template_kwargs": {"style": 1}}, ON | {"style": 1}, "high"),
        ({"reasoning_effort": "high", "chat_template_kwargs": {"thinking": False}}, {"thinking": False}, None),
        ({"reasoning_effort": "high", "model": "vendor"}, None, "high"),
    ],
)
def test_effort_reaches_the_template_in_every_spelling(api, upstream, fields, arguments, effort):
    body = sent_upstream(api, upstream, **fields)

    assert (body.get("chat_template_kwargs"), body.get("reasoning_effort")) == (arguments, effort)


def test_n_choices_are_sibling_replies_with_different_seeds(api, upstream):
    prompt = script(words=2)

    response = api.complete(prompt, n=3, seed=8)

    answer, (asked, *replies) = response.json(), api.get(f"/chats/{response.headers['x-chat-id']}")["messages"]
    assert [(choice["index"], choice["message"]["content"]) for choice in answer["choices"]] == [
        (i, text(2)) for i in range(3)
    ]
    assert answer["usage"] == {"prompt_tokens": 10, "completion_tokens": 6, "total_tokens": 16}
    assert [reply["parent_id"] for reply in replies] == [asked["id"]] * 3
    assert sorted(body["seed"] for body in upstream.asked(prompt)) == [8, 9, 10]


def test_n_streams_each_have_a_role_and_a_finish(api):
    with api.openai.chat.completions.stream(model="plain", messages=user(script(words=5)), n=3) as events:
        choices = events.get_final_completion().choices

    assert [(c.message.role, c.message.content, c.finish_reason) for c in choices] == [
        ("assistant", text(5), "stop")
    ] * 3


@pytest.mark.parametrize("stream", [False, True])
def test_logprobs_come_back(api, stream):
    tokens = [{"token": t, "logprob": -0.5, "bytes": [ord(t)], "top_logprobs": []} for t in "ab"]
    prompt = script(deltas=[{"content": token["token"], "logprobs": {"content": [token]}} for token in tokens])

    answer = api.openai.chat.completions.create(model="plain", messages=user(prompt), logprobs=True, stream=stream)

    choices = [chunk.choices[0] for chunk in answer] if stream else answer.choices
    assert [token.model_dump() for choice in choices if choice.logprobs for token in choice.logprobs.content] == tokens


@pytest.mark.parametrize(
    ("model", "cached", "details"),
    [("plain", 8, {"cached_tokens": 8}), ("plain", 0, None), ("llama3.1:latest/x y*", 8, None)],
)
def test_cached_tokens_are_reported_when_there_are_some(api, model, cached, details):
    usage = {"prompt_tokens": 10, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": cached}}

    answer = api.complete(script(words=1, usage=usage), model=model).json()

    assert answer["usage"].get("prompt_tokens_details") == details


def test_usage_is_estimated_when_the_upstream_gives_none(api):
    response = api.complete(script(deltas=["x" * 400], usage=None))

    reply = api.get(f"/chats/{response.headers['x-chat-id']}")["messages"][-1]
    assert response.json()["usage"]["completion_tokens"] == 100
    assert response.json()["usage"]["prompt_tokens"] > 100
    assert outcome_of(reply)["usage"]["estimated"]


def test_models_are_listed_and_found_by_name_or_alias(api):
    cards = {card.id: card for card in api.openai.models.list()}
    odd = "llama3.1:latest/x y*"

    assert (cards[odd].context_length, cards[odd].max_model_len, cards["plain"].context_length) == (
        131_072,
        131_072,
        None,
    )
    assert api.openai.models.retrieve(odd).id == odd
    assert api.openai.models.retrieve("gpt-4o").id == "plain"
    with pytest.raises(openai.NotFoundError, match="no model 'other'"):
        api.openai.models.retrieve("other")


def test_a_text_completion_is_neither_parsed_nor_trimmed(api, upstream):
    prompt = script(deltas=[" <think>a", "</think> b "], finish="length")

    answer = api.openai.completions.create(model="hermes", prompt=prompt)

    assert (answer.object, answer.choices[0].text, answer.choices[0].finish_reason) == (
        "text_completion",
        " <think>a</think> b ",
        "length",
    )
    assert upstream.asked(prompt)[0]["prompt"] == prompt


def test_a_text_completion_streams(api):
    lenient = openai.OpenAI(base_url=f"{api.url}/v1", api_key=api.key)

    chunks = list(lenient.completions.create(model="plain", prompt=[script(words=5)], stream=True))

    assert "".join(chunk.choices[0].text for chunk in chunks) == text(5)
    assert [chunk.choices[0].finish_reason for chunk in chunks if chunk.choices[0].finish_reason] == ["stop"]


@pytest.mark.parametrize("prompt", [[1, 2], [[1, 2]]])
def test_a_prompt_of_token_ids_is_refused(api, prompt):
    with pytest.raises(openai.BadRequestError, match="token-id prompt") as refusal:
        api.openai.completions.create(model="plain", prompt=prompt)

    assert refusal.value.type == "invalid_request_error"


@pytest.mark.parametrize("model", ["plain", "hermes"])
def test_a_call_outside_the_allowed_tools_is_dropped(api, model):
    marked = '<tool_call>{"name": "weather", "arguments": {}}</tool_call>'
    prompt = script(deltas=["So.", marked if model == "hermes" else call(0, "{}", id="a", name="weather")])
    other = {"type": "function", "function": {"name": "other"}}
    choice = {"type": "allowed_tools", "allowed_tools": {"tools": [other]}}

    (answer,) = api.complete(prompt, model=model, tools=[WEATHER, other], tool_choice=choice).json()["choices"]

    assert (answer["message"], answer["finish_reason"]) == ({"role": "assistant", "content": "So."}, "stop")


def test_a_server_that_does_not_parse_gets_no_tools_under_none(api, upstream):
    assert "tools" not in sent_upstream(api, upstream, model="hermes", tools=[WEATHER], tool_choice="none")


def test_strict_roles_give_one_system_message_and_alternating_turns(api, upstream):
    said = [("developer", "a"), ("system", "b"), ("user", "c"), ("user", "d")]

    api.openai.chat.completions.create(model="strict", messages=[{"role": r, "content": c} for r, c in said])

    assert upstream.requests[-1]["messages"] == [{"role": "system", "content": "a\n\nb"}, *user("c\n\nd")]


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/messages", "/v1/responses"])
def test_every_door_honours_the_same_extensions(api, upstream, path):
    prompt = script(words=1)
    extras = {"seed": 3, "min_p": 0.5, "stop": ["x"], "top_n_sigma": 2, "chat_template_kwargs": {"a": 1}}
    asked = {"messages": user(prompt), "input": prompt, "max_tokens": 5}

    api.http.post(path, json=asked | extras).raise_for_status()

    assert {name: upstream.asked(prompt)[0].get(name) for name in extras} == extras
    assert api.http.post(path, json=asked | {"lora_path": "/x"}).status_code == 400


def test_the_native_api_cannot_send_an_upstream_what_it_likes(api, upstream):
    prompt = script(words=1)

    api.finished(api.send(prompt, options={"extra_body": {"api_base": "elsewhere", "min_tokens": 2}}))

    assert {"api_base", "min_tokens"} & set(upstream.asked(prompt)[0]) == {"min_tokens"}
