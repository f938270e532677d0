"""Tracks which sequences hold each page of the KV cache, and which pages the prefix cache can reuse."""

from collections import Counter, OrderedDict
from collections.abc import Container, Iterable, Reversible


class PagePool:
    """The KV cache's pages. Each is blank, held by one or more sequences, or idle: held by none, but still cached."""

    def __init__(self, size: int) -> None:
        # A stack, so that memory which was never needed is never touched.
        self._blank = list(reversed(range(size)))
        self._holders: Counter[int] = Counter()
        self._idle: OrderedDict[int, None] = OrderedDict()
        self._page_by_key: dict[bytes, int] = {}
        self._key_by_page: dict[int, bytes] = {}
        self._owner_by_page: dict[int, str] = {}

    @property
    def available(self) -> int:
        return len(self._blank) + len(self._idle)

    def take(self) -> int:
        page = self._blank.pop() if self._blank else self._evict()
        self._holders[page] = 1
        return page

    def find(self, keys: Iterable[bytes]) -> list[int]:
        """The pages of the longest prefix that is cached."""
        pages = []
        for key in keys:
            if key not in self._page_by_key:
                break
            pages.append(self._page_by_key[key])
        return pages

    def acquire(self, found: list[int], total: int) -> list[int] | None:
        """`found` followed by new pages, `total` in all; or None, with nothing changed, if they cannot be had."""
        missing = total - len(found)
        if missing + sum(page in self._idle for page in found) > self.available:
            return None
        for page in found:
            self._idle.pop(page, None)
            self._holders[page] += 1
        return found + [self.take() for _ in range(missing)]

    def publish(self, page: int, key: bytes, owner: str) -> None:
        """Lets later sequences find a page that is full, and so will not be written again."""
        if key not in self._page_by_key:
            self._page_by_key[key], self._key_by_page[page] = page, key
            self._owner_by_page[page] = owner

    def forget(self, owners: Container[str]) -> None:
        """Drops these owners' pages from the prefix cache, and makes them the first to be overwritten."""
        for page in [page for page, owner in self._owner_by_page.items() if owner in owners]:
            self._unpublish(page)
            if page in self._idle:
                del self._idle[page]
                self._blank.append(page)

    def release(self, pages: Reversible[int]) -> None:
        # Last page first, so that eviction shortens a prefix instead of cutting off its start.
        for page in reversed(pages):
            self._holders[page] -= 1
            if not self._holders[page]:
                self._retire(page)

    def _retire(self, page: int) -> None:
        del self._holders[page]
        if page in self._key_by_page:
            self._idle[page] = None
        else:
            self._blank.append(page)

    def _evict(self) -> int:
        page, _ = self._idle.popitem(last=False)
        self._unpublish(page)
        return page

    def _unpublish(self, page: int) -> None:
        del self._page_by_key[self._key_by_page.pop(page)], self._owner_by_page[page]
