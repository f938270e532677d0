"""OpenAI's Responses and Conversations. A response is a reply in a chat's tree, and a conversation is a chat."""

from litestar import Router

from minutebook_gateway.doors.responses import conversations, create, socket, stored

router = Router(
    "/v1",
    route_handlers=[*create.routes, *stored.routes, *conversations.routes, socket.serve],
    include_in_schema=False,
)
