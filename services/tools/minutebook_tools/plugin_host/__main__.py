"""Loads the plug-ins, and runs their functions for the service that started it."""

import asyncio
import fcntl
import os
import pickle
import signal
import socket
import sys
from contextlib import suppress
from threading import Lock, Thread
from typing import Any

from minutebook_runtime.telemetry.logs import start_logging
from minutebook_settings import ConfigError
from minutebook_tools.plugin_host.loader import load_module, plugin_functions
from minutebook_tools.plugin_host.runner import CallRunner
from minutebook_tools.plugin_protocol import LENGTH, FromHost, LoadPlugins, PluginLoading, PluginsLoaded, framed

_EXIT_TIMEOUT = 2


class ServicePipe:
    def __init__(self, descriptor: int) -> None:
        self._socket, self._sending = socket.socket(fileno=descriptor), Lock()
        self._socket.setblocking(True)

    def send(self, message: FromHost) -> None:
        data = framed(message)
        with self._sending, suppress(ConnectionError):
            self._socket.sendall(data)

    def receive(self) -> Any:
        """Raises ConnectionError once the service has hung up."""
        return pickle.loads(self._read(*LENGTH.unpack(self._read(LENGTH.size))))

    def _read(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            if not (more := self._socket.recv(size - len(data), socket.MSG_WAITALL)):
                raise ConnectionError
            data += more
        return data


async def serve(service_pipe: ServicePipe, claims: int) -> None:
    load: LoadPlugins = service_pipe.receive()
    sys.path[:] = load.path
    start_logging("tools", load.monitoring)
    try:
        modules = []
        for name in dict.fromkeys(load.plugins):
            service_pipe.send(PluginLoading(name))
            modules.append(load_module(name))
        entries = plugin_functions(modules)
    except ConfigError as error:
        service_pipe.send(PluginsLoaded({}, str(error)))
        return
    runner, loop, hung_up = CallRunner(entries, service_pipe.send, claims), asyncio.get_running_loop(), asyncio.Event()

    def listen() -> None:
        try:
            with suppress(ConnectionError):
                while True:
                    runner.take(service_pipe.receive())
        finally:
            signal.alarm(_EXIT_TIMEOUT)
            loop.call_soon_threadsafe(hung_up.set)

    Thread(target=listen, daemon=True).start()
    service_pipe.send(PluginsLoaded({name: entry.declared for name, entry in entries.items()}))
    await hung_up.wait()


def _die_with_the_service(pipe: int) -> None:
    """Arranges for SIGIO when the service's end of the pipe closes. On Linux that ends even a process stuck in C."""
    fcntl.fcntl(pipe, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)


def main(service_pipe: int, claims: int, pipe: int) -> None:
    for descriptor in (service_pipe, claims, pipe):
        os.set_inheritable(descriptor, False)
    _die_with_the_service(pipe)
    # A service manager may signal every process at once, and the service still has calls to finish.
    signal.signal(signal.SIGTERM, lambda *_: None)
    asyncio.new_event_loop().run_until_complete(serve(ServicePipe(service_pipe), claims))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
