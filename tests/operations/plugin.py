"""A tool that is as careless with its argument as a library can be."""

import logging
import warnings
from threading import Thread


def blab(text: str) -> str:
    def crash():
        raise RuntimeError(text)

    logging.getLogger("some.library").warning("Cannot handle %r", text)
    logging.getLogger(__name__).error(f"Cannot handle {text}", exc_info=ValueError(text))
    warnings.warn(text, stacklevel=1)
    (thread := Thread(target=crash)).start()
    thread.join()
    return crash()
