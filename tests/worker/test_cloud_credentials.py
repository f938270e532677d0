"""Every credential here is made up, and every address that is called is on the loopback."""

import hmac
import json
import os
import sys
from hashlib import sha256

import jwt
import pytest
from aiohttp import web
from botocore.eventstream import EventStreamBuffer
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from minutebook_events.errors import Refusal
from minutebook_formats.upstream.target import target_of
from minutebook_settings import ConfigError, UpstreamModel
from minutebook_worker.engines.upstream.aws_events import AwsEventReader
from minutebook_worker.engines.upstream.credentials import credentials_for
from tests.providers.messages_stand_in import Bedrock, error
from tests.support.loopback import LoopbackServer

BEDROCK = "https://bedrock-runtime.eu-west-1.amazonaws.com"
VERTEX = "https://aiplatform.googleapis.com/v1/projects/p/locations/global"


@pytest.fixture(autouse=True)
def no_real_credentials(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_"))]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "GOOGLE_APPLICATION_CREDENTIALS"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


def signer(address, **settings):
    target = target_of("claude", model := UpstreamModel(upstream=address, **settings))
    credentials = credentials_for("claude", model, target)
    return lambda path="", **given: credentials.headers(target, address + path, b"{}", given)


async def test_a_request_to_bedrock_is_signed_for_the_region_in_its_address(monkeypatch):
    for name, value in {"ACCESS_KEY_ID": "id", "SECRET_ACCESS_KEY": "secret", "SESSION_TOKEN": "token"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)

    headers = await signer(BEDROCK)("/model/a%2Fb:0/invoke")

    date, names = headers["x-amz-date"], "host;x-amz-date;x-amz-security-token"
    lines = f"host:{BEDROCK.removeprefix('https://')}\nx-amz-date:{date}\nx-amz-security-token:token\n"
    canonical = f"POST\n/model/a%252Fb%3A0/invoke\n\n{lines}\n{names}\n{sha256(b'{}').hexdigest()}"
    key, scope = b"AWS4secret", f"{date[:8]}/eu-west-1/bedrock/aws4_request"
    for step in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{date}\n{scope}\n{sha256(canonical.encode()).hexdigest()}"):
        key = hmac.digest(key, step.encode(), "sha256")
    expected = f"AWS4-HMAC-SHA256 Credential=id/{scope}, SignedHeaders={names}, Signature={key.hex()}"
    assert headers["authorization"] == expected


class TokenServer(LoopbackServer):
    def __init__(self, public_key, lives):
        self._public_key, self._lives = public_key, lives

    def routes(self):
        return [web.post("/token", self.token)]

    async def token(self, request):
        claims = jwt.decode((await request.post())["assertion"], self._public_key, ["RS256"], {"verify_aud": False})
        assert claims["scope"].endswith("/auth/cloud-platform")
        return web.json_response({"access_token": f"for-{self._lives[0]}", "expires_in": self._lives.pop(0)})


async def test_a_token_for_vertex_is_renewed_only_when_it_is_about_to_expire():
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    with TokenServer(key.public_key(), [5, 3600, 3601]) as server:
        account = {"type": "service_account", "project_id": "p", "client_email": "a@p.example"}
        with open(os.environ["GOOGLE_APPLICATION_CREDENTIALS"], "w") as file:  # noqa: ASYNC230, PTH123
            json.dump(account | {"private_key": pem.decode(), "token_uri": f"{server.url}/token"}, file)
        sign = signer(VERTEX)

        tokens = [(await sign())["authorization"] for _ in range(3)]

    assert tokens == ["Bearer for-5", "Bearer for-3600", "Bearer for-3600"]


@pytest.mark.parametrize(("address", "cause"), [(BEDROCK, "Unable to locate credentials"), (VERTEX, "was not found")])
async def test_missing_credentials_are_named(address, cause):
    with pytest.raises(Refusal, match=cause):
        await signer(address)()


@pytest.mark.parametrize(
    ("address", "module", "extra"),
    [(BEDROCK, "botocore.session", "bedrock"), (VERTEX, "google.auth.transport.requests", "vertex")],
)
def test_a_missing_library_names_the_extra_to_install(monkeypatch, address, module, extra):
    monkeypatch.setitem(sys.modules, module, None)

    with pytest.raises(ConfigError, match=rf'the extra `{extra}`.*pip install .* "\.\[{extra}\]"'):
        signer(address)


async def test_the_operators_betas_join_the_clients():
    sign = signer("https://api.anthropic.com", headers={"Anthropic-Beta": "ours"})

    assert await sign(**{"anthropic-beta": "theirs"}) == {"anthropic-beta": "theirs,ours"}


def test_bedrocks_events_are_read_however_they_are_cut_and_damage_is_noticed():
    events = [{"type": "ping"}, error("throttlingException", "Slow down.")]
    data, reader = b"".join(map(Bedrock("bedrock", "m").frame, events)), AwsEventReader()
    (awss_own := EventStreamBuffer()).add_data(data)

    assert [message.headers[":message-type"] for message in awss_own] == ["event", "exception"]
    assert [json.loads(event) for byte in data for event in reader.feed(bytes([byte]))] == events
    with pytest.raises(Refusal, match="damaged"):
        reader.feed(data.replace(b"abcd", b"abce"))
