"""Each replica of each upstream model, asked as a worker would ask it."""

import os
from contextlib import suppress

import aiohttp

from minutebook_cli.doctor.finding import PATIENCE, Finding, fault, ok, warning
from minutebook_events.json_text import json_object_in
from minutebook_settings import UpstreamModel

_LONGEST_LISTING = 2**24


async def check_upstream(name: str, model: UpstreamModel, url: str, *, is_served: bool) -> Finding:
    """`is_served` says that a worker is ready, and so has a key, whatever this shell has."""
    check, key = f"upstream {name}", os.environ.get(model.api_key_env or "", "").strip()
    if model.api_key_env and not (key.isprintable() and key):
        detail = f"Its key is in {model.api_key_env}, which is not set here, or is not one line."
        return (warning if is_served else fault)(check, detail, f"Set {model.api_key_env}, for the workers too.")
    headers, timeout = {"Authorization": f"Bearer {key}"} if key else {}, aiohttp.ClientTimeout(total=PATIENCE)
    try:
        async with aiohttp.ClientSession(headers=headers, timeout=timeout) as session:
            return await _ask(session, check, url, model.upstream_model or name)
    except aiohttp.ClientSSLError:
        advice = "Check whether it is http or https. For a private authority, set SSL_CERT_FILE."
        return fault(check, f"TLS failed with {url}.", advice)
    except (aiohttp.ClientError, OSError) as error:
        detail = f"{url} cannot be reached ({type(error.__cause__ or error).__name__})."
        return fault(check, detail, "Start that server, or correct the model's upstream.")


async def _ask(session: aiohttp.ClientSession, check: str, url: str, served_as: str) -> Finding:
    async with session.get(f"{url}/models", allow_redirects=False) as response:
        status, listed = response.status, await _listed(response)
    if status in (401, 403):
        return fault(check, f"{url} refused us with {status}.", "Name the variable with a valid key in api_key_env.")
    if status == 429 or status >= 500:
        return fault(check, f"{url} answered {status}.", "Read that server's log. It may still be loading.")
    if listed is None and not await _takes_completions(session, url):
        advice = "Correct the model's upstream. Most such addresses end in /v1."
        return fault(check, f"{url} is not an OpenAI-compatible server: /models gave {status}.", advice)
    if listed is None:
        return ok(check, f"{url} answers, and keeps no list of its models.")
    if served_as not in listed and f"{served_as}:latest" not in listed:
        advice = f"Unless it takes any name, set upstream_model. It lists: {', '.join(listed[:10])[:300] or 'none'}."
        return warning(check, f"{url} does not list {served_as!r}.", advice)
    return ok(check, f"{url} serves {served_as}.")


async def _listed(response: aiohttp.ClientResponse) -> list[str] | None:
    body = b""
    while len(body) < _LONGEST_LISTING and (more := await response.content.readany()):
        body += more
    with suppress(TypeError, KeyError):
        return [str(card["id"]) for card in (json_object_in(body.decode(errors="replace")) or {})["data"]]
    return None


async def _takes_completions(session: aiohttp.ClientSession, url: str) -> bool:
    """An empty request is refused as malformed, and so costs nothing."""
    async with session.post(f"{url}/chat/completions", json={}, allow_redirects=False) as response:
        return response.status in (400, 422)
