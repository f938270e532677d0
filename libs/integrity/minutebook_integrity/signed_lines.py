"""JSON Lines that can be checked with the public key alone. Each line extends a hash chain, and the last signs it."""

import re
from codecs import BOM_UTF8
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from hashlib import sha256
from typing import Any

from pydantic_core import from_json, to_json

from minutebook_events.base import JsonObject
from minutebook_events.catalog import TooNew
from minutebook_events.envelope import FORMAT
from minutebook_integrity.report import FindingKind, IntegrityFinding, IntegrityReport
from minutebook_integrity.seal import Seal, newest_seal, now
from minutebook_integrity.signing import Signer, SigningKeyFile, canonical_json, is_signed
from minutebook_log import Log
from minutebook_settings import Settings

_LINK = re.compile(rb'"chain":"([0-9a-f]{64})"\}')
_CONTROL = re.compile(rb"\x7f|\xc2[\x80-\x9f]")  # JSON leaves these bare, and a terminal may obey them.
_LINK_BYTES = len('"chain":""}') + 64


class SignedLines:
    def __init__(self, signer: Signer, seal: Seal | None) -> None:
        self._signer, self._seal = signer, seal
        self._digest, self._lines = bytes(32), 0

    @classmethod
    async def open(cls, log: Log, settings: Settings) -> "SignedLines":
        seal = (await newest_seal(log.bus)).seal
        return cls(SigningKeyFile(settings).signer(seal.public_key if seal else None), seal)

    def line(self, fields: Mapping[str, Any]) -> bytes:
        body = _CONTROL.sub(lambda found: b"\\u%04x" % found[0][-1], to_json(fields))[:-1] + (b"," if fields else b"")
        self._digest, self._lines = sha256(self._digest + body).digest(), self._lines + 1
        return b'%b"chain":"%b"}\n' % (body, self._digest.hex().encode())

    def end(self) -> bytes:
        fields = {"type": "signature", "format": FORMAT, "time": now(), "lines": self._lines}
        fields |= {"digest": self._digest.hex(), "seal": self._seal and self._seal.model_dump()}
        return canonical_json(self._signer.signed(fields)) + b"\n"


def check_lines(lines: Iterable[bytes], keys: Collection[str]) -> IntegrityReport:
    """Verifies a signed export. A byte order mark, blank lines and CRLF do not count as damage."""
    report, digest, signature = IntegrityReport(), bytes(32), None
    for place, padded in enumerate(lines, 1):
        if not (line := padded.removeprefix(BOM_UTF8).strip()):
            continue
        if signature is not None:
            report.add(_finding("inserted", f"Line {place} comes after the signature.", line))
        elif link := _LINK.fullmatch(line[-_LINK_BYTES:]):
            expected, digest = sha256(digest + line[:-_LINK_BYTES]).digest(), bytes.fromhex(link[1].decode())
            report.entries += 1
            if digest != expected:
                report.add(_finding("edited", f"Line {place} was changed, or does not follow the line before.", line))
        elif (fields := _fields(line)).get("type") == "signature":
            signature = fields
        else:
            report.add(_finding("inserted", f"Line {place} is not as minutebook writes them.", line))
    if finding := _check_signature(signature, digest, keys):
        report.add(finding)
    return report


def _check_signature(signature: JsonObject | None, digest: bytes, keys: Collection[str]) -> IntegrityFinding | None:
    if signature is None:
        return _finding("cut_off", "The file has no signature at its end. It is cut short, or is not an export.")
    if not is_signed(signature):
        return _finding("forged", "The signature does not fit what it signs.")
    if signature["public_key"] not in keys:
        return _finding("forged", f"The file is signed with another key, {signature['public_key']}.")
    if signature.get("format") != FORMAT:
        raise TooNew(f"an export of format {signature.get('format')}")
    if signature.get("digest") != digest.hex():
        return _finding("edited", f"The lines are not the {signature.get('lines')} that were signed.")
    return None


def _finding(kind: FindingKind, message: str, line: bytes = b"") -> IntegrityFinding:
    fields = _fields(line)
    subject, number = fields.get("subject"), fields.get("number")
    subject, number = subject[:200] if isinstance(subject, str) else None, number if isinstance(number, int) else None
    return IntegrityFinding(store="file", kind=kind, message=message, subject=subject, number=number)


def _fields(line: bytes) -> JsonObject:
    with suppress(ValueError):
        if isinstance(fields := from_json(line), dict):
            return fields
    return {}
