"""A plug-in with a tool that shows a widget, and a handler for the widget's buttons."""

from minutebook_tools import Action, Context, ToolError, action

DISHES = ("Soup", "Salad", "Noodles")


def show_menu(context: Context) -> str:
    """Shows today's lunch menu, from which the user can order."""
    buttons = [
        {"type": "Button", "label": dish, "onClickAction": {"type": "lunch.order", "payload": {"dish": dish}}}
        for dish in DISHES
    ]
    context.show(_card("Today's lunch", {"type": "Row", "children": buttons}))
    return "The user can now see the menu, and order with its buttons."


@action("lunch.order")
def order(action: Action, context: Context) -> None:
    # The payload comes from the browser, so it may be anything.
    dish = action.payload.get("dish") if isinstance(action.payload, dict) else None
    if dish not in DISHES or context.sender is None:
        raise ToolError("That is not on the menu.")
    context.sender.update(_card("Ordered", {"type": "Text", "value": f"{dish} is on its way."}))
    context.hide(f"The user has ordered: {dish}.")


def _card(title: str, body: dict) -> dict:
    return {"type": "Card", "children": [{"type": "Title", "value": title}, body]}
