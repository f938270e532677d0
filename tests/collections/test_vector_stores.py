"""OpenAI's files, vector stores and `file_search`, through its client and its Agents SDK."""

import json

import agents
import openai
import pytest
from openai.types import FileObject, VectorStore
from openai.types.responses import Response
from openai.types.vector_stores import VectorStoreFile, VectorStoreFileBatch

from minutebook_gateway.doors.responses.ids import reply_of
from tests.collections.test_citations import ANSWER, FOUND, LEAVE, PARKING, QUESTION


@pytest.fixture(scope="module")
def client(shelves):
    return shelves.user().openai


@pytest.fixture(scope="module")
def store(client):
    store = client.vector_stores.create(name="Handbook", metadata={"team": "hr"})
    for name, text, year in (("leave.txt", LEAVE, 2024), ("parking.txt", PARKING, 2020)):
        added = client.vector_stores.files.upload_and_poll(
            vector_store_id=store.id, file=(name, text.encode()), attributes={"year": year}
        )
        assert checked(VectorStoreFile, added).status == "completed"
    return store.id


@pytest.fixture(autouse=True)
def citing(upstream):
    with upstream.answering(FOUND, ANSWER):
        yield


def checked(model, given):
    """The client itself checks nothing."""
    return model.model_validate(given.to_dict(warnings=False))


def test_a_file_is_stored_listed_read_sent_by_its_id_and_deleted(shelves, upstream):
    client, stranger = shelves.user().openai, shelves.user().openai
    expiry = {"anchor": "created_at", "seconds": 3600}
    file = checked(
        FileObject, client.files.create(file=("a.txt", b"quince"), purpose="user_data", expires_after=expiry)
    )
    broken = client.files.create(file=("b.pdf", b"%PDF-1.4 no"), purpose="assistants")
    assert (file.status, file.bytes, broken.status) == ("processed", 6, "error") and file.expires_at > file.created_at
    assert [each.id for each in client.files.list(limit=1)] == [broken.id, file.id]
    assert [each.id for each in client.files.list(purpose="user_data")] == [file.id]
    assert client.files.content(file.id).content == b"quince"

    def ask(caller, id):
        return caller.responses.create(
            model="m", input=[{"role": "user", "content": [{"type": "input_file", "file_id": id}]}]
        )

    response = ask(client, file.id)
    assert "quince" in json.dumps(upstream.requests[-1])
    assert client.responses.input_items.list(response.id).data[0].content[0].file_id == file.id
    with pytest.raises(openai.BadRequestError, match="cannot be read"):
        ask(client, broken.id)
    with pytest.raises(openai.NotFoundError):
        ask(stranger, file.id)
    assert client.files.delete(file.id).deleted
    with pytest.raises(openai.NotFoundError):
        client.files.retrieve(file.id)


def test_a_store_and_its_batches_are_changed_listed_and_deleted(shelves):
    stores = shelves.user().openai.vector_stores
    made = stores.create(expires_after={"anchor": "last_active_at", "days": 2})
    files = [("a.txt", b"apple"), ("b.txt", b"banana"), ("c.pdf", b"%PDF-1.4 no")]
    batch = checked(VectorStoreFileBatch, stores.file_batches.upload_and_poll(made.id, files=files))
    assert (batch.status, batch.file_counts.completed, batch.file_counts.failed) == ("completed", 2, 1)
    (failed,) = stores.file_batches.list_files(batch.id, vector_store_id=made.id, filter="failed")
    assert checked(VectorStoreFile, failed).last_error.code == "invalid_file"
    assert stores.file_batches.cancel(batch.id, vector_store_id=made.id).status == "completed"

    one = next(iter(stores.files.list(made.id, filter="completed"))).id
    assert stores.files.update(one, vector_store_id=made.id, attributes={"a": 1}).attributes == {"a": 1}
    assert [each.text for each in stores.files.content(one, vector_store_id=made.id)] in (["apple"], ["banana"])
    changed = checked(VectorStore, stores.update(made.id, name="Fruit", expires_after=None))
    assert (changed.name, changed.expires_at, changed.file_counts.total) == ("Fruit", None, 3)

    for each in stores.files.list(made.id, limit=1):
        stores.files.delete(each.id, vector_store_id=made.id)
    with pytest.raises(openai.NotFoundError):
        stores.files.update(one, vector_store_id=made.id, attributes={"a": 2})
    assert stores.retrieve(made.id).file_counts.total == 0
    assert stores.delete(made.id).deleted and not stores.list().data


def test_a_search_ranks_and_filters(client, store):
    best = client.vector_stores.search(store, query="holiday").data[0]
    assert (best.filename, best.content[0].text, best.attributes) == ("leave.txt", LEAVE, {"year": 2024})
    old = client.vector_stores.search(
        store, query=["holiday", "park"], filters={"type": "lt", "key": "year", "value": 2021}
    )
    assert [each.filename for each in old] == ["parking.txt"]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"rewrite_query": True}, "rewrite_query"),
        ({"ranking_options": {"hybrid_search": {"embedding_weight": 2, "text_weight": 1}}}, "hybrid_search"),
        ({"filters": {"type": "like", "key": "a", "value": 1}}, "filters"),
        ({"extra_body": {"top_k": 3}}, "top_k"),
    ],
)
def test_what_a_search_cannot_honour_is_refused_by_name(client, store, fields, named):
    with pytest.raises(openai.BadRequestError, match=named):
        client.vector_stores.search(store, query="holiday", **fields)


def test_file_search_gives_a_call_and_annotations_whole_and_streamed(client, store):
    tool = {"type": "file_search", "vector_store_ids": [store], "max_num_results": 1}
    asked = {"model": "m", "input": QUESTION, "tools": [tool], "tool_choice": {"type": "file_search"}}
    plain = checked(Response, client.responses.create(**asked))
    call, said = plain.output
    (cited,) = said.content[0].annotations
    assert (call.type, call.status, call.queries, call.results) == ("file_search_call", "completed", [QUESTION], None)
    assert (cited.type, cited.filename, cited.index) == ("file_citation", "leave.txt", len(ANSWER) - 1)
    (found,) = client.responses.retrieve(plain.id, include=["file_search_call.results"]).output[0].results
    assert (found.file_id, found.text, found.attributes) == (cited.file_id, LEAVE, {"year": 2024})

    with client.responses.stream(include=["file_search_call.results"], **asked) as stream:
        events = list(stream)
    steps = [each.type.rpartition(".")[2] for each in events if "file_search_call" in each.type]
    assert steps == ["in_progress", "searching", "completed"]
    assert [each.annotation.filename for each in events if each.type.endswith("annotation.added")] == ["leave.txt"]
    assert next(each.item for each in events if each.type.endswith("item.done")).results == [found]

    assert [each.type for each in client.responses.create(**asked | {"tool_choice": "none"}).output] == ["message"]


async def test_the_agents_sdk_searches_and_its_resent_history_stays_one_chat(shelves, client, store):
    agents.set_tracing_disabled(True)
    async with openai.AsyncOpenAI(base_url=client.base_url, api_key=client.api_key) as asynchronous:
        tool = agents.FileSearchTool([store], include_search_results=True)
        agent = agents.Agent(name="hr", model=agents.OpenAIResponsesModel("m", asynchronous), tools=[tool])
        first = await agents.Runner.run(agent, f"Agent: {QUESTION}")
        more = [*first.to_input_list(), {"role": "user", "content": "And where am I supposed to park?"}]
        second = await agents.Runner.run(agent, more)
    assert (first.final_output, second.new_items[0].raw_item.results[1].text) == (ANSWER, PARKING)
    assert len({chat_of(each.last_response_id) for each in (first, second)}) == 1


def chat_of(response_id):
    return reply_of(response_id).chat_id
