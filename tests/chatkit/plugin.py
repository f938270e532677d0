"""Tools, actions and hooks for the tests of ChatKit."""

import asyncio
from base64 import b64decode
from pathlib import Path

from minutebook_tools import Context, action, hook


def _card(value, **node):
    return {"type": "Card", "children": [{"type": "Markdown", "id": "text", "value": value, **node}]}


async def slow(gate: str, context: Context) -> str:
    context.progress("Waiting", icon="clock")
    context.show(_card("Early"))
    while not Path(gate).exists():  # noqa: ASYNC110, ASYNC240
        await asyncio.sleep(0.02)
    return "Done."


async def pipe(question: str, context: Context) -> str:
    return await context.ask(question, into=(context.show(_card("", streaming=True), done=False), "text"))


def report(context: Context) -> str:
    with context.workflow("Checked") as flow:
        flow.add("Read the ledger")
    context.hide("plain note")
    context.hide({"cart": 2})
    context.hide({"secret": 7})
    context.cite("Ledger", url="https://inside.test/ledger")
    context.notice("Mind the gap", level="warning")
    context.effect("confetti", {"count": 3})
    return "Done."


def delete_all() -> str:
    return "Deleted."


def unlisted() -> str:
    return "Done."


@action("note")
def note(action, context):
    context.hide(action.payload)


@action("explain")
def explain(action, context):
    context.hide(action.payload)
    context.answer()


@hook
def resolve_tag(tag, person):
    if tag.id == "broken":
        raise ValueError(tag.text)
    return f"The file of {tag.text}, as {person} may see it." if tag.group == "people" else None


@hook
def convert_hidden_context(content):
    return "The secret is seven." if content == {"secret": 7} else None


@hook
async def map_citation(citation, person):
    if citation.url == "https://own.test/":
        return {"url": f"https://own.test/{person}"}
    if "spam" in (citation.url or ""):
        return None
    return {"entity_id": citation.url.rpartition("/")[2]} if "inside.test" in (citation.url or "") else citation


@hook
def choose_image_url(image_id, base64_data, partial_index):
    is_hosted = b64decode(base64_data).endswith(b"hosted")
    return f"https://cdn.test/{image_id}/{partial_index}" if is_hosted else None
