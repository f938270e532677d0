"""A checkpoint's files on the Hugging Face hub, through its cache."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self

from huggingface_hub import HfApi, errors, hf_hub_download, try_to_load_from_cache

from minutebook_settings import ConfigError

SECONDS_BETWEEN_REPORTS = 3
SECONDS_TO_ANSWER = 30


class HubRepository:
    def __init__(self, name: str, revision: str | None) -> None:
        self._name = name
        self._revision = revision

    def cached_folder(self) -> Path | None:
        """Finds the folder in the local cache, without using the network."""
        with self._explained():
            config = try_to_load_from_cache(self._name, "config.json", revision=self._revision)
        return Path(config).parent if isinstance(config, str) else None

    def files(self) -> set[str]:
        with self._explained():
            listing = HfApi().model_info(self._name, revision=self._revision, timeout=SECONDS_TO_ANSWER)
        return {file.rfilename for file in listing.siblings or ()}

    def fetch(self, file: str) -> Path:
        progress: Any = partial(ProgressLines, f"{self._name} ({file})")
        with self._explained():
            return Path(hf_hub_download(self._name, file, revision=self._revision, tqdm_class=progress))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The hub's client lets the errors of its HTTP library through.
            raise ConfigError(self._explanation(error)) from None

    def _explanation(self, error: Exception) -> str:
        match error:
            case errors.GatedRepoError():
                return f"The checkpoint {self._name} is gated. Accept its terms on the hub, and set HF_TOKEN."
            case errors.RevisionNotFoundError():
                return f"The checkpoint {self._name} has no revision {self._revision!r}."
            case errors.HFValidationError():
                return f"The checkpoint {self._name} is neither a folder nor a name on the hub, such as org/model."
            case errors.HfHubHTTPError() if error.response.status_code in (401, 403, 404):
                return f"The checkpoint {self._name} was not found as a folder or on the hub. If private, set HF_TOKEN."
        cause = str(error.__cause__ or error).strip().partition("\n")[0] or type(error).__name__
        return f"The checkpoint {self._name} is not a folder, and fetching it from the hub failed: {cause}"


class ProgressLines:
    """Stands in for tqdm, whose redrawn bars are unreadable in a log that several processes share."""

    def __init__(self, what: str, *, total: int | None = None, initial: int = 0, **_: object) -> None:
        self._what = what
        self.total = total
        self.n = initial
        self._reported_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def update(self, n: float | None = 1) -> None:
        self.n += int(n or 0)
        if time.monotonic() - self._reported_at >= SECONDS_BETWEEN_REPORTS:
            self._reported_at = time.monotonic()
            of_total = f" of {self.total / 1e6:.0f}" if self.total else ""
            print(f"Downloading {self._what}: {self.n / 1e6:.0f}{of_total} MB", file=sys.stderr, flush=True)
