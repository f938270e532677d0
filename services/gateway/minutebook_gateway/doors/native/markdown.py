"""Renders Markdown for the page, or for any client that has no renderer."""

import asyncio

from litestar import post
from pydantic import BaseModel, Field

from minutebook_gateway.page.markdown import Rendering, render_texts


class MarkdownRequest(BaseModel, extra="forbid"):
    texts: list[str] = Field(max_length=200)
    growing: bool = Field(False, description="More is to come, so keep each text's last block apart.")


class Renderings(BaseModel):
    data: list[Rendering]


@post("/markdown", status_code=200, request_max_body_size=2**20, tags=["Chats"])
async def render_markdown(data: MarkdownRequest) -> Renderings:
    """Sanitised HTML for each text. Raw HTML stays text, and a picture becomes a link. Nothing is stored."""
    return Renderings(data=await asyncio.to_thread(render_texts, data.texts, growing=data.growing))
