import pytest

from tests.accounts.provider import AUDIENCE, Provider
from tests.support.deployment import Deployment
from tests.support.servers import fresh_servers

QUOTAS = {
    **{name: {"requests_per_minute": 3} for name in ("hasty", "racer", "retrier", "Trusted Person", "browser user")},
    **{name: {"concurrent_replies": 2} for name in ("juggler", "rebuilt juggler", "comparer")},
    **{
        name: {"tokens_per_day": 100} for name in ("talker", "rebuilt", "flood", "many", "looper", "titled", "stranded")
    },
    "thrifty": {"tokens_per_day": 1000},
    "rich": {"tokens_per_day": 10**7, "cost_per_day": 10**4},
    "rambler": {"tokens_per_day": 100_000},
    "answerer": {"concurrent_replies": 1},
    "asker": {"concurrent_replies": 1, "requests_per_minute": 2},
    "quitter": {"tokens_per_month": 10**6},
    **{name: {"requests_per_minute": 1} for name in ("dodger", "fumbler")},
    **{name: {"cost_per_month": 0.1} for name in ("spender", "big spender")},
    "broke": {"cost_per_day": 0},
    "picky": {"models": ["dear"]},
}


@pytest.fixture(scope="package")
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture(scope="package")
def deployment(tmp_path_factory, upstream, provider):
    """Two gateways. Only the second is open to sign-up."""
    served = {"upstream": upstream.url, "retries": 0}
    models = {"plain": served, "priced": {**served, "aliases": ["dear"], "price": {"input": 1000, "output": 2000}}}
    groups = {"admin_groups": ["ops"], "auditor_groups": ["legal"], "user_groups": ["staff"]}
    tables = {"accounts": {"guesses": 4}, "oidc": {"issuer": provider.url, "audience": AUDIENCE, **groups}}
    quotas = {"people": QUOTAS, "keys": {"key_admin": {"tokens_per_day": 10**9}}}
    with (
        fresh_servers() as servers,
        Deployment(servers, tmp_path_factory.mktemp("accounts"), models, quotas=quotas, **tables) as deployment,
    ):
        deployment.start().second = deployment.add("gateway", MINUTEBOOK_ACCOUNTS__SIGN_UP="true")
        yield deployment
        assert "Traceback" not in deployment.logs()
        assert " ERROR " not in deployment.logs()
        assert "example.org" not in deployment.logs()


@pytest.fixture(scope="package")
def api(deployment):
    return deployment.api


@pytest.fixture(scope="package")
def other(deployment):
    return deployment.second.api
