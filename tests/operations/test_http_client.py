import os

import pytest

from minutebook_cli.doctor.upstreams import check_upstream
from minutebook_runtime.http_client import proxy_for
from minutebook_settings import UpstreamModel
from tests.support.upstream import Upstream


@pytest.mark.parametrize(
    ("url", "proxy"),
    [
        ("https://id.example.org/keys", "http://proxy.example.org:3128"),
        ("https://id.inside.example/keys", None),
        ("http://id.example.org/keys", None),
    ],
)
def test_a_proxy_is_chosen_by_scheme_and_no_proxy(monkeypatch, url, proxy):
    variables = {"HTTPS_PROXY": "proxy.example.org:3128", "ALL_PROXY": "socks5://x:1", "NO_PROXY": "inside.example"}
    monkeypatch.setattr(os, "environ", variables)
    assert proxy_for(url) == proxy


async def test_doctor_tells_a_failure_of_tls_from_a_server_that_is_down():
    async def finding_at(url):
        return await check_upstream("scripted", UpstreamModel(upstream=url), url, is_served=False)

    with Upstream() as upstream:
        assert "serves scripted" in (await finding_at(url := upstream.url)).detail
        assert "TLS failed" in (await finding_at(url.replace("http:", "https:"))).detail
    assert "ConnectionRefusedError" in (await finding_at(url)).detail
