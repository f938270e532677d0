"""The signals that stop a stack, or reload it."""

import os
import signal
from collections.abc import Callable


def on_stop_signal(handler: Callable[[], None]) -> None:
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # `nohup` asks us to outlive the terminal.
        numbers.append(signal.SIGHUP)
    for number in numbers:
        signal.signal(number, lambda *_: handler())


def interrupt() -> None:
    raise KeyboardInterrupt


class HangUps:
    """Takes over SIGHUP. It asks for a reload, unless it came because the terminal has closed."""

    def __init__(self) -> None:
        self._ends_with_terminal = signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN and _has_terminal()
        self.is_pending = False

    def listen(self) -> None:
        signal.signal(signal.SIGHUP, lambda *_: setattr(self, "is_pending", True))

    @property
    def terminal_has_closed(self) -> bool:
        return self.is_pending and self._ends_with_terminal and not _has_terminal()


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True
