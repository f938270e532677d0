"""A folder's system prompt goes into the request of each reply in its chats, so the record shows what applied."""

from dataclasses import replace

from minutebook_events.chat.metadata import FileChat
from minutebook_events.envelope import Actor
from minutebook_gateway.core.chats.access import ChatAccess
from minutebook_gateway.core.turn_request import TurnRequest
from minutebook_log import Log


async def with_folder_prompt(log: Log, chats: ChatAccess, actor: Actor, turn_request: TurnRequest) -> TurnRequest:
    # A request that carries its whole history is the whole prompt.
    if turn_request.thread or (folder_id := await _folder_id(chats, actor, turn_request)) is None:
        return turn_request
    folders = (await log.folders.load(actor.id)).state
    folder = folders.all.get(folder_id) if folders else None
    if folder is None or not folder.system_prompt:
        return turn_request
    instructions = "\n".join(
        filter(None, (turn_request.expand_variables(folder.system_prompt), turn_request.options.instructions))
    )
    return replace(turn_request, options=turn_request.options.model_copy(update={"instructions": instructions}))


async def _folder_id(chats: ChatAccess, actor: Actor, turn_request: TurnRequest) -> str | None:
    if filings := [command for command in turn_request.leading_commands if isinstance(command, FileChat)]:
        return filings[-1].folder_id
    chat = (await chats.id_status(turn_request.chat, actor)).state if isinstance(turn_request.chat, str) else None
    return chat.folder_id if chat else None
