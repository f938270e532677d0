"""A response ends with the calls that need approval, and the next one begins with those that were given it."""

from collections.abc import Sequence

from minutebook_events.agenda import OfferedTool
from minutebook_events.errors import Refusal
from minutebook_events.parts import ToolCall
from minutebook_gateway.doors.responses.hosted_calls import HostedCall
from minutebook_gateway.doors.responses.hosted_items import ApprovalRequest, ApprovalResponse, McpCall, ToolList
from minutebook_gateway.doors.responses.input_items import Item
from minutebook_gateway.doors.responses.lookup import ResponseLookup


async def approved_calls(
    lookup: ResponseLookup, items: Sequence[Item], used: set[str], hosted: Sequence[OfferedTool], *, relayed: bool
) -> dict[str, ToolCall]:
    """Returns the approved calls by approval request id.

    Each is read from the log, so it is exactly what the model made.
    """
    made = used | {item.approval_request_id for item in items if isinstance(item, McpCall)}
    verdicts = {answer.approval_request_id: answer.approve for answer in _pending_approvals(items)}
    return {
        id: _as_offered_now(await lookup.proposal(id), hosted)
        for id, approve in verdicts.items()
        if approve and id not in made and (not relayed or await lookup.has_chat_of(id))
    }


def _pending_approvals(items: Sequence[Item]) -> list[ApprovalResponse]:
    """A client that keeps its own history sends old approvals again.

    Those are followed by model output, and are ignored.
    """
    answers: list[ApprovalResponse] = []
    for item in items:
        if isinstance(item, ApprovalResponse):
            answers.append(item)
        elif answers and not isinstance(item, ApprovalRequest | ToolList) and _is_the_models(item):
            answers = []
    return answers


def _is_the_models(item: Item) -> bool:
    return getattr(item, "role", None) == "assistant" or item.type.endswith("_call")


def _as_offered_now(proposal: HostedCall, hosted: Sequence[OfferedTool]) -> ToolCall:
    for tool in hosted:
        if (tool.id, tool.own_name) == (proposal.tool.id, proposal.tool.own_name):
            return proposal.asked.model_copy(update={"name": tool.name})
    message = f"The approved tool {proposal.tool.own_name!r} is not among this request's `tools`."
    raise Refusal("invalid_request", message, param="tools")
