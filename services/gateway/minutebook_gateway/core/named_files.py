"""Puts the stored files that a request names by `file_id` into its messages, as if it had sent their bytes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from minutebook_events.chat.commands import MessageDraft
from minutebook_events.envelope import Actor
from minutebook_events.errors import Refusal
from minutebook_events.file_search import files_shown_in
from minutebook_events.parts import File, FileVersion, Image, Part, ToolResult
from minutebook_gateway.core.attachments import PICTURES
from minutebook_gateway.core.gateway import Gateway
from minutebook_runtime.concurrency import in_thread_if_large


async def with_named_files(gateway: Gateway, actor: Actor, drafts: Sequence[MessageDraft]) -> list[MessageDraft]:
    """A part names a file by having `copy_of`, and no `url`."""
    fetcher = _Fetcher(gateway, actor)
    return [
        replace(draft, parts=await fetcher.filled(draft.parts))
        if draft.has_attachments and any(files_shown_in(draft.parts))
        else draft
        for draft in drafts
    ]


@dataclass
class _Fetcher:
    gateway: Gateway
    actor: Actor
    size: int = 0

    async def filled(self, parts: Sequence[Part]) -> tuple[Part, ...]:
        return tuple([await self._filled(part) for part in parts])

    async def _filled(self, part: Part) -> Part:
        if isinstance(part, ToolResult):
            return part.model_copy(update={"content": await self.filled(part.content)})
        if not isinstance(part, Image | File) or part.url or part.copy_of is None:
            return part
        kept = await self.gateway.files.get(self.actor, part.copy_of.file_id)
        self._count(kept.latest.size)
        file = (await self.gateway.files.content(self.actor, kept.id, kept.latest.number)).file
        is_picture = file.media_type.partition(";")[0] in PICTURES
        if isinstance(part, Image) and not is_picture:
            raise Refusal("invalid_request", f"The file {kept.id} is not a PNG, JPEG, GIF or WebP.", param="file_id")
        fields = {
            "url": await in_thread_if_large(len(file.data), lambda: file.data_url),
            "name": part.name or kept.name,
            "media_type": file.media_type,
            "copy_of": FileVersion(file_id=kept.id, version=kept.latest.number),
        }
        return (Image if is_picture else File)(**dict(part) | fields | {"type": "image" if is_picture else "file"})

    def _count(self, size: int) -> None:
        self.size += size
        if self.size > (most := self.gateway.settings.gateway.max_body_mb) * 2**20:
            message = f"The files that one request names can be {most} MiB in all. Search them with file_search."
            raise Refusal("request_too_large", message, param="file_id")
