"""The process that writes grammars. A schema can keep llguidance busy for ever, and no thread can be stopped."""

import resource
import signal
import sys
from contextlib import suppress

from minutebook_engine import pipe
from minutebook_events.errors import Problem, Refusal
from minutebook_formats.grammar import grammar_for

MOST_BYTES = 2 * 2**30


def _answer(seconds: float, **arguments: object) -> str | Problem | None:
    signal.setitimer(signal.ITIMER_PROF, seconds)  # Processor time. Its signal ends the process, even in Rust code.
    try:
        return grammar_for(**arguments)  # type: ignore[arg-type]
    except Refusal as refusal:
        return refusal.problem
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


if __name__ == "__main__":
    # A service manager signals every process at once. We end when the pipe closes.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # The limit is lower already, or this system has none.
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    sys.excepthook = lambda kind, *_: print(f"Writing a grammar failed with {kind.__name__}.", file=sys.stderr)
    with suppress(EOFError, BrokenPipeError):
        while True:
            sys.stdout.buffer.write(pipe.encode(_answer(**pipe.read(sys.stdin.buffer))))
            sys.stdout.buffer.flush()
