"""Ports to listen on."""

import errno
import secrets
import socket

from minutebook_settings import ConfigError

LOOPBACK = "127.0.0.1"
# Below the range that outgoing connections draw from, or one could take the port of a server that is restarting.
_QUIET_PORTS = range(15000, 32000)


def free_port(preferred: int | None = None) -> int:
    port = preferred or secrets.choice(_QUIET_PORTS)
    while (error := _bind(LOOPBACK, port)) and error.errno == errno.EADDRINUSE:
        port = secrets.choice(_QUIET_PORTS)
    return port


def require_free(host: str, port: int, remedy: str) -> None:
    if error := _bind(host, port):
        cause = "the port is already in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise ConfigError(f"Cannot listen on {address(host, port)}: {cause}. {remedy}")


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def reachable(host: str) -> str:
    """The address at which this machine reaches a server of its own that listens on `host`."""
    return {"0.0.0.0": LOOPBACK, "": LOOPBACK, "::": "::1"}.get(host, host)


def _bind(host: str, port: int) -> OSError | None:
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((host, port))
            probe.listen()
    except OSError as error:
        return error
    return None
