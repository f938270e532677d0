"""A folder's system prompt goes into the request of each reply in its chats, so the record shows what applied."""

from dataclasses import replace

from minutebook_events.chat.filing import FileChat
from minutebook_events.envelope import Actor
from minutebook_gateway.core.ask import Ask
from minutebook_log import Log


async def with_folder_prompt(log: Log, actor: Actor, ask: Ask) -> Ask:
    # A request that carries its whole history is the whole prompt.
    if ask.thread or (folder_id := await _folder_id(log, ask)) is None:
        return ask
    folders = (await log.folders.load(actor.id)).state
    folder = folders.all.get(folder_id) if folders else None
    if folder is None or not folder.system_prompt:
        return ask
    instructions = "\n".join(filter(None, (ask.fill_in(folder.system_prompt), ask.options.instructions)))
    return replace(ask, options=ask.options.model_copy(update={"instructions": instructions}))


async def _folder_id(log: Log, ask: Ask) -> str | None:
    if filings := [command for command in ask.first if isinstance(command, FileChat)]:
        return filings[-1].folder_id
    chat = (await log.chats.load(ask.chat)).state if isinstance(ask.chat, str) else None
    return chat.folder_id if chat else None
