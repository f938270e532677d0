"""Both routes, in front of other servers."""

import pytest

from minutebook_cli.doctor.trial.encoding import try_encoding
from minutebook_settings import Settings
from tests.encoding.server import MOST_WORDS, vector_of
from tests.encoding.support import embed, refusal, rerank, vectors

LONG = "word " * (MOST_WORDS + 1)


@pytest.mark.parametrize(("given", "each"), [("a", ["a"]), (["a", "b"], None), ([1, 2], [[1, 2]]), ([[1], [2]], None)])
def test_the_openai_client_gets_a_vector_for_each_input(api, given, each):
    client = api.openai.with_options()
    client._strict_response_validation = False  # It asks for base64, which its own types do not allow.
    answer = client.embeddings.create(model="openai", input=given, dimensions=8, user="ada")
    assert [item.embedding for item in answer.data] == [vector_of(one, 8) for one in each or given]
    assert answer == api.openai.embeddings.create(model="openai", input=given, dimensions=8, encoding_format="float")
    assert answer.usage.prompt_tokens == answer.usage.total_tokens > 0


@pytest.mark.parametrize(("model", "requests"), [("openai", 1), ("gemini", 21)])
def test_the_largest_batch_comes_back_in_order(api, server, model, requests):
    texts, before = [f"text {index}" for index in range(2048)], len(server.requests)
    answer = embed(api, texts, model)
    assert vectors(answer) == list(map(vector_of, texts))
    assert (answer.json()["usage"]["prompt_tokens"], len(server.requests) - before) == (4096, requests)


@pytest.mark.parametrize("model", ["openai", "gemini", "vllm", "ollama"])
def test_no_server_gets_to_cut_an_input_unasked(api, model):
    assert refusal(embed(api, ["a", LONG], model, truncate=False))[:2] == (400, "context_length_exceeded")
    assert embed(api, "a", model, truncate=False).json()["truncated"] == []


def test_an_input_is_cut_where_the_caller_or_the_operator_asks(api):
    for answer in embed(api, LONG, "ollama", truncate=True), embed(api, LONG, "vllm"):
        assert (len(vectors(answer)), answer.json()["truncated"]) == (1, None)
    assert refusal(embed(api, LONG, "openai", truncate=True)) == (400, "invalid_request", "truncate")


def test_an_answer_that_is_not_what_was_asked_for_is_an_error(api):
    assert refusal(embed(api, ["a", "short", "b"]))[:2] == (502, "upstream_error")
    assert refusal(embed(api, "a", "gemini", dimensions=8)) == (400, "invalid_request", "dimensions")


def test_documents_come_back_best_first(api):
    documents = ["dog", {"text": "cat cat", "id": 7}, "cat", ""]
    assert rerank(api, "cat", documents, top_n=2, return_documents=True).json()["results"] == [
        {"index": 1, "relevance_score": 0.2, "document": {"text": "cat cat", "id": 7}},
        {"index": 2, "relevance_score": 0.1, "document": {"text": "cat"}},
    ]
    answer = rerank(api, "cat", documents, None).json()
    assert answer["results"][2:] == [{"index": 0, "relevance_score": 0}, {"index": 3, "relevance_score": 0}]
    assert (answer["model"], answer["usage"]["total_tokens"]) == ("ranker", 9)


@pytest.mark.parametrize("given", [None, "", [], ["a", ""], [[]], ["a", [1]], [1, "a"], [-1], [True], {}, ["a"] * 2049])
def test_a_bad_input_is_refused(api, given):
    assert refusal(embed(api, given)) == (400, "invalid_request", "input")


def test_a_bad_or_unknown_field_is_refused_by_name(api):
    for fields in {"dimensions": 0}, {"encoding_format": "int8"}, {"input_type": "query"}, {"truncate": "START"}:
        assert refusal(embed(api, "a", **fields)) == (400, "invalid_request", *fields)
    for fields in {"top_n": 0}, {"rank_fields": ["title"]}, {"documents": []}, {"query": ""}:
        assert refusal(rerank(api, **{"query": "a", "documents": ["a"]} | fields)) == (400, "invalid_request", *fields)


def test_a_model_serves_only_its_own_task(api):
    message = {"model": "openai", "max_tokens": 5, "messages": [{"role": "user", "content": "Hi"}]}
    wrong = [
        api.complete("Hi", model="openai"),
        api.http.post("/v1/messages", json=message),
        api.http.post("/v1/responses", json={"model": "openai", "input": "Hi"}),
        rerank(api, "a", ["a"], "openai"),
    ]
    assert all(each.status_code == 400 and "only with POST /v1/embeddings" in each.text for each in wrong)
    assert refusal(embed(api, "a", "chat")) == (400, "invalid_request", "model")
    path, smuggled = f"/minutebook/chats/{api.post('/chats')['id']}/messages", {"encoding": {"task": "embed"}}
    assert api.http.post(path, json={"content": "Hi", "options": smuggled}).status_code == 400


def test_each_task_has_its_own_default_and_its_own_catch_all(api):
    assert api.complete("Hi").json()["model"] == "chat"
    assert refusal(api.complete("Hi", model="gpt-5"))[:2] == (404, "model_not_found")
    assert {embed(api, "a", name).json()["model"] for name in (None, "text-embedding-3-small")} == {"openai"}


@pytest.mark.parametrize("is_running", [False, True])
async def test_the_doctor_tries_each_model(encoding_stack, server, is_running):
    tasks = {"openai": "embed", "ranker": "rerank", "chat": "embed"}
    addresses = {"chat": f"{server.url}/nowhere"}
    models = {name: {"upstream": addresses.get(name, server.url), "task": task} for name, task in tasks.items()}
    deployment = encoding_stack.deployment
    settings = Settings(models=models, port=deployment.gateway.port, admin_key=deployment.api.key)
    findings = [await try_encoding(name, settings, is_running=is_running) for name in tasks]
    assert [each.status for each in findings] == ["ok", "ok", "fault"]


def test_menus_have_only_chat_models(api):
    menus = api.get("/models"), api.http.get("/api/models").json(), api.anthropic.models.list().model_dump()
    assert [[card["id"] for card in menu["data"]] for menu in menus] == [["chat"]] * 3
    cards = api.http.get("/v1/models").json()["data"]
    assert [(card["id"], card["task"]) for card in cards[:2]] == [("chat", "chat"), ("openai", "embed")]
    assert api.openai.models.retrieve("mini").context_length == 256
