"""What the service and its plug-ins' process say to each other. No message holds an object of a plug-in's own class."""

import fcntl
import pickle
import struct
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from minutebook_events.base import JsonObject, Value
from minutebook_events.options import Options
from minutebook_events.parts import Widget
from minutebook_settings.monitoring import MonitoringSettings
from minutebook_tools.decorators import ActionMark, ToolMark
from minutebook_tools.output_limits import Emitted

LENGTH = struct.Struct("!Q")


class FunctionName(NamedTuple):
    """The name of a plug-in's function. An action's handler is named by the action's type."""

    kind: Literal["tool", "action", "guardrail", "hook"]
    name: str


@dataclass(frozen=True)
class DeclaredFunction:
    is_async: bool
    mark: ToolMark | ActionMark | None = None
    description: str = ""
    parameters: JsonObject = field(default_factory=dict)


@dataclass(frozen=True)
class CallScope:
    """Whose chat a function runs for."""

    chat_id: str = ""
    owner: str = ""
    person: str | None = None
    step_id: str = ""
    sender: Widget | None = None


@dataclass(frozen=True)
class LoadPlugins:
    plugins: list[str]
    path: list[str]
    monitoring: MonitoringSettings


@dataclass(frozen=True)
class PluginLoading:
    plugin: str


@dataclass(frozen=True)
class PluginsLoaded:
    functions: dict[FunctionName, DeclaredFunction]
    fault: str | None = None


@dataclass(frozen=True)
class Invoke:
    id: int
    name: FunctionName
    is_async: bool
    arguments: tuple[Any, ...]
    call_scope: CallScope


@dataclass(frozen=True)
class StopCall:
    id: int


@dataclass(frozen=True)
class CallBegan:
    id: int


@dataclass(frozen=True)
class CallSkipped:
    """The call had been withdrawn by the time that its turn came."""

    is_async: bool


@dataclass(frozen=True)
class CallEmitted:
    id: int
    event: Emitted


class ModelQuestion(Value):
    text: str
    model: str | None
    options: Options


class FileToStore(NamedTuple):
    media_type: str
    data: bytes


@dataclass(frozen=True)
class ServiceRequest:
    """A call's request to the service. `number` distinguishes the requests of one call."""

    id: int
    number: int
    what: ModelQuestion | FileToStore


@dataclass(frozen=True)
class ServiceResponse:
    """A piece of a model's answer or, with `is_last`, the result of a ServiceRequest."""

    id: int
    number: int
    text: str
    is_last: bool = False
    is_error: bool = False


@dataclass(frozen=True)
class CallEnded:
    """A call's result.

    Nothing of the call is running any more.
    `tool_error_message` is a ToolError's message, and `error` any other's type.
    """

    id: int
    json: str = "null"
    then_answer: bool = False
    tool_error_message: str | None = None
    error: str | None = None
    stack: str = ""


ToHost: TypeAlias = LoadPlugins | Invoke | StopCall | ServiceResponse
FromHost: TypeAlias = PluginLoading | PluginsLoaded | CallBegan | CallSkipped | CallEmitted | ServiceRequest | CallEnded


def framed(message: ToHost | FromHost) -> bytes:
    data = pickle.dumps(message)
    return LENGTH.pack(len(data)) + data


def claim(claims: int, id: int) -> bool:
    """The host claims a call to begin it, and the service to withdraw it. Only one can, however stuck the other is.

    `claims` is a file that both have open, with a byte for each call. The kernel merges adjacent locks.
    """
    try:
        fcntl.lockf(claims, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, id)
    except (BlockingIOError, PermissionError):
        return False
    return True
