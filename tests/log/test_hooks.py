import asyncio

import pytest

from minutebook_events.errors import Refusal
from minutebook_events.parts import Mention, Text
from minutebook_log.discovery.tool_catalog import CatalogContents
from minutebook_log.rpc.hooks import LARGEST_HOOK_REQUEST, HookClient, HookResponse, hook_subject

TAG = Mention(id="1", text="Ada")


async def hooks(log, *names, max_wait=0):
    await log.catalog.publish(CatalogContents(hooks=names))
    return HookClient(log, "chat", "owner", None, max_wait)


async def test_a_part_that_no_plug_in_has_a_hook_for_stays_as_it_is(log):
    assert await (await hooks(log, "map_citation")).apply([Text(text="Hi"), TAG]) == [Text(text="Hi"), TAG]


async def test_a_hook_is_not_passed_over_when_its_service_is_away(log):
    with pytest.raises(Refusal, match="No tools service is ready to run the hook resolve_tag"):
        await (await hooks(log, "resolve_tag")).apply([TAG])


async def test_a_hook_is_not_passed_over_when_its_part_is_too_large(log):
    with pytest.raises(Refusal, match="128 KiB at most"):
        await (await hooks(log, "resolve_tag")).apply([Mention(id="1", text="a" * LARGEST_HOOK_REQUEST)])


async def test_a_service_that_comes_back_in_time_is_asked_again(log, rival, monkeypatch):
    resolved, ask, missed = TAG.model_copy(update={"resolved": "An engineer."}), log.bus.request, asyncio.Event()

    async def noting_a_miss(*arguments):
        return await ask(*arguments) or missed.set()

    async def answer(question):
        await question.respond(HookResponse(part=resolved).model_dump_json().encode())

    monkeypatch.setattr(log.bus, "request", noting_a_miss)
    applied = asyncio.create_task((await hooks(log, "resolve_tag", max_wait=60)).apply([TAG, TAG]))
    await missed.wait()
    await rival.bus.client.subscribe(hook_subject("resolve_tag"), cb=answer)

    assert await applied == [resolved, resolved]
