"""What the tables are made of."""

import re
from pathlib import Path
from typing import Annotated, Any, TypeAlias
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, StringConstraints


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def matching(pattern: str, complaint: str) -> AfterValidator:
    """The complaint never quotes the value, which may be a secret."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(complaint)
        return text

    return AfterValidator(check)


def split_at_commas(value: Any) -> Any:
    return [item.strip() for item in value.split(",")] if isinstance(value, str) else value


def _address(text: str) -> str:
    url = urlsplit(text := text.strip())
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError("must be an address such as http://127.0.0.1:8000/v1")
    if url.username or url.password:
        raise ValueError("must not hold a password; name its variable in api_key_env")
    return text


def _without_last_slash(url: str) -> str:
    base, mark, query = url.partition("?")
    return base.rstrip("/") + mark + query


ANY_CASE = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
ONE_OR_MORE = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)

Strings: TypeAlias = Annotated[tuple[str, ...], ONE_OR_MORE]
CommaSeparated: TypeAlias = Annotated[tuple[str, ...], BeforeValidator(split_at_commas)]
AbsolutePath: TypeAlias = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
Address: TypeAlias = Annotated[str, AfterValidator(_address)]
BaseAddress: TypeAlias = Annotated[Address, AfterValidator(_without_last_slash)]
Secret: TypeAlias = Annotated[str, StringConstraints(strip_whitespace=True, min_length=16)]
Variable: TypeAlias = Annotated[
    str, matching(r"[A-Za-z_]\w*", "must be the name of an environment variable, and not the secret that it holds")
]
HeaderName: TypeAlias = Annotated[str, matching(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", "must be the name of an HTTP header")]
HeaderValue: TypeAlias = Annotated[str, matching(r"[\t -~]*", "must be one line of ASCII")]
