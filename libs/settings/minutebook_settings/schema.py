"""Every setting, with its default. docs/configuration.md says what each does."""

from contextlib import suppress
from typing import Annotated
from urllib.parse import urlsplit

from platformdirs import user_data_path
from pydantic import Field, field_validator

from minutebook_settings.accounts import AccountsSettings, OidcSettings
from minutebook_settings.chatkit import AttachmentSettings, ChatKitSettings, TranscriptionSettings
from minutebook_settings.fields import AbsolutePath, CommaSeparated, Secret, Strings, Table, matching
from minutebook_settings.models import Models
from minutebook_settings.monitoring import MonitoringSettings
from minutebook_settings.quotas import QuotaSettings
from minutebook_settings.retention import RetentionSettings
from minutebook_settings.seals import SealSettings
from minutebook_settings.toolkits import ImagesSettings, SearchSettings, ShellSettings, ToolServers
from minutebook_settings.tools import Guardrails, ToolLimits, Tools

MIB = 2**20

_IS_POSTGRES = matching(r"postgres(ql)?(\+asyncpg)?://.*", "must begin with postgresql://")


def _host_and_port(text: str) -> tuple[str, int]:
    with suppress(ValueError):
        address = urlsplit(f"//{text}")
        if address.netloc == text and address.hostname and address.port:
            return address.hostname, address.port
    raise ValueError('must be a host and a port, such as "0.0.0.0:4222"')


class NatsSettings(Table):
    url: CommaSeparated = Field((), repr=False)
    user: str | None = None
    password: str | None = Field(None, repr=False)
    token: str | None = Field(None, repr=False)
    credentials: AbsolutePath | None = None
    tls_ca: AbsolutePath | None = None
    tls_cert: AbsolutePath | None = None
    tls_key: AbsolutePath | None = None
    tls_hostname: str | None = None
    replicas: int = Field(1, ge=1, le=5)
    max_record_mb: int | None = Field(None, ge=1)
    delta_days: float = Field(3, gt=0)
    # These three configure the embedded server alone.
    listen: str | None = None
    advertise: CommaSeparated = ()
    sync_always: bool = True

    @property
    def listen_address(self) -> tuple[str, int]:
        return _host_and_port(self.listen or "")

    @field_validator("listen")
    @classmethod
    def _is_an_address(cls, listen: str | None) -> str | None:
        if listen is not None:
            _host_and_port(listen)
        return listen


class PostgresSettings(Table):
    url: Annotated[str, _IS_POSTGRES] | None = Field(None, repr=False)


class GatewaySettings(Table):
    max_body_mb: int = Field(32, ge=1)
    held_bodies_mb: int = Field(512, ge=1)
    request_timeout: float = Field(10, gt=0)
    worker_wait: float = Field(15, ge=0)
    needs_tools: bool = False
    socket_minutes: float = Field(60, gt=0)
    min_free_disk_mb: int = Field(256, ge=0)


class WorkerSettings(Table):
    drain_timeout: float = Field(300, ge=0)
    orphan_timeout: float = Field(60, gt=0)


class Settings(Table):
    config: AbsolutePath | None = None
    data: AbsolutePath = Field(default_factory=lambda: user_data_path("minutebook"))
    host: str = "127.0.0.1"
    port: int = Field(8600, ge=0, le=65535)
    admin_key: Secret | None = Field(None, repr=False)
    nats: NatsSettings = NatsSettings()
    postgres: PostgresSettings = PostgresSettings()
    gateway: GatewaySettings = GatewaySettings()
    worker: WorkerSettings = WorkerSettings()
    monitoring: MonitoringSettings = MonitoringSettings()
    chatkit: ChatKitSettings = ChatKitSettings()
    attachments: AttachmentSettings = AttachmentSettings()
    transcription: TranscriptionSettings = TranscriptionSettings()
    accounts: AccountsSettings = AccountsSettings()
    oidc: OidcSettings = OidcSettings()
    quotas: QuotaSettings = QuotaSettings()
    seals: SealSettings = SealSettings()
    retention: RetentionSettings = RetentionSettings()
    shell: ShellSettings = ShellSettings()
    web_search: SearchSettings = SearchSettings()
    image_generation: ImagesSettings = ImagesSettings()
    tool_servers: ToolServers = Field(default_factory=dict)
    models: Models = Field(default_factory=dict)
    plugins: Strings = ()
    tools: Tools = Field(default_factory=dict)
    tool_limits: ToolLimits = ToolLimits()
    guardrails: Guardrails = Field(default_factory=dict)
