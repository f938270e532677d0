"""`minutebook chat`."""

import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import Annotated

from cyclopts import Parameter

from minutebook_cli.client.api import Api
from minutebook_cli.client.conversation import Conversation
from minutebook_cli.client.display import show
from minutebook_cli.commands.flags import Config, Data, Port, Url
from minutebook_cli.errors import CommandError
from minutebook_cli.terminal import note
from minutebook_settings import load


def chat(
    *message: str,
    model: str | None = None,
    chat_id: Annotated[str | None, Parameter(name="--chat")] = None,
    config: Config = None,
    data: Data = None,
    port: Port = None,
    url: Url = None,
) -> None:
    """Talk to a model, with the key in MINUTEBOOK_API_KEY or else the admin's. Ctrl-C cancels a reply.

    Args:
        message: Send this one message and exit. Without it, piped input is the message.
        model: The model to answer; the server's default unless set.
        chat_id: Go on with this chat.
    """
    api = Api(load(config=config, data=data, port=port), url, os.environ.get("MINUTEBOOK_API_KEY"))
    conversation = Conversation(api, model, chat_id)
    if not message and sys.stdin.isatty():
        return _converse(conversation)
    text = (" ".join(message) if message else sys.stdin.buffer.read().decode(errors="replace")).strip()
    if not text:
        raise CommandError("There is no message to send.")
    return _take_turn(conversation, text)


def _converse(conversation: Conversation) -> None:
    with suppress(ImportError):
        import_module("readline")  # Gives `input` its line editing and history.
    note("Ctrl-C cancels a reply. Ctrl-D leaves.")
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            if text := input("> ").strip():
                _take_turn_and_stay(conversation, text)
    note(f"\nGo on later with: minutebook chat --chat {conversation.id}" if conversation.id else "")


def _take_turn_and_stay(conversation: Conversation, text: str) -> None:
    try:
        _take_turn(conversation, text)
    except KeyboardInterrupt:
        note("Cancelled.")
    except CommandError as error:
        note(str(error))


def _take_turn(conversation: Conversation, text: str) -> None:
    reply = conversation.send(text.encode(errors="replace").decode())  # Bytes that are not UTF-8 arrive as surrogates.
    try:
        show(reply)
    except (KeyboardInterrupt, BrokenPipeError):
        reply.cancel()
        raise
