"""Puts an upstream's tool-call fragments in order. Servers differ on indexes, ids, and when the name comes."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from secrets import token_hex
from typing import Any

from minutebook_events.base import JsonObject
from minutebook_events.json_text import json_object_in, repair_surrogates
from minutebook_events.opaque import Opaque
from minutebook_events.progress import ToolCallDelta
from minutebook_formats.upstream.surrogates import SurrogateJoiner


@dataclass
class _PartialCall:
    id: str | None
    characters: SurrogateJoiner
    name: str = ""
    held: str = ""
    index: int | None = None
    has_arguments: bool = False
    written: list[str] = field(default_factory=list)
    opaque: tuple[Opaque, ...] = ()
    may_be_an_echo: bool = False
    """It began with the name of the call before it, and nothing else to tell the two apart."""


class ToolCallAssembler:
    def __init__(
        self,
        may_call: Callable[[str], bool],
        opaque: Callable[[JsonObject], tuple[Opaque, ...]] = lambda _: (),
        *,
        only_one: bool = False,
    ) -> None:
        """`opaque` wraps the fields of a call that its provider wants back."""
        self._may_call, self._opaque, self._only_one = may_call, opaque, only_one
        self._all: list[_PartialCall] = []
        self._by_their_index: dict[Any, _PartialCall] = {}
        self._ids: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._ids)

    def feed(self, fragment: dict[str, Any]) -> list[ToolCallDelta]:
        function = fragment.get("function") or {}
        name, arguments = function.get("name") or "", function.get("arguments")
        arguments = arguments or "" if isinstance(arguments, str | None) else json.dumps(arguments)
        call = self._call_for(fragment.get("index"), fragment.get("id") or None, name, arguments)
        if extra := fragment.get("extra_content"):
            call.opaque = self._opaque({"extra_content": extra})
        call.written += [arguments] if arguments else []
        if call.index is None and name != call.name:
            call.name += name
        call.held += call.characters.feed(arguments)
        # The name may come in pieces, so it is taken as whole only once arguments begin, here or in a later call.
        if not (call.name and call.held):
            return []
        earlier = [each for each in self._all[: self._all.index(call)] if each.name and each.index is None]
        return [self._release(each) for each in (*earlier, call) if self._is_wanted(each)]

    def finish(self, *, cut: bool) -> list[ToolCallDelta]:
        for call in self._all:
            call.held += call.characters.finish()
            if not (call.has_arguments or call.held or cut or call.may_be_an_echo):
                call.held = "{}"
        unsent = (call for call in self._all if call.held or (call.opaque and call.index is not None))
        return [self._release(call) for call in unsent if call.name and self._is_wanted(call)]

    def _is_wanted(self, call: _PartialCall) -> bool:
        return self._may_call(call.name) and not (self._only_one and call.index is None and self._ids)

    def _call_for(self, index: Any, id: str | None, name: str, arguments: str) -> _PartialCall:
        call = self._by_their_index.get(index)
        if call is None or (name and _begins_another(call, index, id, name, arguments)):
            is_alike = call is not None and not id and name == call.name
            call = self._by_their_index[index] = _PartialCall(id, SurrogateJoiner(), may_be_an_echo=is_alike)
            self._all.append(call)
        call.id = call.id or id
        return call

    def _release(self, call: _PartialCall) -> ToolCallDelta:
        arguments, call.held, opaque, call.opaque = call.held, "", call.opaque, ()
        call.has_arguments |= bool(arguments)
        if call.index is not None:
            return ToolCallDelta(index=call.index, arguments=arguments, opaque=opaque)
        id = repair_surrogates(call.id) if call.id and call.id not in self._ids else f"call_{token_hex(12)}"
        call.index = len(self._ids)
        self._ids.add(id)
        return ToolCallDelta(
            index=call.index, id=id, name=repair_surrogates(call.name), arguments=arguments, opaque=opaque
        )


def _begins_another(call: _PartialCall, index: Any, id: str | None, name: str, arguments: str) -> bool:
    """Of a fragment with a name. Some servers give every call one index and no id, and some repeat a call's name."""
    if id and call.id:
        return id != call.id or (name != call.name and bool(call.written))
    if index is None:
        return bool(call.name)
    if name != call.name:
        return bool(call.written)
    has_closed = call.written and call.written[-1].rstrip().endswith("}") and arguments.lstrip()[:1] in ("{", "")
    return bool(has_closed) and json_object_in("".join(call.written)) is not None
