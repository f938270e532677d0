import re
import sys

import pytest

from minutebook_settings import ConfigError, load
from minutebook_tools.arguments import validation_error_in
from minutebook_tools.guardrails import GuardrailRunner
from minutebook_tools.plugin_host.loader import load_module, plugin_functions
from minutebook_tools.plugins import Plugins
from minutebook_tools.registry import ToolRegistry


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Does what the service does with a config, before it takes any work, but all in one process."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    async def no_kits():
        return []

    async def start(config="", source="", name="mine.py"):
        (tmp_path / "mine.py").write_text(source)
        (tmp_path / "minutebook.toml").write_text(f"plugins = [{name!r}]\n{config}")
        settings = load(join=False, config=tmp_path / "minutebook.toml")
        entries = plugin_functions([load_module(name) for name in settings.plugins])
        plugins = Plugins(None, {name: entry.declared for name, entry in entries.items()})
        GuardrailRunner(settings, plugins, None, None)
        await ToolRegistry(no_kits, plugins, settings.tools, None).check()
        return plugins

    return start


@pytest.mark.parametrize("name", ["mine.py", "./mine.py", "mine"])
async def test_a_plug_in_is_found_beside_the_config_file_and_can_import_its_neighbours(start, tmp_path, name):
    (tmp_path / "neighbour_of_mine.py").write_text("def borrowed(x: int): ...")
    source = "from __future__ import annotations\nfrom neighbour_of_mine import borrowed\ndef own(x: list[int]): ..."
    assert [toolkit.id for toolkit in (await start(source=source, name=name)).toolkits] == ["own"]


async def test_with_all_only_the_listed_functions_are_tools(start):
    plugins = await start(source="__all__ = ['listed']\ndef listed(): ...\ndef helper(x): ...")
    assert [toolkit.id for toolkit in plugins.toolkits] == ["listed"]


async def test_a_parameter_may_be_described_by_its_default_and_the_context_may_be_optional(start):
    source = (
        "from pydantic import Field\nfrom minutebook_tools import Context\n"
        "def f(x: int = Field(3, description='Ex.'), context: Context | None = None): ..."
    )
    (toolkit,) = (await start(source=source)).toolkits
    assert toolkit.tools[0].parameters["properties"] == {"x": {"type": "integer", "default": 3, "description": "Ex."}}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"name": "absent.py"}, "FileNotFoundError"),
        ({"name": "no_such_module"}, "No module named 'no_such_module'"),
        ({"source": "\n1 / 0"}, "mine.py, line 2"),
        ({"source": "def f(x): ..."}, "f cannot be a tool: its parameter x has no type"),
        ({"source": "def f(*x: int): ..."}, "cannot be given by name"),
        ({"source": "def f(): yield"}, "not yield it"),
        ({"source": "import io\ndef f(x: io.BytesIO): ..."}, "f cannot be a tool"),
        ({"source": "def ask_user(): ..."}, "Two tools are named ask_user"),
        ({"source": "def pay(): ...", "config": "tools.pya.needs_approval = true"}, "tools.pya needs"),
        ({"config": "tools.x.description = 'd'"}, 'runs_on = "client"'),
        ({"config": "tools.x.need_approval = true"}, "tools.x.need_approval is not a setting"),
        ({"config": "tools.'a b'.runs_on = 'client'"}, "letters, digits"),
        ({"config": "guardrails.g.on = 'input'"}, "exactly one of pattern, plugin and question"),
        ({"config": "guardrails.g = {pattern = 'x', on = []}"}, "guardrails.g.on"),
        ({"config": "guardrails.g.patern = 'x'"}, "Did you mean pattern?"),
        ({"config": "guardrails.g.pattern = '('"}, "guardrails.g.pattern is not a regular expression"),
        ({"config": "guardrails.g.plugin = 'absent'"}, "no plug-in has a @guardrail function 'absent'"),
    ],
)
async def test_a_mistake_stops_the_service_and_is_named(start, given, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        await start(**given)


@pytest.mark.parametrize("schema", [{"type": "strange"}, {"$ref": "#/absent"}, {"properties": 3}])
def test_a_broken_schema_leaves_the_arguments_to_the_tool(schema):
    assert validation_error_in({"x": 1}, schema) is None


def test_a_schema_s_pattern_is_applied():
    schema = {"properties": {"x": {"pattern": "^a"}}}
    assert (
        validation_error_in({"x": "ab"}, schema),
        "x: 'b' does not match" in validation_error_in({"x": "b"}, schema),
    ) == (None, True)
