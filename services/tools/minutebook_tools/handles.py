"""Handles through which a plug-in updates the widgets and workflows that it shows."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from types import TracebackType
from typing import Any, Self

from minutebook_events.base import JsonObject
from minutebook_events.parts import Task, Widget, Workflow
from minutebook_events.tool_progress import PartShown, WidgetTextDelta
from minutebook_events.tool_run import with_node, with_text
from minutebook_tools.base import ToolError
from minutebook_tools.plugin_host.call import PluginCall


class WidgetHandle:
    def __init__(self, call: PluginCall, widget: Widget) -> None:
        self._call, self._is_open = call, False
        self.id, self.tree, self.copy_text = widget.id, widget.tree, widget.copy_text

    def update(self, tree: JsonObject | None = None, *, done: bool = True) -> None:
        """Shows `tree` in its place. Unless `done`, more is to come."""
        self.tree, self._is_open = self.tree if tree is None else tree, not done
        self._call.emit(PartShown(part=Widget(id=self.id, tree=self.tree, copy_text=self.copy_text), done=done))

    def append(self, node_id: str, text: str) -> None:
        """Adds to the `value` of the node with this `id`."""
        if not self._is_open:
            self.update(done=False)
        self.tree = with_text(self.tree, node_id, text)
        self._call.emit(WidgetTextDelta(widget_id=self.id, node_id=node_id, text=text))

    @contextmanager
    def streaming(self, node_id: str) -> Iterator[Callable[[str], None]]:
        """Marks the node as streaming, and gives the function that adds to it. The widget is done afterwards."""
        if (marked := with_node(self.tree, node_id, lambda _: {"streaming": True})) != self.tree or not self._is_open:
            self.update(marked, done=False)
        try:
            yield partial(self.append, node_id)
        finally:
            with suppress(ToolError):  # The call was stopped.
                self.update(with_node(self.tree, node_id, lambda _: {"streaming": False}))


class WorkflowHandle:
    """A workflow that is open for the length of a `with` block. `summary` and `icon` may be set until then."""

    def __init__(self, call: PluginCall, id: str, summary: str | None, icon: str | None) -> None:
        self._call, self._id, self._tasks = call, id, list[Task]()
        self.summary, self.icon = summary, icon
        self._opened_at = time.monotonic()

    def add(self, title: str, *, content: str | None = None, icon: str | None = None, done: bool = True) -> int:
        """Adds a task, and returns its index."""
        self._tasks.append(Task(title=title, content=content, icon=icon, done=done))
        self._show(done=False)
        return len(self._tasks) - 1

    def update(self, index: int, **changes: Any) -> None:
        self._tasks[index] = Task(**dict(self._tasks[index]) | changes)
        self._show(done=False)

    def __enter__(self) -> Self:
        self._show(done=False)
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None) -> None:
        if kind is None:
            self._tasks = [task.model_copy(update={"done": True}) for task in self._tasks]
            self._show(done=True)

    def _show(self, *, done: bool) -> None:
        seconds = time.monotonic() - self._opened_at
        workflow = Workflow(
            id=self._id, tasks=tuple(self._tasks), summary=self.summary, icon=self.icon, seconds=seconds
        )
        self._call.emit(PartShown(part=workflow, done=done))
