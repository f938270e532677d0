"""A private certificate authority, for a NATS server that other hosts reach."""

import ipaddress
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from minutebook_cli.private_files import write_private

_AUTHORITY = x509.Name.from_rfc4514_string("CN=minutebook")
_SERVER = x509.Name.from_rfc4514_string("CN=minutebook NATS")
_SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=False,
    encipher_only=False,
    decipher_only=False,
)


def issue_certificate(folder: Path, hosts: Iterable[str]) -> tuple[Path, Path, Path]:
    """Returns the authority's lasting certificate, and a new certificate and key for the server's current addresses."""
    authority, key = _authority(folder), _new_key(folder / "server.key")
    names = x509.SubjectAlternativeName([_name(host) for host in dict.fromkeys(hosts)])
    certificate = (
        _certificate(_SERVER, key)
        .add_extension(names, critical=False)
        .add_extension(x509.ExtendedKeyUsage([x509.OID_SERVER_AUTH]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key()), critical=False)
    )
    _sign(certificate, authority, folder / "server.pem")
    return folder / "ca.pem", folder / "server.pem", folder / "server.key"


def _authority(folder: Path) -> ec.EllipticCurvePrivateKey:
    if (folder / "ca.pem").exists():
        kept = serialization.load_pem_private_key((folder / "ca.key").read_bytes(), password=None)
        assert isinstance(kept, ec.EllipticCurvePrivateKey)
        return kept
    key = _new_key(folder / "ca.key")
    certificate = (
        _certificate(_AUTHORITY, key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_SIGNS_CERTIFICATES, critical=True)
    )
    _sign(certificate, key, folder / "ca.pem")
    return key


def _new_key(path: Path) -> ec.EllipticCurvePrivateKey:
    key = ec.generate_private_key(ec.SECP256R1())
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    write_private(path, pem.decode())
    return key


def _certificate(subject: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return x509.CertificateBuilder(
        issuer_name=_AUTHORITY,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),  # Another host's clock may be behind.
        not_valid_after=now + timedelta(days=20 * 365),
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _sign(certificate: x509.CertificateBuilder, key: ec.EllipticCurvePrivateKey, path: Path) -> None:
    write_private(path, certificate.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode())


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())
