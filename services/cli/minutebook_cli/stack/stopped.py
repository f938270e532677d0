"""Lets a command work on a stack that is stopped, by running its servers, and none of its services, meanwhile."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from minutebook_cli.stack.lock import locked
from minutebook_cli.stack.process_file import ProcessFile
from minutebook_cli.stack.signals import interrupt, on_stop_signal
from minutebook_cli.stack.supervisor import Supervisor, stop_members
from minutebook_settings import ConfigError, Settings, load
from minutebook_settings.stack_files import has_stack_file, stack_file

_SERVERS = {"nats", "postgres"}


@contextmanager
def with_servers(settings: Settings) -> Iterator[Settings]:
    """Gives settings that reach the stores. Those of a running stack, or of other servers, come back as they are."""
    with ExitStack() as held:
        if _is_stopped(settings, held):
            settings = held.enter_context(_started(settings))
        on_stop_signal(interrupt)
        yield settings


def _is_stopped(settings: Settings, held: ExitStack) -> bool:
    """Whether the stack is stopped. If so, its folder is now locked."""
    is_joined, register = has_stack_file(settings.data), ProcessFile(settings.data)
    if not is_joined and settings.nats.url and settings.postgres.url:
        return False
    if not any((settings.data / server).is_dir() for server in _SERVERS):
        return False
    if is_joined and {member.role for member in register.running()} >= _SERVERS:
        return False
    try:
        held.enter_context(locked(settings.data))
    except ConfigError:
        if is_joined:
            return False
        raise
    stop_members(register.running())
    stack_file(settings.data).unlink(missing_ok=True)
    return True


@contextmanager
def _started(joined: Settings) -> Iterator[Settings]:
    """Starts the servers. NATS stays on loopback even if it is usually open to other hosts, so nobody else writes."""
    from minutebook_cli.stack.embedded import prepare_servers

    settings = load(join=False, config=joined.config, data=joined.data)
    embedded = prepare_servers(settings.model_copy(update={"nats": settings.nats.model_copy(update={"listen": None})}))
    with Supervisor(ProcessFile(settings.data)).supervising() as supervisor:
        supervisor.start(embedded.servers)
        supervisor.wait_until(embedded.answer)
        yield embedded.settings
