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
from typing import TypeVar

from pydantic import PydanticUserError

from minutebook_settings import ConfigError
from minutebook_settings.tools import TOOL_NAME
from minutebook_tools.base import Kit
from minutebook_tools.functions import as_tool
from minutebook_tools.marks import Function, IsAction, IsGuardrail, IsTool, mark_of
from minutebook_tools.runner import Runner

_M = TypeVar("_M")


class Plugins:
    def __init__(self, names: Sequence[str]) -> None:
        self.runner = Runner()
        self.modules = [_loaded(name) for name in dict.fromkeys(names)]
        self._functions = list(dict.fromkeys(function for module in self.modules for function in _functions(module)))
        self.kits = [self._kit(function, mark) for function, mark in self.marked(IsTool)]
        self.guardrails = {function.__name__: function for function, _ in self.marked(IsGuardrail)}
        self.actions: dict[str, tuple[Function, IsAction]] = {}
        for function, mark in self.marked(IsAction):
            if taken := self.actions.keys() & mark.types:
                raise ConfigError(f"Two plug-in functions handle the action {taken.pop()!r}.")
            self.actions |= dict.fromkeys(mark.types, (function, mark))

    def marked(self, kind: type[_M]) -> list[tuple[Function, _M]]:
        marks = ((function, mark_of(function) or IsTool()) for function in self._functions)
        return [(function, mark) for function, mark in marks if isinstance(mark, kind)]

    def _kit(self, function: Function, mark: IsTool) -> Kit:
        name = function.__name__
        try:
            if not re.fullmatch(TOOL_NAME, name):
                raise TypeError("its name must be up to 64 ASCII letters, digits and _")
            tool = as_tool(function, mark, self.runner)
        except (TypeError, NameError, PydanticUserError) as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            raise ConfigError(
                f"The plug-in function {name} cannot be a tool: {cause}. A helper's name begins with _."
            ) from None
        return Kit(name, "plugin", name, tool.description, (tool,), mark.needs_approval)


def _functions(module: ModuleType) -> Iterator[Function]:
    """Those that it marks or exports or, without `__all__`, the public ones that it defines."""
    exported = getattr(module, "__all__", None)
    for name, value in vars(module).items():
        if callable(value) and inspect.isfunction(inspect.unwrap(value)):
            is_its_own = value.__module__ == module.__name__ and not name.startswith("_")
            if mark_of(value) or (is_its_own if exported is None else name in exported):
                yield value


def _loaded(name: str) -> ModuleType:
    try:
        return _from_file(Path(name).absolute()) if name.endswith(".py") else import_module(name)
    except Exception as error:
        lines = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        place = f" ({lines[-1].filename}, line {lines[-1].lineno})" if lines else ""
        raise ConfigError(f"Cannot load the plug-in {name}: {type(error).__name__}: {error}{place}.") from None


def _from_file(path: Path) -> ModuleType:
    """It can import its neighbours. They come last on the path, so that none of them hides an installed module."""
    home = path.parent if path.name == "__init__.py" else path.with_suffix("")
    sys.path.append(str(home.parent))
    spec = spec_from_file_location(f"minutebook_plugin_{len(sys.path)}_{home.name}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
