import asyncio

import pytest

from minutebook_runtime.concurrency import cancel_tasks, run_unless_interrupted


async def forever():
    await asyncio.Event().wait()


async def at_once():
    pass


async def test_work_that_ends_first_leaves_nothing_behind():
    before = asyncio.all_tasks()

    assert await run_unless_interrupted(forever, asyncio.sleep(0))
    await asyncio.sleep(0)

    assert asyncio.all_tasks() == before


async def test_interrupted_work_cleans_up_and_its_task_goes_on():
    cleaned = []

    async def work():
        try:
            async with asyncio.timeout(600):
                await forever()
        finally:
            await asyncio.sleep(0)
            cleaned.append(True)

    assert not await run_unless_interrupted(at_once, work())
    assert (cleaned, asyncio.current_task().cancelling()) == ([True], 0)


@pytest.mark.parametrize("turns", range(4))
async def test_an_interruption_that_comes_as_the_work_ends_cancels_nothing_after_it(turns):
    async def work():
        for _ in range(turns):
            await asyncio.sleep(0)

    await run_unless_interrupted(at_once, work())
    for _ in range(4):
        await asyncio.sleep(0)

    assert asyncio.current_task().cancelling() == 0


async def test_a_timeout_inside_the_work_is_no_interruption():
    with pytest.raises(TimeoutError):
        await run_unless_interrupted(forever, asyncio.wait_for(forever(), 0))


async def test_work_that_fails_as_it_is_interrupted_still_counts_as_interrupted(caplog):
    async def work():
        try:
            await forever()
        finally:
            raise OSError("a secret")

    assert not await run_unless_interrupted(at_once, work())
    assert "OSError" in caplog.text
    assert "OSError: a secret" not in caplog.text


async def test_a_cancellation_from_outside_wins_over_an_interruption():
    async def work():
        try:
            await forever()
        finally:
            task.cancel()
            await forever()

    task = asyncio.create_task(run_unless_interrupted(at_once, work()))
    await asyncio.wait([task])

    assert task.cancelled()


async def test_stop_waits_for_the_clean_up():
    async def work():
        try:
            await forever()
        finally:
            await asyncio.sleep(0)

    task = asyncio.create_task(work())
    await asyncio.sleep(0)
    await cancel_tasks(task)

    assert task.cancelled()
