"""The values of a statement that is put together piece by piece."""

from typing import Any


class SqlParameters(list[Any]):
    """Gives each value its `$n`, so that no text is ever part of a statement."""

    def __call__(self, value: Any) -> str:
        self.append(value)
        return f"${len(self)}"
