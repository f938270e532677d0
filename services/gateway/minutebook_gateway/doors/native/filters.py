"""Which of the caller's chats a list, or a change to many, is about."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from minutebook_gateway.web.request import GatewayRequest
from minutebook_views.chat_query import ChatQuery


class ChatFilter(BaseModel):
    # A misspelt filter must not widen a deletion to every chat.
    model_config = ConfigDict(extra="forbid")

    search: str | None = Field(None, description="Words, and filters such as `tag:work`.")
    door: list[str] | None = Field(None, description="Any of these.")
    folder_id: str | None = None
    subfolders: bool = False
    tag: list[str] | None = Field(None, description="All of these.")
    filed: bool | None = None
    pinned: bool | None = None
    archived: bool | None = None
    shared: bool | None = None
    active: bool | None = None

    async def query(self, request: GatewayRequest, **paging: Any) -> ChatQuery:
        switches = self.model_dump(include={"filed", "pinned", "archived", "shared", "active"})
        query = ChatQuery(
            doors=tuple(self.door or ()),
            folder_ids=await self._folder_ids(request),
            tags=tuple(self.tag or ()),
            **switches,
            **paging,
        )
        return (
            query if self.search is None else await request.gateway.library.searched(request.actor, self.search, query)
        )

    async def _folder_ids(self, request: GatewayRequest) -> tuple[str, ...] | None:
        if self.folder_id is None:
            return None
        below = (await request.gateway.library.folders(request.actor)).with_descendants(self.folder_id)
        return tuple(below) if self.subfolders else (self.folder_id,)
