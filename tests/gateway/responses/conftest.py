from functools import partial

import pytest


@pytest.fixture
def client(api):
    return api.openai


@pytest.fixture
def create(client):
    return partial(client.responses.create, model="plain")
