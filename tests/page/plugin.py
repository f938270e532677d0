"""Tools that show one of everything."""

from base64 import b64decode

from minutebook_tools import Action, Context, action, tool

PIXEL = b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==")


@tool(needs_approval=True)
def book_room(room: str) -> str:
    """Books a room."""
    return f"{room} is booked."


async def showcase(context: Context) -> str:
    """Shows a workflow, a picture and a source."""
    with context.workflow("Looked through the shelves") as flow:
        flow.add("Opened the index")
    await context.image(PIXEL, "image/png")
    context.cite("The handbook", url="https://example.org/handbook")
    context.hide("For the model alone.")
    return "Shown."


def show(tree: dict, context: Context) -> str:
    """Shows a widget."""
    context.show(tree)
    return "Shown."


@action("order.confirm")
def confirm(action: Action, context: Context) -> None:
    done = {"type": "Text", "value": f"Order {action.payload['id']} is confirmed"}
    context.sender.update({"type": "Card", "children": [done]})
