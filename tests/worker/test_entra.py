"""The only source of tokens here is a managed identity's endpoint on the loopback."""

import os
import sys
import time

import pytest
from aiohttp import web

from minutebook_events.errors import Refusal
from minutebook_formats.upstream.target import target_of
from minutebook_settings import ConfigError, UpstreamModel
from minutebook_worker.engines.upstream.credentials import credentials_for
from tests.support.loopback import LoopbackServer


class Identities(LoopbackServer):
    def __init__(self):
        self.resources = []

    def routes(self):
        return [web.get("/token", self.token)]

    async def token(self, request):
        if request.headers["x-identity-header"] != "made-up":
            return web.json_response({"statusCode": 401, "message": "No such identity."}, status=401)
        self.resources.append(resource := request.query["resource"])
        token = {"access_token": f"token-{len(self.resources)}", "expires_on": str(int(time.time()) + 3600)}
        return web.json_response(token | {"resource": resource, "token_type": "Bearer"})


@pytest.fixture(autouse=True)
def identities(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AZURE_", "IDENTITY_", "MSI_", "IMDS_"))]:
        monkeypatch.delenv(name)
    with Identities() as server:
        monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "ManagedIdentityCredential")
        monkeypatch.setenv("IDENTITY_ENDPOINT", f"{server.url}/token")
        monkeypatch.setenv("IDENTITY_HEADER", "made-up")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server


def signer(address="https://team.openai.azure.com/openai/v1", **settings):
    target = target_of("gpt", model := UpstreamModel(upstream=address, **settings))
    credentials = credentials_for("gpt", model, target)
    return lambda: credentials.headers(target, address, b"{}", {})


@pytest.mark.parametrize("cloud", ["com", "us"])
async def test_a_token_for_the_addresss_cloud_is_fetched_once(identities, cloud):
    headers = signer(f"https://team.openai.azure.{cloud}/openai/v1")

    assert [await headers(), await headers()] == [{"authorization": "Bearer token-1"}] * 2
    assert identities.resources == [f"https://cognitiveservices.azure.{cloud}"]


async def test_an_identity_that_is_refused_is_a_clear_error(monkeypatch):
    monkeypatch.setenv("IDENTITY_HEADER", "another")

    with pytest.raises(Refusal, match="cannot get a token from Entra ID"):
        await signer()()


async def test_a_key_needs_no_library_and_entra_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "azure.identity", None)
    monkeypatch.setenv("SOME_KEY", "made-up")

    assert await signer(api_key_env="SOME_KEY")() == {"api-key": "made-up"}
    assert await signer(headers_env={"api-key": "SOME_KEY"})() == {"api-key": "made-up"}
    with pytest.raises(ConfigError, match=r"the extra `azure`.*`api_key_env`"):
        signer()
