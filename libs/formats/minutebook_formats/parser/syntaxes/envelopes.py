"""Calls written as a JSON object that holds both the name and the arguments."""

import re

from minutebook_events.base import JsonObject
from minutebook_formats.parser.call_attempt import CallAttempt
from minutebook_formats.parser.cursor import ParseStep
from minutebook_formats.parser.output import ParsedCall
from minutebook_formats.parser.scanner import NAME, SyntaxMismatch
from minutebook_formats.parser.values import checked_call, json_arguments

_NAME_FIELD = re.compile(rf'"name"\s*:\s*"({NAME.pattern})"')
_ARGUMENTS_FIELD = re.compile(r'"(?:parameters|arguments)"\s*:\s*\{')


def read_object(attempt: CallAttempt) -> ParseStep[None]:
    if not (yield from attempt.sees("{")):
        raise SyntaxMismatch
    attempt.head()
    attempt.publish(_call(json_arguments((yield from attempt.bracketed()))))


def read_array(attempt: CallAttempt) -> ParseStep[None]:
    yield from attempt.expect("[")
    attempt.head()
    while not (yield from attempt.accept("]")):
        if attempt.has_call and not (yield from attempt.sees("{")):
            return
        yield from _element(attempt)
        if (yield from attempt.accept(",")) and attempt.has_call:
            yield from attempt.skip_layout()
            attempt.settle()


def read_series(attempt: CallAttempt) -> ParseStep[None]:
    read = read_object if attempt.marked else _read_unmarked
    yield from read(attempt)
    while (yield from _semicolon_before_object(attempt)):
        yield from attempt.skip_layout()
        attempt.settle()
        yield from read(attempt)


def _element(attempt: CallAttempt) -> ParseStep[None]:
    text = yield from attempt.bracketed()
    try:
        attempt.publish(_call(json_arguments(text)))
    except SyntaxMismatch:
        attempt.reject()


def _semicolon_before_object(attempt: CallAttempt) -> ParseStep[bool]:
    """Takes a semicolon, unless it is the start of prose."""
    start = attempt.cursor.offset
    if not (yield from attempt.accept(";")):
        return False
    follower = yield from attempt.sees("{", attempt.family.call.opener)
    if not follower and not (yield from attempt.sees_end()):
        attempt.cursor.rewind(start)
    return follower == "{"


def _read_unmarked(attempt: CallAttempt) -> ParseStep[None]:
    """Any JSON answer looks like this, so it is a call only if it names an offered tool and has arguments."""
    start = attempt.cursor.offset
    yield from _rule_out_early(attempt)
    attempt.cursor.rewind(start)
    try:
        envelope = json_arguments((yield from attempt.bracketed()))
    except SyntaxMismatch:
        fragment = attempt.cursor.since(start)
        if attempt.cursor.ran_out and _ARGUMENTS_FIELD.search(fragment) and (named := _NAME_FIELD.search(fragment)):
            attempt.head(named[1])
        raise
    call = checked_call(envelope.get("name"), _arguments(envelope))
    if call.name not in attempt.tools:
        raise SyntaxMismatch
    attempt.head(call.name)
    attempt.publish(call)


def _rule_out_early(attempt: CallAttempt) -> ParseStep[None]:
    """Lets text stream that can no longer be a call, without waiting for its brackets to balance."""
    yield from attempt.expect("{")
    if (yield from attempt.expect('"name"', '"')) == '"name"':
        yield from attempt.expect(":")
        yield from attempt.expect('"')
        if (yield from attempt.name()) not in attempt.tools:
            raise SyntaxMismatch


def _call(envelope: JsonObject) -> ParsedCall:
    arguments = _arguments(envelope)
    return checked_call(envelope.get("name"), {} if arguments in (None, "", []) else arguments)


def _arguments(envelope: JsonObject) -> object:
    return envelope.get("arguments", envelope.get("parameters"))
