from contextlib import ExitStack

import pytest

from tests.support.deployment import Deployment
from tests.support.servers import Nats, Postgres, Servers


@pytest.fixture
def deploy(request, tmp_path, upstream):
    """Starts the services on `on`, or on the ordinary test servers. `model` adds to the one model's settings."""
    with ExitStack() as stack:

        def deploy(workers=1, *, on=None, model=None, **tables):
            models = {"m": {"upstream": upstream.url, "can_continue": True} | (model or {})}
            if "checkpoint" in (model or {}):
                models = {"m": model}
            servers = on or request.getfixturevalue("servers")
            return stack.enter_context(Deployment(servers, tmp_path, models, **tables)).start(workers)

        yield deploy


@pytest.fixture
def own_nats(tmp_path, servers):
    """A NATS that the test may kill."""
    with Nats(tmp_path / "nats") as nats:
        yield nats, Servers(nats.settings, servers.postgres_url)


@pytest.fixture
def own_postgres(tmp_path, servers):
    with Postgres(tmp_path / "postgres") as postgres:
        yield postgres, Servers(servers.nats, postgres.url)
