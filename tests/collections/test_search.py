import pytest

from tests.collections.support import LONGEST_INPUT, Shelf
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def handbook(shelves):
    shelf = Shelf(shelves.user())
    shelf.put("leave.md", "Everyone has thirty days of holiday.", attributes={"year": 2024, "team": "people"})
    shelf.put("travel.md", "A rented car needs approval, code ERR-4521.", attributes={"year": 2025, "is_final": True})
    shelf.put("health.md", "See a doctor at the Café Zürich. 東京の病院", attributes={"year": "2025", "team": "Zoo"})
    return shelf.ready()


def test_a_passage_is_found_by_its_meaning_and_opens_at_its_place(handbook):
    result = handbook.search("vacation")
    passage = result["passages"][0]
    section = handbook.api.get(f"/files/{passage['file_id']}/sections/{passage['section']}")

    assert (passage["name"], passage["version"], result["notes"]) == ("leave.md", 1, [])
    assert section["text"][passage["start"] : passage["end"]] == passage["text"]
    assert handbook.found("vacation", by="words") == []


def test_a_text_file_is_decoded_and_tidied_and_a_blank_one_fails(shelf):
    file = shelf.put("a.log", "\r\nZoë \x1b[31mleft\x1b[0m.\r\nBye.\r\n".encode("utf-16"))

    assert shelf.api.get(f"/files/{file['id']}/sections/0")["text"] == "Zoë left.\nBye."
    assert shelf.put("b.txt", " \n")["status"] == "failed"


@pytest.mark.parametrize(
    ("query", "name"),
    [("renting", "travel.md"), ("err 4521", "travel.md"), ("CAFE zurich", "health.md"), ("病院", "health.md")],
)
def test_words_are_found_in_any_form_case_and_script(handbook, query, name):
    assert handbook.found(query, by="words") == [name]


@pytest.mark.parametrize("query", ["the", "' | !( \\ :* <->", "\0", "x" * 10_000])
def test_a_query_is_never_read_as_syntax(handbook, query):
    assert handbook.found(query, by="words") == []


@pytest.mark.parametrize(
    ("filter", "names"),
    [
        ({"type": "eq", "key": "year", "value": 2025.0}, {"travel.md"}),
        ({"type": "ne", "key": "team", "value": "people"}, {"travel.md", "health.md"}),
        ({"type": "gte", "key": "year", "value": 2024}, {"leave.md", "travel.md"}),
        ({"type": "lt", "key": "team", "value": "a"}, {"health.md"}),
        ({"type": "in", "key": "year", "value": [2024, "2025"]}, {"leave.md", "health.md"}),
        ({"type": "nin", "key": "team", "value": ["Zoo"]}, {"leave.md", "travel.md"}),
        ({"type": "and", "filters": [{"type": "eq", "key": "is_final", "value": True}]}, {"travel.md"}),
        ({"type": "or", "filters": []}, set()),
    ],
)
def test_a_filter_chooses_files_by_their_attributes(handbook, filter, names):
    assert set(handbook.found("holiday car doctor", filter=filter)) == names


@pytest.mark.parametrize(
    "filter",
    [
        {"type": "eq", "key": "year", "value": [2024]},
        {"type": "in", "key": "year", "value": 2024},
        {"type": "or", "filters": [{"type": "or", "filters": [{"type": "eq", "key": "a", "value": 1}] * 150}] * 2},
    ],
)
def test_a_filter_that_is_misshapen_or_too_large_is_refused(handbook, filter):
    assert handbook.ask("holiday", filter=filter).status_code == 400


def test_a_search_can_be_confined_to_files(handbook):
    ids = [handbook.files()["travel.md"]["id"]]

    assert handbook.found("holiday", file_ids=ids) == handbook.found("holiday", file_ids=ids, collection_ids=[])
    assert handbook.found("holiday", file_ids=ids) == ["travel.md"]


def test_the_reranker_has_the_last_word(handbook):
    passages = handbook.search("rented car", rerank=True)["passages"]

    assert passages[0]["name"] == "leave.md"
    assert all(0 <= passage["score"] <= 1 for passage in passages)


def test_a_new_version_replaces_the_old_in_searches_and_both_can_be_read(shelf):
    first, same, second = (shelf.put("a.txt", text) for text in ("old walrus", "old walrus", "new penguin"))

    assert [(each["id"], each["version"]) for each in (same, second)] == [(first["id"], 1), (first["id"], 2)]
    assert [(each["text"], each["version"]) for each in shelf.search("penguin")["passages"]] == [("new penguin", 2)]
    assert shelf.found("walrus", by="words") == []
    assert shelf.api.http.get(f"/minutebook/files/{first['id']}/content?version=1").text == "old walrus"


def test_a_removed_file_is_not_found_and_its_name_can_be_used_again(shelf):
    first = shelf.put("a.txt", "walrus")
    shelf.api.http.delete(f"{shelf.ready().path}/files/{first['id']}").raise_for_status()

    assert shelf.found("walrus") == []
    assert shelf.api.http.get(f"/minutebook/files/{first['id']}").status_code == 404
    assert shelf.put("a.txt", "walrus")["id"] != first["id"]


def test_a_file_without_text_is_kept_and_says_why(shelf):
    file = shelf.put("broken.pdf", b"%PDF-1.7 \0\1\2")

    assert (file["status"], file["error"][:23]) == ("failed", "The file cannot be read")
    assert shelf.api.get(f"/collections/{shelf.id}")["files"]["failed"] == 1


def test_a_chunk_that_is_too_long_for_the_model_is_cut_for_it(shelf):
    shelf.put("long.txt", "car " * LONGEST_INPUT, chunking={"size": 1000, "overlap": 0})

    assert set(shelf.ready().found("automobile")) == {"long.txt"}


def test_with_the_model_down_a_search_is_by_words_and_says_so(shelf, meanings):
    meanings.is_down = True
    try:
        shelf.put("a.txt", "A red car.")
        result, index = shelf.ready().search("car"), shelf.api.get("/collections")["index"]
    finally:
        meanings.is_down = False

    assert len(result["passages"]) == 1
    assert "words alone" in result["notes"][0]
    assert "revoked" in index["problem"]
    wait_until(lambda: shelf.found("automobile"))


def test_the_old_vectors_serve_until_a_new_model_has_embedded_everything(shelves, handbook, meanings):
    config, meanings.held = shelves.deployment.folder / "minutebook.toml", "second"
    second = f'"newer" = {{upstream = "{meanings.url}", upstream_model = "second", task = "embed"}}, "vectors" ='
    config.write_text(config.read_text().replace('"vectors" =', second))
    assert shelves.command("reload").status == 0
    wait_until(lambda: handbook.api.get("/collections")["index"]["next_model"] == "newer")

    assert handbook.found("vacation")[0] == "leave.md"
    assert ("second", "vacation") not in meanings.inputs

    meanings.held = None
    wait_until(lambda: handbook.api.get("/collections")["index"]["embedding_model"] == "newer")
    assert handbook.found("vacation")[0] == "leave.md"
    assert ("second", "vacation") in meanings.inputs
    assert len(shelves.sql("select distinct embedder_id from chunk_vectors")) == 1
