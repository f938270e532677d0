import json
from pathlib import Path
from uuid import uuid4

import pytest

from minutebook_settings import load
from tests.chatkit.client import ChatKit
from tests.chatkit.media import MediaServer
from tests.support.api import Api
from tests.support.deployment import Deployment
from tests.support.servers import fresh_servers

EXAMPLE = Path(__file__).parents[2] / "examples" / "chatkit"


@pytest.fixture(scope="package")
def deployment(tmp_path_factory, upstream):
    """The example's config, with more in it. `other` is a second gateway, whose settings are not the defaults."""
    example, served = load(join=False, config=EXAMPLE / "minutebook.toml"), {"upstream": upstream.url, "retries": 0}
    models = {"plain": served, "second": served, "blind": served | {"reads": []}}
    offered = ["ask_user", "calculator", "slow", "pipe", "report", "delete_all", "image_generation"]
    with MediaServer() as media, fresh_servers() as servers:
        tables = {
            "plugins": [*example.plugins, str(Path(__file__).with_name("plugin.py"))],
            "chatkit": example.chatkit.model_dump(mode="json", exclude_defaults=True) | {"tool_ids": offered},
            "tools": {"get_selection": {"runs_on": "client"}, "delete_all": {"needs_approval": True}},
            "guardrails": {
                "in": {"on": "input", "pattern": "^forbidden|password"},
                "out": {"on": "output", "pattern": "leak"},
            },
            "attachments": {"max_mb": 1},
            "image_generation": {"url": media.url, "partial_images": 3},
        }
        with Deployment(servers, tmp_path_factory.mktemp("chatkit"), models, **tables) as running:
            running.other = running.spawn_gateway(
                MINUTEBOOK_CHATKIT=json.dumps({"allow_cancel": True, "titles": "model", "instructions": "Be brief."}),
                MINUTEBOOK_TRANSCRIPTION__URL=media.url,
            )
            running.start(tools=1).wait_for(running.other)
            yield running
            assert "Traceback" not in running.logs()
            assert " ERROR " not in running.logs()


@pytest.fixture(scope="package")
def api(deployment):
    return deployment.api


@pytest.fixture(scope="package")
def chatkit(api):
    return ChatKit(api)


@pytest.fixture(scope="package")
def other(deployment):
    return ChatKit(deployment.other.api)


@pytest.fixture
def visitor(api):
    """Makes a client with a token minted for a new user."""
    return lambda user=None: ChatKit(Api(api.url, api.post("/tokens", user=user or uuid4().hex)["token"]))
