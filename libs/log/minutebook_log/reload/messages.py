"""What the coordinator of a reload and the services say to each other."""

from secrets import token_hex
from typing import Literal

from pydantic import Field

from minutebook_events.base import Value
from minutebook_events.config_reloads import ConfigReloaded
from minutebook_log.nats.layout import ROOT
from minutebook_log.nats.stored_state import StoredState
from minutebook_runtime.presence import ServiceRole
from minutebook_settings import Models

ROLL_CALL = f"{ROOT}.reload.roll-call"
LEASE = 15.0
"""Seconds without a request, after which a service discards what it has prepared."""


class Participant(Value):
    id: str
    role: ServiceRole
    host: str
    pid: int

    @property
    def subject(self) -> str:
        return f"{ROOT}.reload.service.{self.id}"

    def __str__(self) -> str:
        return f"{'tools service' if self.role == 'tools' else self.role} (pid {self.pid} on {self.host})"


class ReloadRequest(Value):
    """`prepare` is sent again and again, until every service is ready. `models` are those of the gateways."""

    reload_id: str = Field(pattern="^[0-9a-f]*$")
    step: Literal["prepare", "apply", "discard"]
    models: Models = Field(default_factory=dict)
    agreed_at: float = Field(0, description="When every service was ready to apply it, in Unix time.")


class LastReload(StoredState):
    """Stored once a reload has been applied, for the services that it did not reach."""

    subject = "reload"

    agreed_at: float = 0


class ReloadAnswer(Value):
    state: Literal["preparing", "prepared", "applied", "failed"]
    problem: str = ""
    changes: ConfigReloaded = ConfigReloaded()
    needs_restart: tuple[str, ...] = ()
    models: Models = Field(default_factory=dict)
    guardrails: tuple[str, ...] = ()


def new_reload_id() -> str:
    return token_hex(8)


def encode(message: ReloadRequest | ReloadAnswer) -> bytes:
    return message.model_dump_json(exclude_defaults=True).encode()
