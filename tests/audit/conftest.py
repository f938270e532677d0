import pytest

from tests.audit.support import AuditStack
from tests.support.deployment import Deployment
from tests.support.servers import Nats, Servers, fresh_servers


@pytest.fixture(scope="package")
def audit_stack(tmp_path_factory, upstream):
    """Its NATS is never in a container, since the tests read its files."""
    served, folder = {"upstream": upstream.url}, tmp_path_factory.mktemp("audit")
    models = {"plain": served, "priced": {**served, "price": {"input": 1000, "output": 2000}}}
    with (
        fresh_servers() as others,
        Nats(folder / "nats") as nats,
        Deployment(Servers(nats.settings, others.postgres_url), folder, models) as deployment,
    ):
        yield AuditStack(deployment.start(tools=1), folder / "nats")
        assert "Traceback" not in deployment.logs()
        assert " ERROR " not in deployment.logs()
