"""The key of each chat and account. Whatever a key has encrypted is gone when the key is."""

import os

from cachetools import LRUCache
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from minutebook_log.stream import Conflict, Stream

_NONCE_BYTES = 12


class ContentKey:
    def __init__(self, secret: bytes) -> None:
        self.secret = secret
        self._cipher = AESGCM(secret)

    def seal(self, content: bytes, context: bytes) -> bytes:
        """The result opens only with the same `context`, so it cannot be moved elsewhere."""
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, content, context)

    def open(self, sealed: bytes, context: bytes) -> bytes:
        return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], context)


class Keys:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._recent: LRUCache[str, ContentKey] = LRUCache(4096)

    async def get(self, subject: str) -> ContentKey | None:
        if (key := self._recent.get(subject)) is None and (stored := await self._stream.last(subject)):
            key = self._recent[subject] = ContentKey(stored.data)
        return key

    async def ensure(self, subject: str) -> ContentKey:
        """Makes the key, unless someone already has."""
        if key := self._recent.get(subject):
            return key
        key = ContentKey(os.urandom(32))
        try:
            await self._stream.append(subject, key.secret, after=0)
        except Conflict:
            return await self.get(subject) or await self.ensure(subject)
        self._recent[subject] = key
        return key
