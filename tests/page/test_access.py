"""benchmarks/page/screens.py makes these checks on every screen and dialog."""

import pytest
from playwright.sync_api import expect

from tests.page.barriers import axe_findings, faults_on_a_phone
from tests.page.browser import PHONE
from tests.page.tour import GO, settled


@pytest.mark.long
def test_a_phone_shows_peoples_roles_has_large_targets_and_starts_a_line_at_enter(browser, deployment):
    with browser.new_context(reduced_motion="reduce", **PHONE) as context:
        (page := context.new_page()).goto(f"{deployment.api.url}/people#key={deployment.api.key}")
        page.get_by_label("Show", exact=True).select_option("admin")

        expect(settled(page).locator("td .badge").first).to_be_in_viewport(ratio=1)
        assert axe_findings(page) + faults_on_a_phone(page) == []

        page.evaluate(GO, "/")
        page.get_by_label("Message", exact=True).press_sequentially("One\nTwo")
        expect(page.get_by_label("Message", exact=True)).to_have_value("One\nTwo")
        assert axe_findings(page) + faults_on_a_phone(page) == []


@pytest.mark.long
def test_the_sources_of_an_answer_are_large_targets_on_a_phone(browser, api, upstream):
    collection = api.post("/collections", name="Handbook")["id"]
    file = ("leave.txt", "Staff get 27 days of holiday.")
    api.http.post(f"/minutebook/collections/{collection}/files", files={"file": file}).raise_for_status()
    with upstream.answering("A search of", "It is 27 days [1]."):
        api.finished(sent := api.send("How many days of holiday?", collection_ids=[collection]))
    with browser.new_context(reduced_motion="reduce", **PHONE) as context:
        (page := context.new_page()).goto(f"{api.url}/chats/{sent['chat_id']}#key={api.key}")

        expect(page.get_by_role("list", name="Sources").get_by_role("button")).to_be_visible()
        assert faults_on_a_phone(page) == []
