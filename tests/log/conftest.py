import pytest

from minutebook_log import Log
from tests.support.servers import fresh_servers


@pytest.fixture(scope="package")
def shared_servers():
    with fresh_servers() as servers:
        yield servers


@pytest.fixture
async def log(shared_servers):
    async with Log.open(shared_servers.nats) as log:
        await log.prepare()
        yield log


@pytest.fixture
async def rival(shared_servers, log):
    async with Log.open(shared_servers.nats) as rival:
        yield rival
