"""A model that no table knows teaches the worker what it refuses."""

import pytest

from minutebook_events.chat.guardrail_question import YES_OR_NO
from minutebook_events.completion_run import CompletionRun
from minutebook_events.errors import Refusal
from minutebook_events.options import Options
from minutebook_settings import UpstreamModel
from minutebook_worker.engines.base import CompletionTask
from minutebook_worker.engines.upstream import UpstreamEngine
from tests.providers import chat_vendors
from tests.providers.stand_in import KEY
from tests.providers.test_chat_requests import said


@pytest.fixture
async def unknown(monkeypatch):
    """An OpenAI reasoning model, under a name and at an address that say nothing."""
    monkeypatch.setenv("VENDOR_KEY", KEY)
    with chat_vendors.OpenAI("generic", "production") as vendor:
        await (engine := UpstreamEngine("m", UpstreamModel(**vendor.settings))).start()

        async def ask(options):
            vendor.complaints.clear()
            task = CompletionTask("c", "o", [said("user", "Hello.")], options, 1, CompletionRun())
            return [event async for batch in engine.generate(task) for event in batch][-1].reason

        vendor.ask = ask
        yield vendor
        await engine.stop()


async def test_a_guardrails_question_gets_through_and_is_refused_only_the_first_time(unknown):
    assert (await unknown.ask(YES_OR_NO), len(unknown.complaints)) == ("stop", 2)
    assert (await unknown.ask(YES_OR_NO), unknown.complaints) == ("stop", [])


async def test_a_clients_own_temperature_is_never_dropped_though_a_guardrails_was(unknown):
    await unknown.ask(YES_OR_NO)

    with pytest.raises(Refusal, match="temperature"):
        await unknown.ask(Options(temperature=0))


async def test_an_effort_that_the_model_lacks_becomes_the_nearest_for_that_request_alone(unknown):
    for _ in range(2):
        assert (await unknown.ask(Options(reasoning_effort="xhigh")), len(unknown.complaints)) == ("stop", 1)
        assert unknown.requests[-1]["reasoning_effort"] == "high"


async def test_a_limit_above_the_models_own_is_left_to_the_server(unknown):
    assert await unknown.ask(Options(max_tokens=200_000)) == "stop"
    assert not {"max_tokens", "max_completion_tokens"} & set(unknown.requests[-1])

    await unknown.ask(Options(max_tokens=100))
    assert unknown.requests[-1]["max_completion_tokens"] == 100
