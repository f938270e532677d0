"""`minutebook chat`."""

import sys
from contextlib import suppress
from importlib import import_module
from typing import Annotated

from cyclopts import Parameter

from minutebook_cli.client.conversation import Conversation
from minutebook_cli.client.display import show_reply
from minutebook_cli.commands.remote import LOCAL, GatewayFlags
from minutebook_cli.errors import CommandError
from minutebook_cli.terminal import note
from minutebook_events.plain_text import decode_text


def chat(
    *message: str,
    model: str | None = None,
    chat_id: Annotated[str | None, Parameter(name="--chat")] = None,
    remote: GatewayFlags = LOCAL,
) -> None:
    """Talk to a model, with the key in MINUTEBOOK_API_KEY or else the admin's. Ctrl-C cancels a reply.

    Args:
        message: Send this one message and exit. Without it, piped input is the message.
        model: The model to answer; the server's default unless set.
        chat_id: The id of a chat to continue.
    """
    conversation = Conversation(remote.as_user(), model, chat_id)
    if not message and sys.stdin.isatty():
        _converse(conversation)
        return
    text = (" ".join(message) if message else decode_text(sys.stdin.buffer.read())).strip()
    if not text:
        raise CommandError("There is no message to send.")
    _take_turn(conversation, text)
    if sys.stderr.isatty():
        _print_resume_hint(conversation)


def _converse(conversation: Conversation) -> None:
    with suppress(ImportError):
        import_module("readline")  # Gives `input` its line editing and history.
    note("Ctrl-C cancels a reply. Ctrl-D leaves.")
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            if text := input("> ").strip():
                _take_turn_or_report(conversation, text)
    note("")
    _print_resume_hint(conversation)


def _print_resume_hint(conversation: Conversation) -> None:
    if conversation.id:
        note(f"Go on later with: minutebook chat --chat {conversation.id}")


def _take_turn_or_report(conversation: Conversation, text: str) -> None:
    try:
        _take_turn(conversation, text)
    except KeyboardInterrupt:
        note("Cancelled.")
    except CommandError as error:
        note(str(error))


def _take_turn(conversation: Conversation, text: str) -> None:
    reply = conversation.send(text.encode(errors="replace").decode())  # Bytes that are not UTF-8 arrive as surrogates.
    try:
        show_reply(reply)
    except (KeyboardInterrupt, BrokenPipeError):
        reply.cancel()
        raise
