"""Asks the gateway whether the stack is ready, and tells the operator what it is waiting for."""

import time
from http import HTTPStatus

import httpx2

from minutebook_cli.terminal import note

_REMIND_EVERY = 5.0


class Readiness:
    def __init__(self, url: str) -> None:
        self._url = url
        self._client = httpx2.Client(trust_env=False, timeout=2)
        self._began = self._reminded = time.monotonic()

    def __call__(self) -> bool:
        try:
            response = self._client.get(self._url, headers={"Connection": "close"})
        except httpx2.TransportError:
            self._remind("the gateway")
            return False
        if response.status_code != HTTPStatus.OK:
            self._remind(_missing(response))
        return response.status_code == HTTPStatus.OK

    def _remind(self, missing: str) -> None:
        if time.monotonic() - self._reminded >= _REMIND_EVERY:
            self._reminded = time.monotonic()
            note(f"Still starting after {self._reminded - self._began:.0f} s. Waiting for {missing}.")


def _missing(response: httpx2.Response) -> str:
    try:
        return ", ".join(response.json()["missing"])
    except (ValueError, KeyError):
        return f"the gateway, which answers {response.status_code}"
