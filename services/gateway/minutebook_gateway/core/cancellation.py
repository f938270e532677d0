"""An admin may see which replies are running in anyone's chat, and stop them. That shows nothing of what they say."""

from collections.abc import Iterable

from minutebook_events.chat.state import Chat
from minutebook_events.envelope import Actor
from minutebook_gateway.core.accounts.caller import Caller
from minutebook_log import Log
from minutebook_log.nats.layout import is_id


async def stoppable_chat(log: Log, caller: Caller, chat_id: str) -> Chat | None:
    chat = (await log.chats.load(chat_id)).state if is_id(chat_id) else None
    return chat if chat and (chat.owner == caller.actor.id or caller.is_admin) else None


async def stop_replies(log: Log, actor: Actor, chat: Chat, reply_ids: Iterable[str]) -> None:
    """The rules show a chat to no account but its owner, so the gateway acts for an admin, under the admin's id."""
    by = actor if actor.id == chat.owner else Actor(kind="service", id=actor.id, key_id=actor.key_id)
    for reply_id in reply_ids:
        await log.step_ender.cancel(chat.id, reply_id, by)
