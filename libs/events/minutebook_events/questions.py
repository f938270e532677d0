"""The `ask_user` tool: the questions that a model may put to the user, and how their answers are read."""

from collections.abc import Mapping, Sequence

from pydantic import Field, TypeAdapter, field_validator

from minutebook_events.agenda import OfferedTool
from minutebook_events.base import JsonObject, Value

MOST_QUESTIONS = 20

_QUESTION = {
    "type": "object",
    "properties": {
        "question": {"type": "string"},
        "options": {"type": "array", "items": {"type": "string"}, "description": "Leave out for a free answer."},
        "multiple": {"type": "boolean", "description": "Whether several options may be chosen."},
    },
    "required": ["question"],
}
ASK_USER = OfferedTool(
    id="ask_user",
    name="ask_user",
    description="Ask the user questions, multiple-choice or free, and wait for the answers.",
    parameters={
        "type": "object",
        "properties": {"questions": {"type": "array", "items": _QUESTION, "minItems": 1, "maxItems": MOST_QUESTIONS}},
        "required": ["questions"],
    },
    runs_on="user",
)


class Question(Value):
    id: str
    question: str = Field(min_length=1)
    options: tuple[str, ...] = ()
    multiple: bool = False

    @field_validator("options", mode="before")
    @classmethod
    def _as_models_write_them(cls, options: object) -> object:
        if not isinstance(options, list):
            return options or ()
        return [str(each.get("value", each.get("label", "")) if isinstance(each, dict) else each) for each in options]


_QUESTIONS = TypeAdapter(tuple[Question, ...])


def questions_in(arguments: JsonObject) -> tuple[Question, ...]:
    """Raises ValueError if there are none to be read. Small models often write a single question, unwrapped."""
    asked = arguments.get("questions", [arguments])
    if not isinstance(asked, list) or not 0 < len(asked) <= MOST_QUESTIONS:
        raise ValueError
    objects = (each if isinstance(each, dict) else {"question": each} for each in asked)
    return _QUESTIONS.validate_python([each | {"id": f"q{number}"} for number, each in enumerate(objects, 1)])


def normalise_answers(
    questions: Sequence[Question], answers: Mapping[str, Sequence[str]]
) -> dict[str, tuple[str, ...]]:
    """An answer for each question, empty if it was skipped, or none at all if they were declined outright.

    A value need not be among the options.
    """
    if not answers:
        return {}
    given = {each.id: tuple(filter(str.strip, answers.get(each.id, ()))) for each in questions}
    return {each.id: given[each.id][: 1 if each.options and not each.multiple else None] for each in questions}


def answers_as_text(questions: Sequence[Question], answers: Mapping[str, Sequence[str]]) -> str:
    status = "The user answered." if answers else "The user skipped the questions."
    lines = (f"- {each.question} {', '.join(answers.get(each.id, ())) or '(skipped)'}" for each in questions)
    return "\n".join((status, *lines))
