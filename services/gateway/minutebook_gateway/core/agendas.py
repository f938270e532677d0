"""Works out a reply's agenda from what its caller asked for and what the operator has set up."""

from minutebook_events.agenda import Agenda
from minutebook_events.errors import Refusal
from minutebook_events.questions import ASK_USER
from minutebook_events.toolset import Toolset
from minutebook_gateway.core.ask import Ask
from minutebook_log import Log
from minutebook_settings import Settings


class Agendas:
    def __init__(self, log: Log, settings: Settings) -> None:
        self._log, self._settings = log, settings

    async def toolsets(self) -> dict[str, Toolset]:
        """Everything that `tool_ids` may name."""
        return {ASK_USER.id: Toolset(id=ASK_USER.id, kind="builtin", name="Ask the user", tools=(ASK_USER,))}

    async def of(self, ask: Ask) -> Agenda | None:
        """None for a reply that is one completion and no more."""
        known = await self.toolsets() if ask.tool_ids else {}
        if unknown := next((id for id in ask.tool_ids if id not in known), None):
            raise Refusal("invalid_request", f"There is no tool {unknown[:100]!r}.", param="tool_ids")
        tools = (*ask.tools, *(tool for id in dict.fromkeys(ask.tool_ids) for tool in known[id].tools))
        return Agenda(tools=tools, chores=tuple(ask.chores), max_rounds=16) if tools or ask.chores else None
