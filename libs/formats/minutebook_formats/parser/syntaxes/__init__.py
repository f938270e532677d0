"""The readers of what stands between a call's markers. Each publishes its calls, or raises Mismatch."""

from minutebook_formats.families import Headed, Tagged
from minutebook_formats.parser.attempt import Attempt
from minutebook_formats.parser.cursor import Step
from minutebook_formats.parser.syntaxes import envelopes, headed, literals, tagged

_READERS = {
    "json_object": envelopes.read_object,
    "json_array": envelopes.read_array,
    "json_series": envelopes.read_series,
    "mistral": headed.read_mistral,
    "gemma": literals.read_gemma,
    "python": literals.read_python,
}


def read_calls(attempt: Attempt) -> Step[None]:
    match attempt.family.syntax:
        case Headed() as syntax:
            return headed.read(attempt, syntax)
        case Tagged() as syntax:
            return tagged.read(attempt, syntax)
        case name:
            return _READERS[name](attempt)
