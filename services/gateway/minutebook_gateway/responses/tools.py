"""Every kind of tool, offered to the model as a plain function, and its calls named back as that kind."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from minutebook_events.base import JsonObject
from minutebook_events.errors import Refusal
from minutebook_events.options import NamedTool

Kind: TypeAlias = Literal["function", "custom", "shell", "local_shell"]

# Codex sends these unasked, so they are accepted, and left out of the prompt.
_LEFT_OUT = ("web_search", "tool_search")
_STRINGS = {"type": "array", "items": {"type": "string"}}


class Callee(NamedTuple):
    """A tool as the client knows it."""

    kind: Kind
    name: str
    namespace: str | None = None


class Toolbox:
    def __init__(self, tools: Sequence[JsonObject]) -> None:
        found = dict(_flattened(tools))
        uses = Counter(callee.name for callee in found)
        self._names = {c: _qualified(c) if uses[c.name] > 1 else c.name for c in found}
        self._callees = {_qualified(callee): callee for callee in found} | {n: c for c, n in self._names.items()}
        self.functions = [{"name": self._names[callee], **function} for callee, function in found.items()]

    def callee(self, name: str) -> Callee:
        return self._callees.get(name, Callee("function", name))

    def name_of(self, callee: Callee) -> str:
        """The model knows a namespaced tool by its bare name, unless another tool has that name too."""
        return self._names.get(callee, callee.name)

    def options(self, choice: str | JsonObject) -> dict[str, Any]:
        if isinstance(choice, str):
            return {"tools": self.functions, "tool_choice": choice if self.functions or choice == "required" else None}
        if choice.get("type") != "allowed_tools":
            return {"tools": self.functions, "tool_choice": NamedTool(name=self._chosen(choice)[0])}
        if not isinstance(listed := choice.get("tools"), list):
            raise _refused("allowed_tools needs a list of `tools`", "tool_choice")
        allowed = [name for tool in listed if not _is_left_out(tool) for name in self._chosen(tool)]
        return {"tools": self.functions, "allowed_tools": allowed, "tool_choice": choice.get("mode") or "auto"}

    def _chosen(self, choice: Any) -> list[str]:
        fields = choice if isinstance(choice, dict) else {}
        kind, name, namespace = (fields.get(field) for field in ("type", "name", "namespace"))
        names = [
            ours
            for callee, ours in sorted(self._names.items(), key=lambda pair: pair[0].namespace is not None)
            if (kind == "namespace" and name == callee.namespace)
            or (kind == callee.kind and name in (None, callee.name) and namespace in (None, callee.namespace))
        ]
        if not names or (name is None and kind in ("function", "custom")):
            raise _refused(
                f"tool_choice names {name or kind!r}, which is not among the tools that can be called", "tool_choice"
            )
        return names if kind == "namespace" else names[:1]


def echoed(tool: JsonObject) -> JsonObject:
    """A function is echoed with all of its keys, even those that are null."""
    if tool.get("type") == "namespace":
        return tool | {"description": tool.get("description") or ""}
    return {"description": None, "parameters": None, "strict": None} | tool if tool.get("type") == "function" else tool


def _flattened(tools: Iterable[Any], namespace: str | None = None) -> Iterator[tuple[Callee, JsonObject]]:
    for tool in tools:
        kind = tool.get("type") if isinstance(tool, dict) else None
        if kind == "namespace" and namespace is None and isinstance(tool.get("tools"), list):
            yield from _flattened(tool["tools"], _name(tool))
        elif kind == "function":
            given = {key: tool[key] for key in ("description", "parameters", "strict") if tool.get(key) is not None}
            yield Callee("function", _name(tool), namespace), given
        elif kind == "custom":
            yield Callee("custom", _name(tool), namespace), _taking("input", {"type": "string"}, _custom_use(tool))
        elif kind == "shell" and _is_local(tool):
            yield Callee("shell", "shell"), _taking("commands", _STRINGS, "Runs shell commands, one after another.")
        elif kind == "local_shell":
            yield (
                Callee("local_shell", "local_shell"),
                _taking("command", _STRINGS, "Runs a program with its arguments."),
            )
        elif kind == "shell":
            raise _refused(
                'A shell that the server runs is not supported. Use the environment {"type": "local"}', "tools"
            )
        elif not _is_left_out(tool):
            raise _refused(f"The tool type {str(kind)[:100]!r} is not supported", "tools")


def _is_left_out(tool: Any) -> bool:
    return isinstance(tool, dict) and str(tool.get("type")).startswith(_LEFT_OUT)


def _is_local(shell: JsonObject) -> bool:
    environment = shell.get("environment")
    return environment is None or (isinstance(environment, dict) and environment.get("type") == "local")


def _name(tool: JsonObject) -> str:
    if not (isinstance(name := tool.get("name"), str) and name):
        raise _refused(f"A {tool['type']} tool needs a `name` beside its `type`", "tools")
    return name


def _qualified(callee: Callee) -> str:
    prefix = callee.namespace or (None if callee.kind == "function" else callee.kind)
    return f"{prefix}__{callee.name}" if prefix else callee.name


def _taking(argument: str, schema: JsonObject, description: str) -> JsonObject:
    parameters = {"type": "object", "properties": {argument: schema}, "required": [argument]}
    return {"description": description, "parameters": parameters}


def _custom_use(tool: JsonObject) -> str:
    format = tool.get("format") if isinstance(tool.get("format"), dict) else None
    use = f"{tool.get('description') or ''}\n\nPut the whole text in `input`.".strip()
    if format and format.get("definition"):
        return f"{use} It must match this {format.get('syntax')} grammar:\n{format['definition']}"
    return use


def _refused(message: str, param: str) -> Refusal:
    return Refusal("invalid_request", f"{message}.", param=param)
