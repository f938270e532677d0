from playwright.sync_api import expect

from tests.page.browser import button, chat_id_of, choose, last_reply, said, send
from tests.tools.scripts import ANSWER, call, calling, results_of, send_calls


def test_a_chosen_tool_waits_for_approval_and_a_question_for_its_answer(visit, api):
    question = {"question": "Which day?", "options": ["Monday", "Friday"]}
    page = visit()
    choose(page, button(page, "Tools"), "book_room")
    page.get_by_role("menuitemcheckbox", name="Ask the user").click()
    page.keyboard.press("Escape")
    send(page, calling(call("book_room", room="Kiln"), call("ask_user", questions=[question])))

    page.get_by_label("Friday").check()
    button(page, "Approve").click()
    expect(button(page, "Approve")).to_have_count(0)
    button(page, "Answer").click()

    expect(said(page)).to_have_text(ANSWER)
    booked, answered = results_of(api.get(f"/chats/{chat_id_of(page)}")["messages"][-1])
    assert booked == ("Kiln is booked.", False)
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
