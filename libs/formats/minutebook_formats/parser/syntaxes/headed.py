"""Calls written as a name, a separator, and the arguments in JSON."""

import re

from minutebook_events.base import JsonObject
from minutebook_formats.families import HeadedSyntax
from minutebook_formats.parser.call_attempt import CallAttempt
from minutebook_formats.parser.cursor import ParseStep
from minutebook_formats.parser.scanner import SyntaxMismatch
from minutebook_formats.parser.syntaxes.envelopes import read_array
from minutebook_formats.parser.values import checked_call, json_arguments

_NUMBERED_NAME = re.compile(r"[\w.:-]+")
_INDEX = re.compile(r":\d+$")
_FENCE = "```"


def read(attempt: CallAttempt, syntax: HeadedSyntax) -> ParseStep[None]:
    closer = attempt.family.call.closer
    name = yield from _name(attempt, syntax)
    if not (yield from attempt.sees(closer)):
        yield from attempt.expect(syntax.separator)
    if name == "function" and not (yield from attempt.sees("{", closer)):
        yield from _read_fenced(attempt)
    else:
        attempt.head()
        attempt.publish(checked_call(name, (yield from _arguments(attempt, closer))))


def read_mistral(attempt: CallAttempt) -> ParseStep[None]:
    if (yield from attempt.sees("[")):
        yield from read_array(attempt)
        return
    name = yield from attempt.name()
    if not (yield from attempt.sees("[CALL_ID]", "[ARGS]", "{")):
        raise SyntaxMismatch
    attempt.head()
    if (yield from attempt.accept("[CALL_ID]")):
        yield from attempt.name()
    if (yield from attempt.accept("[ARGS]")) and (yield from attempt.sees_end()) and not attempt.cursor.cut_off:
        attempt.publish(checked_call(name, {}))
    else:
        attempt.publish(checked_call(name, (yield from _arguments(attempt, attempt.family.call.opener))))


def _name(attempt: CallAttempt, syntax: HeadedSyntax) -> ParseStep[str]:
    if not syntax.numbered:
        return (yield from attempt.name())
    return _INDEX.sub("", (yield from attempt.name(_NUMBERED_NAME))).removeprefix(syntax.prefix)


def _read_fenced(attempt: CallAttempt) -> ParseStep[None]:
    """DeepSeek's older form, where the kind of tool stands before the separator and the name after it."""
    closer = attempt.family.call.closer
    name = yield from attempt.name()
    if not (yield from attempt.sees(_FENCE, "{", closer)):
        raise SyntaxMismatch
    attempt.head()
    yield from attempt.accept(_FENCE + "json", _FENCE)
    attempt.publish(checked_call(name, (yield from _arguments(attempt, _FENCE, closer))))
    yield from attempt.accept(_FENCE)


def _arguments(attempt: CallAttempt, *if_absent: str) -> ParseStep[JsonObject]:
    if (yield from attempt.sees(*if_absent)):
        return {}
    return json_arguments((yield from attempt.bracketed()))
