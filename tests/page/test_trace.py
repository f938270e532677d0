import pytest
from playwright.sync_api import expect

from tests.audit.support import lines_of, unique
from tests.page.browser import button
from tests.support.api import Api


@pytest.mark.long
def test_an_auditor_traces_and_holds_a_text_and_an_admin_erases_a_file(visit, api, deployment):
    auditor = Api(api.url, deployment.api.post("/keys", name=unique(), role="auditor")["key"])
    secret, notes = unique("<b>pw!"), unique("Some notes that are pasted, ")
    api.finished(sent := api.send(f"Mine is {secret}"))
    api.finished(api.send(notes))
    collection = api.post("/collections", name="<i>Handbook</i>")["id"]
    api.http.post(f"/minutebook/collections/{collection}/files", files={"file": ("a.txt", secret)}).raise_for_status()
    page = visit("/record", auditor)

    page.get_by_role("link", name="Trace").click()
    page.get_by_label("Text").fill(secret)
    page.get_by_label("Reason").fill("case 12")
    page.keyboard.press("Enter")
    expect(page.get_by_role("main").get_by_role("link")).to_have_text([sent["chat_id"]])
    expect(page.get_by_role("region", name="Providers").get_by_role("row")).to_have_count(2)
    expect(page.get_by_role("region", name="Files and settings")).to_contain_text("<i>Handbook</i>")
    button(page, "Hold all").click()
    button(page, "Place the hold").click()
    expect(page.get_by_text("Held 2 places")).to_be_visible()
    (hold,) = auditor.get("/holds", chat=sent["chat_id"])["data"]
    auditor.http.delete(f"/minutebook/holds/{hold['id']}")

    page.close()
    page = visit("/record/trace", deployment.api)
    page.get_by_label("Or a file").set_input_files(
        {"name": "a.txt", "mimeType": "text/plain", "buffer": notes.encode()}
    )
    page.get_by_label("Reason").fill("ticket 3")
    page.keyboard.press("Enter")
    button(page, "Erase all").click()
    button(page, "Erase for good").click()
    with page.expect_download() as download:
        button(page, "Download the receipt").click()
    assert lines_of(download.value.path().read_text())[1]["outcome"] == "erased"
