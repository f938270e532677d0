"""Every kit of one tools service."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from minutebook_log import Log
from minutebook_log.service import in_background
from minutebook_settings import Settings
from minutebook_tools.base import Kit
from minutebook_tools.kits.calculator import CALCULATOR
from minutebook_tools.kits.common import built_in
from minutebook_tools.kits.images import open_images
from minutebook_tools.kits.search import open_search
from minutebook_tools.kits.servers.links import Links
from minutebook_tools.kits.shell.scratch import Scratch
from minutebook_tools.kits.shell.tool import shell_kit


@asynccontextmanager
async def open_kits(settings: Settings, log: Log) -> AsyncIterator[Callable[[], Awaitable[Sequence[Kit]]]]:
    """Gives a function for the kits as they are now, since servers come and go."""
    async with AsyncExitStack() as stack:
        own = [built_in(CALCULATOR, "Calculator")]
        if settings.web_search.provider:
            own.append(await stack.enter_async_context(open_search(settings.web_search)))
        if settings.image_generation.url:
            own.append(await stack.enter_async_context(open_images(settings.image_generation)))
        if settings.shell.enabled:
            own.append(await shell_kit(settings))
        # Folders from when the shell was on must still go with their chats.
        await stack.enter_async_context(in_background(Scratch(settings.data).keep_swept(log)))
        links = await stack.enter_async_context(Links.open(settings, log))

        async def current() -> Sequence[Kit]:
            return [*own, *await links.kits()]

        yield current
