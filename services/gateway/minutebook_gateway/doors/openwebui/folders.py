"""Folders."""

from collections.abc import Iterator

from litestar import Router, delete, get, post
from litestar.params import FromPath, FromQuery
from pydantic import Field, field_validator

from minutebook_events.base import JsonObject
from minutebook_events.folders import (
    AnnotateFolder,
    CreateFolder,
    Folder,
    FolderCommand,
    MoveFolder,
    RenameFolder,
    SetFolderPrompt,
)
from minutebook_gateway.core.ids import RequestIds
from minutebook_gateway.doors.openwebui.errors import parse_form
from minutebook_gateway.protocols.openwebui.extras_keys import fields_in, prefixed, without
from minutebook_gateway.protocols.openwebui.values import seconds
from minutebook_gateway.web.fields import LenientModel
from minutebook_gateway.web.request import GatewayRequest

_DATA, _META, _EXPANDED = "openwebui_data:", "openwebui_meta:", "openwebui_expanded"


class FolderChange(LenientModel):
    name: str | None = None
    data: JsonObject = Field(default_factory=dict)
    meta: JsonObject = Field(default_factory=dict)

    @field_validator("data")
    @classmethod
    def _has_a_prompt_of_text(cls, data: JsonObject) -> JsonObject:
        if not isinstance(data.get("system_prompt"), str | None):
            raise ValueError("system_prompt must be a string")
        return data

    @property
    def folder_extras(self) -> JsonObject:
        return prefixed(without(self.data, "system_prompt"), _DATA) | prefixed(self.meta, _META)

    def commands(self, folder_id: str) -> Iterator[FolderCommand]:
        yield AnnotateFolder(folder_id, self.folder_extras)
        if self.name is not None:
            yield RenameFolder(folder_id, self.name)
        if "system_prompt" in self.data:
            yield SetFolderPrompt(folder_id, self.data["system_prompt"])


class ParentChoice(LenientModel):
    parent_id: str | None = None


class NewFolder(FolderChange, ParentChoice):
    name: str


class Expansion(LenientModel):
    is_expanded: bool


@get()
async def list_folders(request: GatewayRequest) -> list[JsonObject]:
    return [_listed(folder) for folder in (await request.gateway.library.folders(request.actor)).all.values()]


@post(status_code=200)
async def create_folder(request: GatewayRequest) -> JsonObject:
    body, id = await parse_form(request, NewFolder), RequestIds().make("folder")
    command = CreateFolder(id, body.name, body.parent_id or None, body.data.get("system_prompt"), body.folder_extras)
    return await _changed(request, id, command)


@get("/{folder_id:str}")
async def read_folder(request: GatewayRequest, folder_id: FromPath[str]) -> JsonObject:
    return _whole((await request.gateway.library.folders(request.actor)).folder(folder_id), request.actor.id)


@post("/{folder_id:str}/update", status_code=200)
async def update_folder(request: GatewayRequest, folder_id: FromPath[str]) -> JsonObject:
    return await _changed(request, folder_id, *(await parse_form(request, FolderChange)).commands(folder_id))


@post("/{folder_id:str}/update/parent", status_code=200)
async def move_folder(request: GatewayRequest, folder_id: FromPath[str]) -> JsonObject:
    body = await parse_form(request, ParentChoice)
    return await _changed(request, folder_id, MoveFolder(folder_id, body.parent_id or None))


@post("/{folder_id:str}/update/expanded", status_code=200)
async def expand_folder(request: GatewayRequest, folder_id: FromPath[str]) -> JsonObject:
    body = await parse_form(request, Expansion)
    return await _changed(request, folder_id, AnnotateFolder(folder_id, {_EXPANDED: body.is_expanded}))


@delete("/{folder_id:str}", status_code=200)
async def delete_folder(
    request: GatewayRequest, folder_id: FromPath[str], delete_contents: FromQuery[bool] = True
) -> bool:
    await request.gateway.library.delete_folder(request.actor, folder_id, with_contents=delete_contents)
    return True


async def _changed(request: GatewayRequest, folder_id: str, *commands: FolderCommand) -> JsonObject:
    folders = await request.gateway.library.change_folders(request.actor, *commands)
    return _whole(folders.folder(folder_id), request.actor.id)


def _listed(folder: Folder) -> JsonObject:
    return {
        "id": folder.id,
        "name": folder.name,
        "parent_id": folder.parent_id,
        "is_expanded": folder.extras.get(_EXPANDED, False),
        "meta": fields_in(folder.extras, _META) or None,
        "created_at": seconds(folder.created_at),
        "updated_at": seconds(folder.updated_at),
    }


def _whole(folder: Folder, owner: str) -> JsonObject:
    prompt = {} if folder.system_prompt is None else {"system_prompt": folder.system_prompt}
    return _listed(folder) | {"user_id": owner, "items": None, "data": fields_in(folder.extras, _DATA) | prompt or None}


router = Router(
    "/v1/folders",
    route_handlers=[list_folders, create_folder, read_folder, update_folder, move_folder, expand_folder, delete_folder],
)
