"""The signals that stop a stack."""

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
