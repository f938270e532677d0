import gc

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


def pytest_collection():
    gc.set_threshold(20_000)


def pytest_collection_finish():
    """The client libraries are millions of objects, which no collection of garbage should go through again."""
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a stack run in one process, so that it is started once."""
    for item in items:
        definitions = (each for named in item._fixtureinfo.name2fixturedefs.values() for each in named[-1:])
        shares_a_stack = any(definition.scope == "package" for definition in definitions)
        place = item.path.parent if shares_a_stack else item.path
        item.add_marker(pytest.mark.xdist_group(str(place.relative_to(item.config.rootpath))))
