from playwright.sync_api import expect

from tests.page.browser import button, choose
from tests.support.api import Api
from tests.support.upstream import script


def test_an_admin_sees_a_reply_come_and_go_and_then_what_it_cost(visit, api, deployment, upstream):
    page, prompt = visit("/operations", deployment.api), script(words=500, hold=1)
    expect(page.get_by_label("Processes")).to_contain_text("projector")

    sent = api.send(prompt, model="priced")
    row = page.get_by_role("row", name=sent["chat_id"])
    expect(row).to_contain_text(api.get("/me")["name"])
    expect(page.get_by_label("Queues").get_by_role("row", name="priced")).to_contain_text("1 /")
    upstream.release(prompt)
    expect(row).to_have_count(0)

    page.get_by_label("Model").select_option("priced")
    spender = page.get_by_label("Who uses most").get_by_role("row", name=api.get("/me")["name"])
    expect(spender.get_by_role("cell").nth(3)).to_have_text("1.01")
    expect(page.get_by_role("figure")).to_contain_text(["Tokens", "Cost", "to first output", "to the end"])


def test_an_admin_adds_a_person_and_makes_and_revokes_their_key(visit, deployment):
    page = visit("/people", deployment.api)

    button(page, "Add a person").click()
    page.get_by_label("Name").fill("Grace")
    page.get_by_label("Email").fill("grace@example.org")
    page.get_by_label("Role").select_option("auditor")
    button(page, "Add").click()
    choose(page, button(page, "Options for Grace"), "Make a key")
    button(page, "Make").click()
    grace = Api(deployment.api.url, page.locator(".secret").inner_text())
    assert grace.get("/me")["role"] == "auditor"

    page.keyboard.press("Escape")
    button(page.get_by_role("row", name="Grace"), "Revoke").click()
    button(page.get_by_role("dialog"), "Revoke").click()
    expect(button(page.get_by_role("row", name="Grace"), "Revoke")).to_have_count(0)
    assert grace.http.get("/minutebook/me").status_code == 401
