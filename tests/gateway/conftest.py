import pytest

from minutebook_cli.servers.ports import free_port
from tests.support.deployment import Deployment
from tests.support.servers import fresh_servers
from tests.support.upstream import Upstream

UPSTREAM_KEY = "upstream-secret-0123456789"


@pytest.fixture(scope="package")
def replica():
    with Upstream() as server:
        yield server


@pytest.fixture(scope="package")
def deployment(tmp_path_factory, upstream, replica):
    served = {"upstream": upstream.url, "send_template_arguments": True}
    models = {
        "plain": {**served, "upstream_model": "org/plain", "aliases": ["gpt-4o"], "retries": 2},
        "llama3.1:latest/x y*": {
            **served,
            "provider": "vllm",
            "context_length": 131_072,
            "report_cached_tokens": False,
        },
        "priced": {**served, "price": {"input": 1000, "output": 2000, "cached_input": 100}},
        "strict": {**served, "strict_roles": True},
        "small": {**served, "context_length": 400},
        "continuing": {**served, "can_continue": True},
        "hermes": {**served, "format": "hermes", "can_continue": True, "extra_body": {"skip_special_tokens": False}},
        "vendor": {**served, "api_key_env": "UPSTREAM_KEY", "send_template_arguments": False},
        "impatient": {**served, "silence_timeout": 0.2, "retries": 0},
        "replicated": {"upstream": [f"http://127.0.0.1:{free_port()}/v1", upstream.url, replica.url]},
        "unreachable": {"upstream": f"http://127.0.0.1:{free_port()}/v1", "retries": 1},
    }
    with (
        pytest.MonkeyPatch.context() as patch,
        fresh_servers() as servers,
        Deployment(servers, tmp_path_factory.mktemp("gateway"), models) as deployment,
    ):
        patch.setenv("UPSTREAM_KEY", UPSTREAM_KEY)
        yield deployment.start()
        assert "Traceback" not in deployment.logs()
        assert " ERROR " not in deployment.logs()


@pytest.fixture(scope="package")
def api(deployment):
    return deployment.api
