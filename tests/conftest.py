import gc

import pytest
from hypothesis import HealthCheck, settings

from tests.support.upstream import Upstream

pytest_plugins = ["tests.support.tiers", "tests.support.servers"]

# These go first, so that no process is left with a long job while the others have finished.
LONGEST_PACKAGES = ("cli", "page", "gateway", "faults", "audit", "local_engine", "engine", "tools", "integrity")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.register_profile("quick", settings.get_profile("seeded"), max_examples=20)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def upstream():
    with Upstream() as server:
        yield server


def pytest_configure(config):
    config.option.loadscopereorder = False
    if config.option.quick:
        settings.load_profile("quick")


def pytest_collection():
    gc.set_threshold(20_000)


def pytest_collection_finish():
    """The client libraries are millions of objects, which no collection of garbage should go through again."""
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a stack run in one process, so that it is started once."""
    for item in items:
        shares_a_stack = any(named[-1].scope == "package" for named in item._fixtureinfo.name2fixturedefs.values())
        place = item.path.parent if shares_a_stack else item.path
        item.add_marker(pytest.mark.xdist_group(str(place.relative_to(item.config.rootpath))))
    items.sort(key=_rank)


def _rank(item):
    package = item.nodeid.partition("/")[2].partition("/")[0]
    return LONGEST_PACKAGES.index(package) if package in LONGEST_PACKAGES else len(LONGEST_PACKAGES)
