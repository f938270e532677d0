"""The `minutebook` command, with an engine that takes its whole process down on a prompt that says "poison"."""

import os
import signal

from minutebook_cli.main import main
from minutebook_events.parts import text_of
from minutebook_worker.engines.upstream import UpstreamEngine

generate = UpstreamEngine.generate


def generate_or_die(engine, task):
    if text_of(task.messages[-1].parts) == "poison":
        os.kill(os.getpid(), signal.SIGKILL)
    return generate(engine, task)


if __name__ == "__main__":
    UpstreamEngine.generate = generate_or_die
    main()
