from playwright.sync_api import expect

from tests.library.exports import TIDES, TIDES_FILES, chatgpt, zipped
from tests.page.browser import button, said, send
from tests.support.upstream import GREETING


def test_a_chat_from_chatgpt_shows_its_steps_files_and_branches_and_is_carried_on(visit, api):
    export = zipped({"conversations.json": [chatgpt(*TIDES, current="a")], **TIDES_FILES})
    api.http.post("/minutebook/chats/import", content=export).raise_for_status()

    page = visit(f"/chats/{api.get('/chats')['data'][0]['id']}")

    for words in ("When is high tide?", "tides.csv", "Reasoning", "python", "At six."):
        expect(page.locator("main").get_by_text(words).first).to_be_visible()
    button(page, "Next branch").click()
    expect(said(page)).to_have_text("At noon.")
    send(page, "Thanks")
    expect(page.get_by_text(GREETING)).to_be_visible()
