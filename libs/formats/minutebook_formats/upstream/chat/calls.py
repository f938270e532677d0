"""Puts an upstream's tool-call fragments in order. Servers differ on indexes, ids, and when the name comes."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from secrets import token_hex
from typing import Any

from minutebook_events.json_text import repair_surrogates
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


class ToolCallAssembler:
    def __init__(self, may_call: Callable[[str], bool]) -> None:
        self._may_call = may_call
        self._all: list[_PartialCall] = []
        self._by_their_index: dict[Any, _PartialCall] = {}
        self._ids: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._ids)

    def feed(self, fragment: dict[str, Any]) -> list[ToolCallDelta]:
        function = fragment.get("function") or {}
        name, arguments = function.get("name") or "", function.get("arguments")
        call = self._call_for(fragment.get("index"), fragment.get("id") or None, name)
        if call.index is None and name != call.name:
            call.name += name
        call.held += call.characters.feed(arguments if isinstance(arguments, str | None) else json.dumps(arguments))
        # The name may come in pieces, so it is taken as whole only once arguments begin, here or in a later call.
        if not (call.name and call.held):
            return []
        earlier = [each for each in self._all[: self._all.index(call)] if each.name and each.index is None]
        return [self._release(each) for each in (*earlier, call) if self._may_call(each.name)]

    def finish(self, *, cut: bool) -> list[ToolCallDelta]:
        for call in self._all:
            call.held += call.characters.finish()
            if not (call.has_arguments or call.held or cut):
                call.held = "{}"
        return [self._release(call) for call in self._all if call.name and call.held and self._may_call(call.name)]

    def _call_for(self, index: Any, id: str | None, name: str) -> _PartialCall:
        call = self._by_their_index.get(index)
        is_next = call is not None and name and (id != call.id if id and call.id else index is None and call.name)
        if call is None or is_next:
            call = self._by_their_index[index] = _PartialCall(id, SurrogateJoiner())
            self._all.append(call)
        call.id = call.id or id
        return call

    def _release(self, call: _PartialCall) -> ToolCallDelta:
        arguments, call.held = call.held, ""
        call.has_arguments |= bool(arguments)
        if call.index is not None:
            return ToolCallDelta(index=call.index, arguments=arguments)
        id = repair_surrogates(call.id) if call.id and call.id not in self._ids else f"call_{token_hex(12)}"
        call.index = len(self._ids)
        self._ids.add(id)
        return ToolCallDelta(index=call.index, id=id, name=repair_surrogates(call.name), arguments=arguments)
