"""The plug-in that the tests load. Its tools leave traces in files, where a test can see them from outside."""

import asyncio
import os
import sys
import time
from datetime import date
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from minutebook_tools import Action, Context, ToolError, action, guardrail, tool

_SECRET = "hunter2"


def _card(text):
    return {"type": "Card", "children": [{"type": "Text", "id": "body", "value": text}]}


def _count(gate):
    with Path(f"{gate}.calls").open("a") as calls:
        calls.write(f"{os.getppid()}\n")


def _is_open(gate):
    return Path(gate).exists()


def _note_stop(gate):
    Path(f"{gate}.stopped").touch()


def add(a: int, b: Annotated[int, Field(description="The second.")] = 1) -> int:
    """Adds two numbers."""
    return a + b


def weekday(day: date, json: Literal["long", "short"] = "long") -> dict:
    return {"weekday": day.strftime("%A" if json == "long" else "%a")}


async def misbehave(how: str) -> str:
    if how == "refuse":
        raise ToolError("The shop is shut.")
    if how == "crash":
        raise RuntimeError(_SECRET)
    if how == "die":
        os._exit(1)
    if how == "exit":
        sys.exit(3)
    return {"flood": "x" * 5000, "surrogate": "a\ud800\0b"}[how]


@tool(timeout=0.05)
async def dawdle() -> None:
    await asyncio.Event().wait()


def pay(gate: str, context: Context) -> str:
    """Blocks until the file `gate` exists."""
    _count(gate)
    while not _is_open(gate):
        if context.stopped:
            _note_stop(gate)
            break
        time.sleep(0.01)
    return "paid"


@tool(repeatable=True)
async def look(gate: str) -> str:
    _count(gate)
    try:
        while not _is_open(gate):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    except asyncio.CancelledError:
        _note_stop(gate)
        raise
    return "seen"


async def hog(gate: str) -> str:
    """An async function that never lets its loop run."""
    _count(gate)
    while not _is_open(gate):
        time.sleep(0.01)  # noqa: ASYNC251
    return "done"


@tool(needs_approval=True)
def launch(gate: str) -> str:
    _count(gate)
    return "launched"


async def report(question: str, context: Context) -> str:
    context.progress("Reading", icon="book")
    with context.workflow() as flow:
        flow.update(flow.add("Search", done=False), content="3 hits")
        flow.summary = "Searched"
    widget = context.show(_card(""), copy_text="copied", done=False)
    await context.ask(question, into=(widget, "body"))
    context.cite("The Times", url="https://example.org/times")
    context.hide({"order": 7})
    return "reported"


def backwards(text: str) -> str:
    return text[::-1].replace("_", "-")


async def consult(text: str, context: Context) -> str:
    return await context.ask(text[::-1])


def announce(text: str, context: Context) -> None:
    context.say(text)


@action("confirm")
def confirm(action: Action, context: Context) -> None:
    context.sender.update(_card("Confirmed"))
    context.hide(action.payload)
    context.answer()


@guardrail
def moody(text: str) -> str | None:
    if "tantrum" in text:
        raise RuntimeError(text)
    return "It is rude." if "rude" in text else None
