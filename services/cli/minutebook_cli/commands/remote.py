"""The flags of the commands that go through a gateway."""

import os
from dataclasses import dataclass

from cyclopts import Parameter

from minutebook_cli.client.api import Api
from minutebook_cli.commands.flags import Config, Data, Port, Url
from minutebook_settings import load


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Remote:
    config: Config = None
    data: Data = None
    port: Port = None
    url: Url = None

    def as_admin(self) -> Api:
        return self._with_key(None)

    def as_user(self) -> Api:
        """With no key of a user's, as the admin."""
        return self._with_key(os.environ.get("MINUTEBOOK_API_KEY"))

    def _with_key(self, key: str | None) -> Api:
        return Api(load(config=self.config, data=self.data, port=self.port), self.url, key)


LOCAL = Remote()
