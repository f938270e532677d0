"""No chat template takes a verbosity, so the model is asked in words."""

from minutebook_events.base import JsonObject
from minutebook_formats.prompt.turns import joined_content

LENGTHS = {"low": "Keep your answers short.", "high": "Give full and detailed answers."}


def with_verbosity(turns: list[JsonObject], verbosity: object) -> list[JsonObject]:
    if (wish := LENGTHS.get(str(verbosity))) is None:
        return turns
    if turns and turns[0]["role"] in ("system", "developer"):
        return [turns[0] | {"content": joined_content(turns[0]["content"], wish)}, *turns[1:]]
    return [{"role": "system", "content": wish}, *turns]
