"""Open WebUI's `features.web_search`, on a server that has a search."""

import pytest

from tests.support.upstream import script


@pytest.mark.parametrize("stored", [False, True])
def test_the_question_is_searched_for_though_the_model_makes_no_call(api, upstream, web, stored):
    question = script(words=1)
    body = {"messages": [{"role": "user", "content": question}], "features": {"web_search": True, "memory": False}}
    if stored:
        body["chat_id"] = api.http.post("/api/v1/chats/new", json={"chat": {}}).json()["id"]
    searches = len(web.seen)

    message = api.http.post("/api/chat/completions", json=body).raise_for_status().json()["choices"][0]["message"]

    (asked,) = upstream.asked(question)
    assert [each["role"] for each in asked["messages"]] == ["user", "assistant", "tool"]
    assert (len(web.seen), asked["messages"][-1]["content"][:4]) == (searches + 1, "[1] ")
    assert (message["content"], message.get("tool_calls"), bool(message["annotations"])) == ("w0 ", None, True)
