"""A refusal with the status that Open WebUI gives it."""

from minutebook_events.errors import Refusal


class RefusalWithStatus(Refusal):
    """A refusal to which this protocol gives a status of its own."""

    def __init__(self, status: int, message: str, *, param: str | None = None) -> None:
        super().__init__("invalid_request", message, param=param)
        self.status = status
