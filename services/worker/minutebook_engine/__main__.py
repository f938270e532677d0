"""The engine's process, as `EngineProcess` starts it."""

import os
import signal
import sys

from minutebook_engine.server import EngineServer

if __name__ == "__main__":
    # A service manager signals every process at once. The worker needs us until it has handed its replies over.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)

    pipe_out = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # A library's stray print must not land in the pipe.
    EngineServer(sys.stdin.buffer, pipe_out).run()
