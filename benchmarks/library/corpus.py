"""Seeded text whose words are as unevenly used as a language's, and a stack to put it in."""

import random
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate

from tests.support.deployment import Deployment
from tests.support.servers import fresh_servers

_LETTERS = "".join(letter * count for letter, count in zip("etaoinshrdlcumwfgypbvk", range(23, 1, -1), strict=True))
_CHANCE = random.Random(0)

WORDS = list(dict.fromkeys("".join(_CHANCE.choices(_LETTERS, k=_CHANCE.randint(4, 9))) for _ in range(100_000)))
"""The commonest first."""

_ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def sentence(chance: random.Random, words: int) -> str:
    return " ".join(chance.choices(WORDS, cum_weights=_ZIPF, k=words)).capitalize()


def wait_for_the_projector(deployment: Deployment) -> None:
    """A list waits for its owner's last write, and so for every write before that."""
    deployment.api.post("/chats")
    while deployment.api.http.get("/minutebook/chats", params={"limit": 1}).status_code == 503:
        pass


@contextmanager
def stack() -> Iterator[Deployment]:
    models = {"unused": {"upstream": "http://127.0.0.1:9/v1"}}
    with tempfile.TemporaryDirectory() as folder, fresh_servers() as servers, Deployment(servers, folder, models) as it:
        yield it.start(workers=0)
