"""Each replica of each upstream model, asked as a worker would ask it."""

import asyncio
import os
import ssl
from contextlib import suppress

import httpx2

from minutebook_cli.doctor.finding import PATIENCE, Finding, fault, ok, warning
from minutebook_events.json_text import json_object_in
from minutebook_runtime.http_client import HTTP_ERRORS, async_client
from minutebook_settings import UpstreamModel

_LONGEST_LISTING = 2**24


async def check_upstream(name: str, model: UpstreamModel, url: str, *, is_served: bool) -> Finding:
    """Checks one replica. `is_served` means that a worker is ready, and so has a key even if this shell has none."""
    check, key = f"upstream {name}", os.environ.get(model.api_key_env or "", "").strip()
    if model.api_key_env and not (key.isprintable() and key):
        detail = f"Its key is in {model.api_key_env}, which is not set here, or is not one line."
        return (warning if is_served else fault)(check, detail, f"Set {model.api_key_env}, for the workers too.")
    try:
        async with asyncio.timeout(PATIENCE), async_client() as http:
            http.headers.update({"Authorization": f"Bearer {key}"} if key else {})
            return await _ask(http, check, url, model.upstream_model or name)
    except (*HTTP_ERRORS, OSError) as error:
        if isinstance(cause := _first_os_error(error), ssl.SSLError):
            advice = "Check whether it is http or https. For a private authority, set SSL_CERT_FILE."
            return fault(check, f"TLS failed with {url}.", advice)
        detail = f"{url} cannot be reached ({type(cause or error).__name__})."
        return fault(check, detail, "Start that server, or correct the model's upstream.")


def _first_os_error(error: BaseException | None) -> OSError | None:
    """Finds the socket's own error, which httpx2 wraps in several layers. A bare OSError is one of those layers."""
    while error and (type(error) is OSError or not isinstance(error, OSError)):
        error = error.__cause__ or error.__context__
    return error if isinstance(error, OSError) else None


async def _ask(http: httpx2.AsyncClient, check: str, url: str, served_as: str) -> Finding:
    async with http.stream("GET", f"{url}/models") as response:
        status, listed = response.status_code, await _listed(response)
    if status in (401, 403):
        return fault(check, f"{url} refused us with {status}.", "Name the variable with a valid key in api_key_env.")
    if status == 429 or status >= 500:
        return fault(check, f"{url} answered {status}.", "Read that server's log. It may still be loading.")
    if listed is None and not await _takes_completions(http, url):
        advice = "Correct the model's upstream. Most such addresses end in /v1."
        return fault(check, f"{url} is not an OpenAI-compatible server: /models gave {status}.", advice)
    if listed is None:
        return ok(check, f"{url} answers, and keeps no list of its models.")
    if served_as not in listed and f"{served_as}:latest" not in listed:
        advice = f"Unless it takes any name, set upstream_model. It lists: {', '.join(listed[:10])[:300] or 'none'}."
        return warning(check, f"{url} does not list {served_as!r}.", advice)
    return ok(check, f"{url} serves {served_as}.")


async def _listed(response: httpx2.Response) -> list[str] | None:
    body = b""
    async for more in response.aiter_bytes():
        if len(body := body + more) >= _LONGEST_LISTING:
            break
    with suppress(TypeError, KeyError):
        return [str(card["id"]) for card in (json_object_in(body.decode(errors="replace")) or {})["data"]]
    return None


async def _takes_completions(http: httpx2.AsyncClient, url: str) -> bool:
    """Probes the completions route with an empty request, which is refused as malformed and so costs nothing."""
    async with http.stream("POST", f"{url}/chat/completions", json={}) as response:
        return response.status_code in (400, 422)
