"""The addresses here are on the gateway itself, where the policy would let a picture load if the page asked for it."""

import pytest
from playwright.sync_api import Error, expect

from tests.page.browser import said
from tests.tools.scripts import call, calling

MARKUP = "<img src=/leak onerror=window.ran=1><script>window.ran=1</script>"
SCRIPT = "javascript:window.ran=1"


def test_nobodys_text_becomes_markup_and_no_picture_is_fetched_unasked(context, api, visit):
    leak, fetched = f"{api.url}/leak", []
    context.on("request", lambda sent: "/leak" in sent.url and fetched.append(sent.url))
    nodes = [
        {"type": "Text", "value": MARKUP, "onclick": "window.ran=1"},
        *({"type": "Image", "src": address} for address in (leak, SCRIPT)),
        *({"type": name, "value": MARKUP} for name in ("script", "constructor", "Markdown")),
    ]
    words = f'{MARKUP}\n\n[click]({SCRIPT}) ![chart]({leak})\n\n```"><b>\n{MARKUP}\n```'
    prompt = calling(call("show", tree={"type": "Card", "children": nodes}), call(MARKUP), then=[words])
    chat_id = api.post("/chats", title=MARKUP)["id"]
    api.post("/folders", name=MARKUP)
    parts = [{"type": "text", "text": MARKUP}, {"type": "image", "url": leak, "name": MARKUP}]
    api.send(parts, chat_id, reply=False)
    api.finished(api.send(prompt, chat_id, tool_ids=["show"]))

    for path in (f"/record/{chat_id}", f"/chats/{chat_id}"):
        page = visit(path)
        expect(said(page).locator("p").first).to_have_text(MARKUP)
        expect(page.locator(".widget p")).to_have_text([MARKUP, MARKUP])
        expect(page.get_by_role("navigation", name="Chats")).to_contain_text(MARKUP)
        expect(page.locator("body :is(script, img:not(.logo), b, [onclick], [href^=javascript])")).to_have_count(0)
        assert page.evaluate("window.ran") is None

    assert fetched == []
    with context.expect_page() as opened:
        page.get_by_role("link", name="chart").click()
    opened.value.wait_for_url(leak)


def test_the_policy_refuses_markup_even_from_the_pages_own_code(browser, api):
    page = browser.new_page()
    policy = page.goto(api.url).headers["content-security-policy"]

    with pytest.raises(Error, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>bold</b>'")

    assert policy.startswith("default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self';")
    page.close()
