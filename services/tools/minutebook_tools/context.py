"""What a plug-in can do besides giving a result. Everything goes out at once, and in order."""

from contextlib import nullcontext
from itertools import count
from typing import Any, Literal

from minutebook_events.base import JsonObject
from minutebook_events.json_text import repair_surrogates
from minutebook_events.options import Options
from minutebook_events.parts import Citation, HiddenContext, Image, Text, Widget
from minutebook_events.tool_progress import PartShown, ToolProgressed
from minutebook_tools.handles import WidgetHandle, WorkflowHandle
from minutebook_tools.plugin_host.call import PluginCall
from minutebook_tools.plugin_protocol import ModelQuestion


class Context:
    """What a plug-in's function can do during its call.

    `sender` is the widget that an action came from. Once the call has ended, showing anything raises ToolError.
    """

    def __init__(self, call: PluginCall) -> None:
        self._call, self._numbers = call, count()
        self.chat_id, self.owner, self.person = call.call_scope.chat_id, call.call_scope.owner, call.call_scope.person
        self.sender = WidgetHandle(call, call.call_scope.sender) if call.call_scope.sender else None

    @property
    def stopped(self) -> bool:
        """Whether the call has been cancelled or has timed out. A non-async function must poll this."""
        return self._call.has_ended

    def progress(self, text: str, *, icon: str | None = None) -> None:
        self._call.emit(ToolProgressed(text=text, icon=icon))

    def notice(
        self, message: str, *, level: Literal["info", "warning", "danger"] = "info", title: str | None = None
    ) -> None:
        """Shows a temporary banner, in a client that supports them."""
        self._call.emit(
            ToolProgressed(text="", details={"notice": {"level": level, "message": message, "title": title}})
        )

    def effect(self, name: str, data: JsonObject | None = None) -> None:
        """Sends an effect to the client's own code, without waiting for an answer."""
        self._call.emit(ToolProgressed(text="", details={"effect": {"name": name, "data": data or {}}}))

    def say(self, text: str) -> None:
        """Adds to the text of the reply."""
        self._call.emit(PartShown(part=Text(text=text)))

    def cite(
        self, title: str, *, url: str | None = None, filename: str | None = None, description: str | None = None
    ) -> None:
        self._call.emit(PartShown(part=Citation(title=title, url=url, filename=filename, description=description)))

    def hide(self, content: Any) -> None:
        """Adds context that only the model sees, in this and every later prompt."""
        self._call.emit(PartShown(part=HiddenContext(content=content)))

    def show(self, tree: JsonObject, *, copy_text: str | None = None, done: bool = True) -> WidgetHandle:
        widget = WidgetHandle(self._call, Widget(id=self._new_id(), tree=tree, copy_text=copy_text))
        widget.update(done=done)
        return widget

    async def image(self, data: bytes, media_type: str = "image/png") -> None:
        url = await self._call.store(media_type, data)
        self._call.emit(PartShown(part=Image(id=self._new_id(), url=url)))

    def workflow(self, summary: str | None = None, *, icon: str | None = None) -> WorkflowHandle:
        return WorkflowHandle(self._call, self._new_id(), summary, icon)

    async def ask(
        self,
        question: str,
        *,
        model: str | None = None,
        into: tuple[WidgetHandle, str] | None = None,
        **options: Any,
    ) -> str:
        """Runs a model, by default the reply's, on the question alone. `into` is a widget, and the id of its node."""
        asked = ModelQuestion(text=repair_surrogates(question), model=model, options=Options(**options))
        with into[0].streaming(into[1]) if into else nullcontext() as on_text:
            return await self._call.ask(asked, on_text)

    def answer(self) -> None:
        """Has the model reply once this action's handler returns."""
        self._call.then_answer = True

    def _new_id(self) -> str:
        return f"{self._call.call_scope.step_id}_w{next(self._numbers)}"
