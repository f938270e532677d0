"""The credential with which a worker on another host joins: the password, and the authority to trust."""

import base64
from hashlib import sha256
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from minutebook_cli.private_files import write_private
from minutebook_cli.servers.credentials import USER
from minutebook_settings import ConfigError, NatsSettings


def credential_for(nats: NatsSettings) -> str:
    authorities = x509.load_pem_x509_certificates(nats.tls_ca.read_bytes()) if nats.tls_ca else []
    encoded = (base64.urlsafe_b64encode(each.public_bytes(Encoding.DER)).decode() for each in authorities)
    return ".".join([nats.password or "", *encoded])


def nats_settings_from(credential: str, data: Path) -> dict[str, Any]:
    """The `[nats]` settings that a credential stands for."""
    password, *encoded = credential.strip().split(".")
    try:
        authorities = [x509.load_der_x509_certificate(base64.urlsafe_b64decode(each)) for each in encoded]
    except ValueError:
        raise ConfigError("MINUTEBOOK_JOIN is cut short or altered. Copy it whole from `minutebook up`.") from None
    login: dict[str, Any] = {"user": USER, "password": password}
    if pem := b"".join(each.public_bytes(Encoding.PEM) for each in authorities):
        login["tls_ca"] = data / f"joined-{sha256(pem).hexdigest()[:16]}.pem"
        write_private(login["tls_ca"], pem.decode())
    return login
