"""The decorators that say what a plug-in's function is for. Each gives the function back as it was."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar, overload

Function: TypeAlias = Callable[..., Any]

HOOKS = ("resolve_tag", "convert_hidden_context", "map_citation", "choose_image_url")

_F = TypeVar("_F", bound=Function)
_MARK = "__minutebook__"


@dataclass(frozen=True)
class ToolMark:
    repeatable: bool = False
    needs_approval: bool = False
    timeout: float | None = None


@dataclass(frozen=True)
class ActionMark:
    types: tuple[str, ...]
    repeatable: bool = False
    timeout: float | None = None


@dataclass(frozen=True)
class GuardrailMark:
    pass


@dataclass(frozen=True)
class HookMark:
    pass


def marked(function: _F, mark: object) -> _F:
    setattr(function, _MARK, mark)
    return function


def mark_of(function: object) -> object | None:
    return getattr(function, _MARK, None)


@overload
def tool(function: _F, /) -> _F: ...
@overload
def tool(
    *, repeatable: bool = False, needs_approval: bool = False, timeout: float | None = None
) -> Callable[[_F], _F]: ...
def tool(function: Function | None = None, /, **terms: Any) -> Function:
    """Marks a tool.

    A public function is a tool even without it. `repeatable` says that running a call twice does no harm.
    """
    mark = ToolMark(**terms)
    return marked(function, mark) if function else lambda function: marked(function, mark)


def action(*types: str, repeatable: bool = False, timeout: float | None = None) -> Callable[[_F], _F]:
    """Handles widgets' actions of these types, as `handler(action, context)`. The type `*` stands for any other."""
    if not types or not all(isinstance(each, str) for each in types):
        raise TypeError('name the type of action, as in @action("order.confirm")')
    return lambda function: marked(function, ActionMark(types, repeatable, timeout))


def guardrail(function: _F) -> _F:
    """Marks a guardrail: `function(text)` trips it by returning a reason, or True."""
    return marked(function, GuardrailMark())


def hook(function: _F) -> _F:
    """Marks a hook. The function's name says which hook it is."""
    return marked(function, HookMark())
