"""The embedded NATS server when `nats.listen` opens it to other hosts, which it serves only over TLS."""

import socket
import ssl
from pathlib import Path

import psutil

from minutebook_cli.servers.certificates import issue_certificate
from minutebook_cli.servers.nats import NatsServer
from minutebook_cli.servers.ports import address, reachable
from minutebook_settings import ConfigError, NatsSettings


class PublicNatsServer(NatsServer):
    def __init__(self, folder: Path, wanted: NatsSettings) -> None:
        super().__init__(folder, wanted)
        self.host, self.port = wanted.listen_address
        here = reachable(self.host)
        names = [*wanted.advertise, *([here] if here == self.host else _own_names())]
        self.public_url = f"tls://{address(names[0], self.port)}"
        authority, certificate, key = _given(wanted) or issue_certificate(folder / "tls", [*names, here])
        self.config["listen"] = address(self.host, self.port)
        self.config["tls"] = {"cert_file": str(certificate), "key_file": str(key), "timeout": 10}
        client = {"url": (f"tls://{address(here, self.port)}",), "tls_ca": authority}
        self.settings = self.settings.model_copy(update=client | {"tls_hostname": wanted.tls_hostname or names[0]})


def _own_names() -> list[str]:
    """Lists this host's addresses and then its names, since other hosts often cannot resolve the names."""
    addresses = (each for interface in psutil.net_if_addrs().values() for each in interface)
    outward = [each.address for each in addresses if each.family == socket.AF_INET and each.address[:4] != "127."]
    return [*outward, socket.gethostname(), "localhost"]


def _given(wanted: NatsSettings) -> tuple[Path | None, Path, Path] | None:
    if not wanted.tls_cert:
        return None
    try:
        ssl.create_default_context(cafile=wanted.tls_ca).load_cert_chain(wanted.tls_cert, wanted.tls_key)
    except OSError as error:
        raise ConfigError(f"Cannot load the TLS files named in [nats]: {error}.") from None
    return wanted.tls_ca, wanted.tls_cert, wanted.tls_key or wanted.tls_cert
