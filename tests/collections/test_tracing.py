from base64 import b64encode

import pytest

from tests.audit.support import unique
from tests.support.documents import lines, pdf
from tests.support.waiting import wait_until


@pytest.mark.long
def test_a_kept_file_is_followed_into_the_chats_that_were_shown_it_even_in_the_archive(shelves, shelf):
    api, word = shelf.api, unique()
    file = shelf.put("pay.pdf", data := pdf(lines(f"The physician earns {word} in a year.")))
    shelf.put("pay.pdf", "A later version about a car.")
    again = shelf.put("copy.pdf", data)
    wait_until(lambda: shelf.search("doctor")["passages"])
    api.finished(sent := api.send("What does the physician earn?", collection_ids=[shelf.ready().id]))
    api.finished(api.send("Thank you", sent["chat_id"], collection_ids=[]))
    assert shelves.json("archive", "--all")
    request = {"file": b64encode(data).decode(), "reason": "case 7", "thorough": False}

    by_file = shelves.auditor.post("/traces", **request)

    by_text = shelves.auditor.post("/traces", text=word, reason="case 7", thorough=False)
    for found in (by_file, by_text):
        files = {each["id"]: (each["versions"], each["collection_ids"]) for each in found["things"]}
        assert files == {file["id"]: ([1], [shelf.id]), again["id"]: ([1], [shelf.id])}
        assert [each["id"] for each in found["chats"]] == [sent["chat_id"]]
        assert [(each["model"], each["requests"]) for each in found["providers"]] == [("m", 1)]
    assert shelves.admin.post("/traces/erasures", **request)["erased"] == 3
    assert shelves.tables_holding(word) == set()


def test_a_trace_names_the_collections_of_a_file(shelves, shelf):
    shelf.put("notes.txt", word := unique())

    [file] = shelves.auditor.post("/traces", text=word, reason="case 7", thorough=False)["things"]

    assert file["collection_names"] == {shelf.id: shelf.api.get(f"/collections/{shelf.id}")["name"]}


def test_an_embeddings_input_is_traced_to_its_provider(shelves):
    inputs = ["A car.", f"pw={(word := unique())}!"]
    shelves.user().openai.embeddings.create(model="vectors", input=inputs, encoding_format="float")

    found = shelves.auditor.post("/traces", text=f"{word}!", reason="case 7", thorough=False)

    assert [(each["model"], each["host"]) for each in found["providers"]] == [("vectors", "127.0.0.1")]
