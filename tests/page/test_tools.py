from playwright.sync_api import expect

from tests.page.browser import button, chat_id_of, choose, last_reply, said, send
from tests.support.upstream import script
from tests.tools.scripts import ANSWER, call, calling, results_of, send_calls


def test_chosen_tools_wait_for_an_approval_an_answer_and_the_clients_result(visit, api):
    question = {"question": "Which day?", "options": ["Monday", "Friday"]}
    page = visit()
    choose(page, button(page, "Tools"), "book_room")
    page.get_by_role("menuitemcheckbox", name="Ask the user").click()
    page.get_by_role("menuitemcheckbox", name="get_selection").click()
    page.keyboard.press("Escape")
    send(page, calling(call("book_room", room="Kiln"), call("ask_user", questions=[question]), call("get_selection")))

    page.get_by_label("Friday").check()
    button(page, "Approve").click()
    expect(button(page, "Approve")).to_have_count(0)
    expect(page.get_by_label("Message")).to_be_focused()
    button(page, "Answer").click()
    expect(button(page, "Answer")).to_have_count(0)
    page.get_by_label("Result").fill("The third line")
    button(page, "Give the result").click()

    expect(said(page)).to_have_text(ANSWER)
    booked, answered, selected = results_of(api.get(f"/chats/{chat_id_of(page)}")["messages"][-1])
    assert booked == ("Kiln is booked.", False)
    assert selected == ("The third line", False)
    assert "Which day? Friday" in answered[0]
    last_reply(page).locator("summary", has_text="book_room").click()
    expect(page.get_by_text("Kiln is booked.")).to_be_visible()


def test_what_a_tool_shows_is_drawn_and_a_widgets_button_reaches_its_handler(visit, api):
    confirm = {"type": "Button", "label": "Confirm", "onClickAction": {"type": "order.confirm", "payload": {"id": 7}}}
    card = {"type": "Card", "children": [{"type": "Markdown", "value": "One **box**"}, confirm]}
    page = visit(f"/chats/{send_calls(api, call('showcase'), call('show', tree=card))['chat_id']}")

    expect(said(page)).to_have_text(ANSWER)
    expect(page.get_by_role("img", name="Picture")).to_have_js_property("naturalWidth", 1)
    expect(page.get_by_role("link", name="The handbook")).to_have_attribute("href", "https://example.org/handbook")
    expect(page.get_by_text("Looked through the shelves")).to_be_visible()
    expect(page.locator(".widget strong")).to_have_text("box")
    expect(page.get_by_text("For the model alone.")).to_have_count(0)

    button(page, "Confirm").click()
    expect(page.locator(".widget")).to_have_text(["Order 7 is confirmed"])


def test_a_retracted_reply_leaves_nothing_in_the_page(visit, upstream):
    prompt, page = script(deltas=["Well, the pass", "word is ", "swordfish", "."], hold=3), visit()
    send(page, prompt)
    expect(said(page)).to_have_text("Well, the password is swordfish")

    upstream.release(prompt)

    expect(last_reply(page)).to_contain_text("The guardrail “secrets” withdrew this reply.")
    assert "password is swordfish" not in page.content()
