"""Shows a reply as it streams: its text on standard output, and its reasoning, dimmed, on standard error."""

import os
import sys
from typing import TextIO

from minutebook_cli.client.conversation import RemoteReply
from minutebook_cli.errors import CommandError
from minutebook_cli.terminal import note, terminal_safe

_DIM, _PLAIN = "\x1b[2m", "\x1b[0m"

_CUT_SHORT = {
    "length": "The reply reached the model's limit on length.",
    "context_full": "The reply filled the model's context.",
    "content_filter": "The model's own filter ended the reply.",
    "refusal": "The model refused to answer.",
    "paused": "The model paused before it had finished.",
}


def show_reply(reply: RemoteReply) -> None:
    """Prints a reply as it streams. Raises CommandError unless it finishes."""
    lines, remark = _StreamWriter(), None
    try:
        for event in reply.events():
            match event:
                case {"type": "TextDelta", "text": text}:
                    lines.write(sys.stdout, text)
                case {"type": "ReasoningDelta", "text": text}:
                    lines.write(sys.stderr, text, dim=sys.stderr.isatty() and not os.environ.get("NO_COLOR"))
                case {"type": "CompletionEnded", "problem": {"message": message}}:
                    remark = message
                case {"type": "CompletionEnded", "reason": reason} if reason in _CUT_SHORT:
                    remark = _CUT_SHORT[reason]
                case {"type": "ReplyEnded", "status": "failed" | "cancelled" as status}:
                    raise CommandError(remark or f"The reply ended as {status}.")
    finally:
        lines.finish()
    if remark:
        note(remark)


class _StreamWriter:
    """Ends one stream's line before the other stream, or a prompt, is written."""

    def __init__(self) -> None:
        self._unfinished: TextIO | None = None

    def write(self, stream: TextIO, text: str, *, dim: bool = False) -> None:
        if stream is not self._unfinished:
            self.finish()
        self._unfinished = None if text.endswith("\n") else stream
        print(f"{_DIM}{terminal_safe(text)}{_PLAIN}" if dim else terminal_safe(text), end="", file=stream, flush=True)

    def finish(self) -> None:
        if self._unfinished:
            print(file=self._unfinished, flush=True)
        self._unfinished = None
