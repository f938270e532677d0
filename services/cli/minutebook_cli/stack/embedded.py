"""The servers that a stack runs itself, because its settings name no others."""

from dataclasses import dataclass

from minutebook_cli.join import credential_for
from minutebook_cli.private import write_private
from minutebook_cli.servers.base import Server
from minutebook_cli.servers.nats import NatsServer
from minutebook_cli.servers.open_nats import OpenNatsServer
from minutebook_cli.servers.postgres import PostgresServer
from minutebook_cli.stack.banner import invitation
from minutebook_settings import Settings


@dataclass(frozen=True)
class Embedded:
    servers: list[Server]
    settings: Settings
    """The settings, with these servers' addresses and credentials filled in."""
    invitation: str

    def answer(self) -> bool:
        return all(server.answers() for server in self.servers)


def prepare_servers(settings: Settings) -> Embedded:
    """Fetches their programs and makes their folders, where that has not been done before."""
    servers: list[Server] = []
    how_to_join = ""
    if not settings.nats.url:
        nats = (OpenNatsServer if settings.nats.listen else NatsServer)(settings.data / "nats", settings.nats)
        settings = settings.model_copy(update={"nats": nats.settings})
        servers.append(nats)
        how_to_join = _invite(nats) if isinstance(nats, OpenNatsServer) else ""
    if not settings.postgres.url:
        postgres = PostgresServer(settings.data / "postgres")
        settings = settings.model_copy(update={"postgres": settings.postgres.model_copy(update={"url": postgres.url})})
        servers.append(postgres)
    return Embedded(servers, settings, how_to_join)


def _invite(nats: OpenNatsServer) -> str:
    path = nats.folder / "join.credential"
    is_new = not path.exists()
    write_private(path, credential_for(nats.settings))
    return invitation(nats.public_url, path, is_new=is_new)
