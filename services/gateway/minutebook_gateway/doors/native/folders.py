"""The caller's folders."""

from collections.abc import Iterator

from litestar import Router, delete, get, patch, post
from litestar.params import FromPath, FromQuery
from pydantic import BaseModel

from minutebook_events.folders import CreateFolder, Folder, FolderCommand, MoveFolder, RenameFolder, SetFolderPrompt
from minutebook_gateway.web.request import GatewayRequest


class NewFolder(BaseModel):
    name: str
    parent_id: str | None = None
    system_prompt: str | None = None


class FolderChange(BaseModel):
    """What is left out stays as it is. A null `parent_id` moves the folder to the root."""

    name: str | None = None
    parent_id: str | None = None
    system_prompt: str | None = None

    def commands(self, folder_id: str) -> Iterator[FolderCommand]:
        if "parent_id" in self.model_fields_set:
            yield MoveFolder(folder_id, self.parent_id, self.name)
        elif self.name is not None:
            yield RenameFolder(folder_id, self.name)
        if "system_prompt" in self.model_fields_set:
            yield SetFolderPrompt(folder_id, self.system_prompt)


class FolderList(BaseModel):
    data: list[Folder]


@post()
async def create_folder(request: GatewayRequest, data: NewFolder) -> Folder:
    """Makes a folder. Its name differs from its siblings' in more than case."""
    command = CreateFolder((await request.ids()).make("folder"), **dict(data))
    return (await request.gateway.library.change_folders(request.actor, command)).folder(command.folder_id)


@get()
async def list_folders(request: GatewayRequest) -> FolderList:
    """All of them, oldest first."""
    return FolderList(data=list((await request.gateway.library.folders(request.actor)).all.values()))


@get("/{folder_id:str}")
async def read_folder(request: GatewayRequest, folder_id: FromPath[str]) -> Folder:
    """One folder. Its chats are at `/chats?folder_id=`."""
    return (await request.gateway.library.folders(request.actor)).folder(folder_id)


@patch("/{folder_id:str}")
async def change_folder(request: GatewayRequest, folder_id: FromPath[str], data: FolderChange) -> Folder:
    """Renames or moves a folder, or sets its system prompt."""
    return (await request.gateway.library.change_folders(request.actor, *data.commands(folder_id))).folder(folder_id)


@delete("/{folder_id:str}")
async def delete_folder(
    request: GatewayRequest, folder_id: FromPath[str], with_contents: FromQuery[bool] = False
) -> None:
    """Deletes it and the folders below it. Their chats move to the root or, `with_contents`, are deleted."""
    await request.gateway.library.delete_folder(request.actor, folder_id, with_contents=with_contents)


router = Router(
    "/folders",
    route_handlers=[create_folder, list_folders, read_folder, change_folder, delete_folder],
    tags=["Folders"],
)
