"""An export that is a zip. Nothing is unpacked to disk, so the names in it are never paths."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from minutebook_events.errors import Refusal
from minutebook_events.foreign_exports.conversation import UnreadableChat
from minutebook_events.foreign_exports.detect import READABLE
from minutebook_events.foreign_exports.values import a_string, an_object
from minutebook_events.json_text import parse_json

CHUNK = 256 * 1024
_LARGEST_INDEX = 16 * 2**20
_MOST_GROWTH, _ALLOWANCE = 200, 256 * 2**20
_DAMAGE = (BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OSError)
_CONVERSATIONS = re.compile(r"conversations(?![_-]asset).*\.jsonl?", re.IGNORECASE)
_NAMES = "conversation_asset_file_names.json"
_NO_CHATS_IN = {_NAMES, "chat.html", "export_manifest.json", "user.json", "users.json", "user_settings.json"}
_KEYS_PER_NAME = 10


class _BoundedReader(BufferedReader):
    """A reader with a size limit, since ZipFile reads its whole list of files in one call and keeps it."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size and size > _LARGEST_INDEX:
            raise Refusal("request_too_large", f"The zip's list of files is over {_LARGEST_INDEX // 2**20} MiB.")
        return super().read(size)


class ZipExport:
    """An export in a zip file. Its methods block."""

    def __init__(self, descriptor: int, size: int) -> None:
        with _unless_damaged("The zip"):
            self._zip = ZipFile(_BoundedReader(open(descriptor, "rb", buffering=0, closefd=False)))  # noqa: SIM115
        self._room = _ALLOWANCE + _MOST_GROWTH * size
        self._files = [each for each in self._zip.infolist() if not _is_clutter(each)]
        if sum(each.file_size for each in self._files) > self._room:
            raise _zip_bomb_error()
        if any(each.flag_bits & 1 for each in self._files):
            raise Refusal("invalid_request", "The zip has a password. Pack it again without one.")
        if any(each.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for each in self._files):
            raise Refusal("invalid_request", "The zip is not compressed with Deflate. Pack it again with that.")
        self.exports = self._exports()
        self._used = set(self.exports)
        shortest_last = sorted(self._files, key=lambda each: -len(each.filename))
        self._by_key = {key: each for each in shortest_last for key in _keys(each.filename)}
        self._names = self._original_names()

    def find(self, key: str) -> ZipInfo | None:
        if (file := self._by_key.get(key)) is not None:
            self._used.add(file)
        return file

    def name(self, file: ZipInfo) -> str:
        """Returns a file's original name. ChatGPT may call every file `.dat`, and list the real names separately."""
        return a_string(self._names.get(_base(file.filename)), file.filename).rpartition("/")[2]

    def chunks(self, file: ZipInfo) -> Iterator[bytes]:
        """Yields a file's bytes, up to the size that the zip declares."""
        with _unless_damaged(f"{file.filename[:200]!r} in the zip"), self._zip.open(file) as source:
            while chunk := source.read(CHUNK):
                yield chunk

    def spend(self, size: int) -> None:
        """Counts bytes against the zip-bomb limit. A file counts once for each chat, since each gets its own copy."""
        self._room -= size
        if self._room < 0:
            raise _zip_bomb_error()

    def unused(self) -> Iterator[str]:
        left = (each for each in self._files if each not in self._used and each.file_size > len("[]"))
        return (each.filename for each in left if _base(each.filename) not in _NO_CHATS_IN)

    def _exports(self) -> list[ZipInfo]:
        files = sorted(self._files, key=lambda each: each.filename)
        named = [each for each in files if _CONVERSATIONS.fullmatch(_base(each.filename))]
        if found := named or [each for each in files if each.filename.lower().endswith((".json", ".jsonl"))]:
            return found
        names = ", ".join(repr(each.filename[:100]) for each in files[:5]) or "nothing"
        has_zips = any(each.filename.lower().endswith(".zip") for each in files)
        advice = "Unpack it, and import the zip inside that has the conversations." if has_zips else READABLE
        raise Refusal("invalid_request", f"The zip holds no chat: it has no JSON file, but {names}. {advice}")

    def _original_names(self) -> dict[str, object]:
        if (file := self._by_key.get(_NAMES)) and file.file_size < _LARGEST_INDEX:
            with suppress(ValueError, UnreadableChat):
                return an_object(parse_json(b"".join(self.chunks(file))))
        return {}


class ArchiveTooLarge(Exception):
    """The archive is too large. Unlike the refusal of one record, this ends the import."""


def _zip_bomb_error() -> ArchiveTooLarge:
    return ArchiveTooLarge(f"The zip unpacks to over {_MOST_GROWTH} times its size, as a zip bomb does.")


@contextmanager
def _unless_damaged(what: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise UnreadableChat(f"{what} is damaged or cut short ({str(error)[:200]}). Download it again.") from None


def _is_clutter(file: ZipInfo) -> bool:
    name = _base(file.filename)
    return not name or name.startswith("._") or name == ".DS_Store"


def _base(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def _keys(path: str) -> Iterator[str]:
    """Yields the ids that may refer to a file: its name, the start of its name, or its folder's name."""
    *folders, name = path.replace("\\", "/").split("/")
    ends = [match.start() for match in re.finditer(r"[-_. ]", name[:100])][:_KEYS_PER_NAME]
    return filter(None, (name, *(name[:end] for end in ends if name[:end] != "file"), *folders[-1:]))
