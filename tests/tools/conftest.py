import json
from functools import partial
from pathlib import Path

import pytest

from tests.support.deployment import Deployment
from tests.support.servers import fresh_servers
from tests.tools.scripts import Gate, ten_lines

PLUGIN = str(Path(__file__).with_name("plugin.py"))
SELECTION = {"runs_on": "client", "description": "The selected text.", "parameters": {"type": "object"}}
GUARDRAILS = {
    "cards": {"pattern": r"\b\d{4}-\d{4}\b"},
    "manners": {"plugin": "moody"},
    "legal": {"question": "Is this legal advice?", "on": "output"},
}


@pytest.fixture(scope="package")
def deployment(tmp_path_factory, upstream):
    """Its gateway asks for no guardrails, but its tools service has them, for a gateway that does."""
    models = {"plain": {"upstream": upstream.url}}
    folder = tmp_path_factory.mktemp("tools")
    (folder / "my_tools.py").write_text(ten_lines())
    tables = {
        "plugins": [PLUGIN, "my_tools.py"],
        "tools": {"get_selection": SELECTION, "weekday": {"repeatable": True}},
        "tool_limits": {"rounds": 3, "result_characters": 1000, "slots": 16},
    }
    with fresh_servers() as servers, Deployment(servers, folder, models, **tables) as running:
        running.spawn_tools = partial(running.spawn, "tools", MINUTEBOOK_GUARDRAILS=json.dumps(GUARDRAILS))
        running.tools_service = running.spawn_tools()
        running.start().wait_for(running.tools_service)
        yield running
        assert "Traceback" not in running.logs()
        assert " ERROR " not in running.logs()
        assert "hunter2" not in running.logs()


@pytest.fixture(scope="package")
def api(deployment):
    return deployment.api


@pytest.fixture
def gate(tmp_path):
    yield (gate := Gate(tmp_path / "gate"))
    gate.open()
