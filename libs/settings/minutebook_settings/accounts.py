"""The `[accounts]` and `[oidc]` tables."""

from ipaddress import ip_address
from typing import Annotated, Literal, TypeAlias
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from minutebook_settings.fields import ANY_CASE, Strings, Table


class AccountsSettings(Table):
    sign_up: bool = False
    sign_up_role: Annotated[Literal["user", "pending"], ANY_CASE] = "user"
    min_password_length: int = Field(8, ge=1, le=1024)
    session_hours: float = Field(28 * 24, gt=0, le=24 * 3650)
    guesses: int = Field(10, ge=1)
    guess_minutes: float = Field(5, gt=0, le=60)


def is_private_channel(url: str) -> bool:
    """Whether nobody on the way could swap the signing keys that come from it."""
    address = urlsplit(url)
    if address.scheme != "http":
        return address.scheme == "https" and bool(address.hostname)
    try:
        return address.hostname == "localhost" or ip_address(address.hostname or "").is_loopback
    except ValueError:
        return False


def _checked(url: str) -> str:
    if not is_private_channel(url):
        raise ValueError("must begin with https://, or with http:// on loopback")
    return url


_Url: TypeAlias = Annotated[str, AfterValidator(_checked)]


class OidcSettings(Table):
    issuer: _Url | None = None
    audience: Strings = ()
    groups_claim: str = "groups"
    admin_groups: Strings = ()
    auditor_groups: Strings = ()
    user_groups: Strings = ()
    keys_minutes: float = Field(10, gt=0)

    @model_validator(mode="after")
    def _is_complete(self) -> "OidcSettings":
        if (self.issuer is None) != (not self.audience):
            raise ValueError("issuer and audience go together, or a token for any other application would get in")
        return self
