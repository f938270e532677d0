import pytest
from hypothesis import HealthCheck, settings

from tests.support.upstream import Upstream

pytest_plugins = ["tests.support.servers"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def upstream():
    with Upstream() as server:
        yield server
