"""What the audit routes share."""

from typing import TypeVar

from pydantic import BaseModel

from minutebook_audit.desk import Desk
from minutebook_audit.ledger import Ledger
from minutebook_audit.progress import Progress, quietly
from minutebook_events.audit.looks import Who
from minutebook_gateway.web.call import Call
from minutebook_gateway.web.validation import validated

_Query = TypeVar("_Query", bound=BaseModel)


async def desk_for(request: Call, progress: Progress = quietly) -> Desk:
    gateway, directory = request.gateway, request.gateway.access.directory
    await directory.catch_up()
    who = Who(request.actor, request.user.role)
    return Desk(gateway.log, Ledger(gateway.log, gateway.views), directory, who, progress)


def from_the_query(request: Call, model: type[_Query]) -> _Query:
    return validated(model, dict(request.query_params.items()))
