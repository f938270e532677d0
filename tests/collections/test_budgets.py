"""Who pays for vectors, and what a spent budget stops."""

import pytest

from tests.audit.support import unique
from tests.collections.support import Shelf
from tests.groups.support import group, person
from tests.support.api import Api
from tests.support.waiting import wait_until

SMALL_CHUNKS = {"size": 100, "overlap": 0}


def embeddings_of(api):
    return api.get("/chats", door="embeddings")["data"]


def with_a_new_key(shelves, **terms):
    return Api(shelves.admin.url, shelves.admin.post("/keys", **{"name": unique(), **terms})["key"])


def test_embedding_is_priced_for_the_uploader_and_recorded_without_the_text(shelves, shelf):
    file = shelf.put("a.txt", f"{(word := unique())} two three")
    [chat] = wait_until(lambda: embeddings_of(shelf.api))
    [(tokens, cost)] = shelves.sql("select input_tokens, cost from completions where chat_id = $1", chat["id"])

    assert (tokens, cost) == (3, pytest.approx(0.003))
    assert file["id"] in str(shelf.api.get(f"/chats/{chat['id']}"))
    assert shelves.tables_holding(word) == {"chunks", "chunk_words"}


def test_a_spent_budget_stops_every_way_to_new_vectors_and_leaves_a_search_by_words(shelves, shelf):
    http, held = shelf.api.http, shelf.put("a.txt", "A red car.")["id"]
    loose = shelf.api.openai.files.create(file=("b.txt", b"A van."), purpose="user_data").id
    budget = f"/minutebook/budgets/accounts/{shelf.ready().api.account_id}"
    shelves.admin.http.put(budget, json={"tokens_per_day": 1}).raise_for_status()

    result = shelf.search("car", rerank=True)
    refused = [
        shelf.send("c.txt", "More."),
        shelf.send("a.txt", "A red car.", chunking=SMALL_CHUNKS),
        http.put(f"{shelf.path}/files/{held}", json={"chunking": SMALL_CHUNKS}),
        http.put(f"{shelf.path}/files/{loose}", json={}),
        shelf.ask("van", collection_ids=[], file_ids=[loose]),
        http.post("/v1/vector_stores", json={"file_ids": [loose]}),
        http.post(f"/api/v1/files/{held}/data/content/update", json={"content": "More."}),
        http.post(
            "/api/v1/files/", files={"file": ("d.txt", "More.")}, data={"metadata": f'{{"knowledge_id": "{shelf.id}"}}'}
        ),
    ]
    free = [
        shelf.send("a.txt", "A red car.", attributes={"year": 2025}),
        http.post(f"/api/v1/files/{loose}/data/content/update", json={"content": "More."}),
    ]

    assert (len(result["passages"]), len(result["notes"])) == (1, 2)
    assert [each.status_code for each in refused] == [429] * len(refused)
    assert [each.status_code for each in free] == [201, 200]
    assert [len(shelf.api.get(path)["data"]) for path in ("/files", "/collections")] == [1, 1]


def test_a_files_vectors_count_against_the_key_that_sent_it(shelves):
    shelf = Shelf(with_a_new_key(shelves, limits={"tokens_per_day": 2}))
    shelf.put("a.txt", "A red car.")

    refused = shelf.ready().send("b.txt", "More.")

    assert refused.status_code == 429 and "This key's" in refused.text


def test_a_replys_search_counts_against_the_key_that_asked(shelves, shelf):
    shelf.put("a.txt", "A red car.")
    api = with_a_new_key(shelves, name=shelf.ready().api.name, limits={"cost_per_day": 0.001})

    api.finished(api.send("Which car is it?", collection_ids=[shelf.id]))  # Only the embedding model has a price.

    assert Shelf(api, shelf.id).send("b.txt", "More.").status_code == 429


def test_whoever_has_a_groups_file_cut_again_pays_and_not_its_uploader(shelves):
    ada, bob = person(shelves.admin), person(shelves.admin)
    shelf = Shelf(ada, group=group(shelves.admin, ada, bob))
    path = f"{shelf.path}/files/{shelf.put('a.txt', 'A red car.')['id']}"
    shelf.ready()

    bob.http.put(path, json={"chunking": SMALL_CHUNKS}).raise_for_status()
    ada.http.put(path, json={"attributes": {"year": 2025}}).raise_for_status()
    shelf.ready()

    assert [len(embeddings_of(each)) for each in (ada, bob)] == [1, 1]


def test_a_person_behind_a_shared_key_pays_for_searches_and_the_account_for_files(shelves):
    shelf = Shelf(api := with_a_new_key(shelves, person_header="X-User"))
    api.http.headers["X-User"] = name = unique()
    shelf.put("a.txt", "A red car.")
    shelf.ready().search("car")
    api.finished(api.send("Which car is it?", collection_ids=[shelf.id]))
    shelves.admin.http.put(f"/minutebook/budgets/accounts/{api.get('/me')['id']}", json={"tokens_per_day": 1})

    assert len(shelves.found(person=name)) == 4  # A query, and a reply with its query and its reranking.
    assert (shelf.search("car")["notes"], shelf.send("b.txt", "More.").status_code) == ([], 429)
