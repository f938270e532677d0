"""Loads the Python modules that the config names, and sorts their functions by what they are for."""

import inspect
import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from pydantic import PydanticUserError

from minutebook_settings import ConfigError
from minutebook_settings.tools import TOOL_NAME
from minutebook_tools.decorators import HOOKS, ActionMark, Function, GuardrailMark, HookMark, ToolMark, mark_of
from minutebook_tools.plugin_host.functions import PluginFunction, as_guardrail, as_handler, as_hook, as_tool
from minutebook_tools.plugin_protocol import FunctionName

_TWICE = {
    "tool": "Two tools are named {}.",
    "action": "Two plug-in functions handle the action {!r}.",
    "guardrail": "Two @guardrail functions are named {}.",
    "hook": "Two plug-ins have the hook {}.",
}


def plugin_functions(modules: Sequence[ModuleType]) -> dict[FunctionName, PluginFunction]:
    entries: dict[FunctionName, PluginFunction] = {}
    for function in dict.fromkeys(function for module in modules for function in _functions(module)):
        for name, entry in _entries(function).items():
            if entries.setdefault(name, entry) is not entry:
                raise ConfigError(_TWICE[name.kind].format(name.name))
    return entries


def _entries(function: Function) -> dict[FunctionName, PluginFunction]:
    name = function.__name__
    match mark := mark_of(function):
        case ActionMark():
            return {FunctionName("action", type): as_handler(function, mark) for type in mark.types}
        case GuardrailMark():
            return {FunctionName("guardrail", name): as_guardrail(function)}
        case HookMark() if name in HOOKS:
            return {FunctionName("hook", name): as_hook(function)}
        case HookMark():
            raise ConfigError(f"{name} cannot be a hook. There can be one each of {', '.join(HOOKS)}.")
    return {FunctionName("tool", name): _tool(function, mark if isinstance(mark, ToolMark) else ToolMark())}


def _tool(function: Function, mark: ToolMark) -> PluginFunction:
    try:
        if not re.fullmatch(TOOL_NAME, function.__name__):
            raise TypeError("its name must be up to 64 ASCII letters, digits and _")
        return as_tool(function, mark)
    except (TypeError, NameError, PydanticUserError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise ConfigError(
            f"The plug-in function {function.__name__} cannot be a tool: {cause}. A helper's name begins with _."
        ) from None


def _functions(module: ModuleType) -> Iterator[Function]:
    """Returns the functions that a module marks or exports or, without `__all__`, the public ones that it defines."""
    exported = getattr(module, "__all__", None)
    for name, value in vars(module).items():
        if callable(value) and inspect.isfunction(inspect.unwrap(value)):
            is_its_own = value.__module__ == module.__name__ and not name.startswith("_")
            if mark_of(value) or (is_its_own if exported is None else name in exported):
                yield value


def load_module(name: str) -> ModuleType:
    try:
        return _from_file(Path(name).absolute()) if name.endswith(".py") else import_module(name)
    except (Exception, SystemExit) as error:
        lines = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        place = f" ({lines[-1].filename}, line {lines[-1].lineno})" if lines else ""
        raise ConfigError(f"Cannot load the plug-in {name}: {type(error).__name__}: {error}{place}.") from None


def _from_file(path: Path) -> ModuleType:
    """Loads a module from a file.

    It can import the files beside it, which come last on the path so that none hides an installed module.
    """
    home = path.parent if path.name == "__init__.py" else path.with_suffix("")
    sys.path.append(str(home.parent))
    spec = spec_from_file_location(f"minutebook_plugin_{len(sys.path)}_{home.name}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
