"""An operator's credentials reach neither the record nor a caller, wherever the config has them."""

import json

import pytest

from minutebook_formats.upstream.target import record_of, target_of
from minutebook_runtime.secret_redactor import SecretRedactor
from minutebook_settings import UpstreamModel
from minutebook_worker.engines.upstream.credentials import credentials_for

MODEL = UpstreamModel(
    upstream="http://127.0.0.1:1/v1?api-version=2025-01-01&code=hush-1",
    headers={"x-proxy-api-key": "hush-2", "x-team": "blue"},
    headers_env={"authorization": "PROXY_TOKEN"},
    extra_body={"api_key": "hush-3", "credentials": {"values": ["hush-4"]}, "region": "north"},
)


def test_the_record_keeps_no_text_from_under_a_secret_name():
    body = MODEL.extra_body | {"model": "m"}

    kept = record_of(target_of("m", MODEL), body, json.dumps(body).encode()).model_dump_json()

    assert "hush" not in kept and "north" in kept


@pytest.mark.parametrize("said", ["hush-1", "hush-2", "hush-3", "hush-4", "hush/5", "hush%2F5"])
def test_an_error_that_quotes_the_request_shows_no_credential(monkeypatch, said):
    monkeypatch.setenv("PROXY_TOKEN", "Bearer hush/5")
    redactor = SecretRedactor(credentials_for("m", MODEL, target_of("m", MODEL)).secrets)

    assert redactor.redact(f"{said} blue north 2025-01-01") == "[hidden] blue north 2025-01-01"
