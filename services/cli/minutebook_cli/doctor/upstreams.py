"""Each replica of each upstream model, asked as a worker would ask it."""

import ssl

from minutebook_cli.doctor.finding import CHECK_TIMEOUT, Finding, fault, ok, warning
from minutebook_events.errors import Refusal
from minutebook_formats.upstream.failures import TransientFailure
from minutebook_formats.upstream.model_list import ListedModel, card_named
from minutebook_formats.upstream.providers import provider_at
from minutebook_formats.upstream.target import Target
from minutebook_settings import ConfigError, UpstreamModel
from minutebook_worker.engines.upstream.recognition import TargetFinder
from minutebook_worker.engines.upstream.recognition.server import Server, server_at


async def check_upstream(name: str, model: UpstreamModel, url: str, *, is_served: bool) -> Finding:
    """`is_served` says that a worker is ready, and so has a key, whatever this shell has."""
    check, replica = f"upstream {name}", model.model_copy(update={"upstream": (url,)})
    try:
        async with server_at(name, replica, url, CHECK_TIMEOUT) as server:
            listed = await _listed(server)
            target = await TargetFinder(name, replica).find(server.client, server.credentials)
            return await _judge(check, server, target, listed)
    except ConfigError as error:
        return (warning if is_served else fault)(check, str(error), "Correct that, for the workers too.")
    except Refusal as refusal:
        return _failure(check, url, refusal)


async def _listed(server: Server) -> list[ListedModel] | None:
    try:
        return await server.models()
    except Refusal as refusal:
        is_absent = refusal.problem.upstream_status in (404, 405) or refusal.problem.code == "invalid_request"
        if is_absent or 300 <= (refusal.problem.upstream_status or 0) < 400:
            return None
        raise


async def _judge(check: str, server: Server, target: Target, listed: list[ListedModel] | None) -> Finding:
    url, facts = server.address, _facts(target)
    if listed is None:
        if provider_at(url) or target.provider != server.target.provider or await _takes_completions(server):
            return ok(check, f"{url} answers, and keeps no list of its models. {facts}")
        advice = "Correct the model's upstream. Most such addresses end in /v1."
        return fault(check, f"{url} is not an OpenAI-compatible server: it has no list of models.", advice)
    if not card_named(listed, target.model):
        names = ", ".join(each.id for each in listed[:10])[:300] or "none"
        advice = f"Unless it takes any name, set upstream_model. It lists: {names}."
        return warning(check, f"{url} does not list {target.model!r}. {facts}", advice)
    return ok(check, f"{url} serves {target.model}. {facts}")


def _facts(target: Target) -> str:
    context = f", with a context of {target.context_length:,} tokens" if target.context_length else ""
    return f"The provider is {target.provider}{context}."


async def _takes_completions(server: Server) -> bool:
    """An empty request is refused as malformed, and so costs nothing."""
    try:
        await server.post("/chat/completions", {})
    except TransientFailure:
        raise
    except Refusal as refusal:
        return refusal.problem.upstream_status in (400, 422)
    return False


def _failure(check: str, url: str, refusal: Refusal) -> Finding:
    if status := refusal.problem.upstream_status:
        if isinstance(refusal, TransientFailure):
            return fault(check, f"{url} answered {status}.", "Read that server's log. It may still be loading.")
        return fault(check, f"{url} refused us with {status}.", "Name the variable with a valid key in api_key_env.")
    if isinstance(refusal.__context__, ssl.SSLError):
        advice = "Check whether it is http or https. For a private authority, set SSL_CERT_FILE."
        return fault(check, f"TLS failed with {url}.", advice)
    return fault(check, f"{url}: {refusal}", "Start that server, or correct the model's upstream.")
