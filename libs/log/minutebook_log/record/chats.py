"""The chats of the record. A request can ask to be told of each that it gets hold of, whichever way it does."""

from collections.abc import Mapping
from contextvars import ContextVar
from datetime import datetime
from typing import Protocol

from minutebook_events.chat.commands import ChatCommand, CreateChat
from minutebook_events.chat.decide import decide
from minutebook_events.chat.evolve import evolve
from minutebook_events.chat.state import Chat
from minutebook_events.envelope import Actor
from minutebook_log.record.repository import LoadedState, Record, Repository


class ChatObserver(Protocol):
    """It is told before its request has the chats, and may refuse."""

    async def opened(self, chat: Chat, *, is_new: bool = False) -> None: ...

    async def listed(self, owner: str, created: Mapping[str, datetime]) -> None: ...


observer: ContextVar[ChatObserver | None] = ContextVar("observer", default=None)


class ChatRepository(Repository[Chat, ChatCommand]):
    def __init__(self, record: Record) -> None:
        super().__init__(record, "chat", decide, evolve)

    async def load(self, id: str) -> LoadedState[Chat]:
        loaded = await super().load(id)
        if loaded.state and (told := observer.get()):
            await told.opened(loaded.state)
        return loaded

    async def execute(self, id: str, actor: Actor, *commands: ChatCommand, size: int = 0) -> LoadedState[Chat]:
        loaded = await super().execute(id, actor, *commands, size=size)
        if loaded.state and (told := observer.get()):
            is_new = loaded.number == 1 and any(isinstance(each, CreateChat) for each in commands)
            await told.opened(loaded.state, is_new=is_new)
        return loaded
