"""Tries an embedding model or a reranker on two short texts."""

from minutebook_cli.admin_key import find_admin_key
from minutebook_cli.client.api import gateway_url
from minutebook_cli.doctor.finding import Finding, fault, ok
from minutebook_cli.doctor.trial.routes import message
from minutebook_events.chat.encoding_inputs import EncodingInputs
from minutebook_events.completion_run import CompletionRun
from minutebook_events.embed_and_rerank import ENCODING_DOORS, Encoding, EncodingTask
from minutebook_events.errors import Refusal
from minutebook_events.json_text import json_object_in
from minutebook_events.options import Options
from minutebook_runtime.http_client import HTTP_ERRORS, async_client
from minutebook_settings import ConfigError, Settings, UpstreamModel
from minutebook_worker.embed_and_rerank import encode_all
from minutebook_worker.engines.base import CompletionTask
from minutebook_worker.engines.upstream import UpstreamEngine

_QUERY, _TEXTS = "Who barked?", ["The cat sat.", "A dog barked."]


async def try_encoding(name: str, settings: Settings, *, is_running: bool) -> Finding:
    check, model = f"try {name}", settings.models[name]
    assert model.task != "chat"
    try:
        if isinstance(model, UpstreamModel) and not is_running:
            await _straight_to(name, model, model.task)
        else:
            await _through_stack(name, settings, model.task)
    except (Refusal, ConfigError) as error:
        return fault(check, str(error), "Check the model's task, and read its server's log.")
    return ok(check, "It gives a vector for each input." if model.task == "embed" else "It scores each document.")


async def _straight_to(name: str, model: UpstreamModel, task: EncodingTask) -> None:
    engine = UpstreamEngine(name, model.model_copy(update={"retries": min(model.retries, 1)}))
    drafts = EncodingInputs(_TEXTS, _QUERY if task == "rerank" else None).drafts()
    messages, options = [message("user", *each.parts) for each in drafts], Options(encoding=Encoding(task=task))
    try:
        await engine.start()
        async for _ in encode_all(engine, CompletionTask("trial", "doctor", messages, options, 0, CompletionRun())):
            pass
    finally:
        await engine.stop()


async def _through_stack(name: str, settings: Settings, task: EncodingTask) -> None:
    if not (key := find_admin_key(settings)):
        raise ConfigError(f"There is no admin key in {settings.data}. Set MINUTEBOOK_ADMIN_KEY.")
    url, headers = f"{gateway_url(settings)}/v1/{ENCODING_DOORS[task]}", {b"Authorization": f"Bearer {key}".encode()}
    body = {"input": _TEXTS} if task == "embed" else {"query": _QUERY, "documents": _TEXTS}
    try:
        async with async_client() as http:
            response = await http.post(url, headers=headers, json={"model": name, **body})
    except HTTP_ERRORS as error:
        raise Refusal("upstream_error", f"The gateway at {url} cannot be reached: {error}.") from None
    if response.status_code != 200:
        error_fields = (json_object_in(response.text) or {}).get("error", {})
        raise Refusal("upstream_error", error_fields.get("message", f"The gateway answered {response.status_code}."))
