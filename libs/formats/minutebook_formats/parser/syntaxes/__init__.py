"""The readers of the text between a call's markers. Each publishes its calls, or raises SyntaxMismatch."""

from minutebook_formats.families import HeadedSyntax, TaggedSyntax
from minutebook_formats.parser.call_attempt import CallAttempt
from minutebook_formats.parser.cursor import ParseStep
from minutebook_formats.parser.syntaxes import envelopes, headed, literals, tagged

_READERS = {
    "json_object": envelopes.read_object,
    "json_array": envelopes.read_array,
    "json_series": envelopes.read_series,
    "mistral": headed.read_mistral,
    "gemma": literals.read_gemma,
    "python": literals.read_python,
}


def read_calls(attempt: CallAttempt) -> ParseStep[None]:
    match attempt.family.syntax:
        case HeadedSyntax() as syntax:
            return headed.read(attempt, syntax)
        case TaggedSyntax() as syntax:
            return tagged.read(attempt, syntax)
        case name:
            return _READERS[name](attempt)
