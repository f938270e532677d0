"""The body that Ollama gets. It ignores what it does not know, so that is refused here."""

from contextlib import suppress
from typing import Any

from minutebook_events.base import JsonObject
from minutebook_events.errors import Refusal
from minutebook_events.foreign_options import foreign_options
from minutebook_events.json_values import without_nulls
from minutebook_events.options import SAMPLING_FIELDS, Options
from minutebook_events.parts import text_of
from minutebook_formats.conversation import chat_tools
from minutebook_formats.effort import THINKING_KEYS, nearest_level, template_arguments, thinking_flag
from minutebook_formats.schema_resolver import SchemaResolver
from minutebook_formats.upstream.base import Prompt
from minutebook_formats.upstream.model_list import value_at
from minutebook_formats.upstream.ollama.context_size import context_size
from minutebook_formats.upstream.ollama.turns import ollama_turns
from minutebook_formats.upstream.target import Target

RENDER_ONLY = {"_debug_render_only": True}

_SAME_NAMES = (
    *("temperature", "top_p", "top_k", "min_p", "typical_p", "seed", "stop", "num_predict"),
    *("presence_penalty", "frequency_penalty", "repeat_penalty", "repeat_last_n"),
)
_OPTION_NAMES = {name: name for name in _SAME_NAMES} | {
    **dict.fromkeys(("max_tokens", "max_completion_tokens", "max_new_tokens", "n_predict"), "num_predict"),
    "repetition_penalty": "repeat_penalty",
}
_TRANSLATED = {*_OPTION_NAMES, "options", "reasoning_effort", "chat_template_kwargs"}
_LEVELS = ("low", "medium", "high")
_MOST_REFERENCES = 32


def request_body(target: Target, prompt: Prompt) -> JsonObject:
    options = prompt.options
    body = {name: value for name, value in target.extra_body.items() if name not in _TRANSLATED}
    if options.raw:
        body |= {"prompt": text_of(prompt.messages[-1].parts) + prompt.so_far.raw_text, "raw": True}
    elif prompt.so_far.raw_text and not target.can_continue:
        if (text := rendered_text(prompt.prelude)) is None:
            raise Refusal("upstream_error", "The model's server cannot go on from the reply so far.")
        body |= {"prompt": text + prompt.so_far.raw_text, "raw": True}
    else:
        body |= {"messages": ollama_turns(target, prompt)} | without_nulls(
            tools=chat_tools(map(_without_references, options.offered_tools)) or None,
            format=options.output_format and (options.output_format.json_schema or "json"),
            think=_think(target, options),
        )
    if options.logprobs is not None:
        body |= {"logprobs": True, "top_logprobs": options.logprobs}
    uncut = {"truncate": False, "shift": False}
    return body | uncut | {"options": _model_options(target, prompt), "model": target.model, "stream": prompt.streamed}


def rendered_text(answer: Any) -> str | None:
    """From the answer to a request with RENDER_ONLY."""
    text = value_at(answer, "_debug_info", "rendered_template")
    return text if isinstance(text, str) else None


def _model_options(target: Target, prompt: Prompt) -> JsonObject:
    options = prompt.options
    asked = {name: value for name, value in vars(options).items() if name in SAMPLING_FIELDS and value is not None}
    asked |= foreign_options(options.extra_body) | without_nulls(stop=list(options.stop) or None)
    for name, value in asked.items():
        if name not in _OPTION_NAMES and value:
            raise Refusal("invalid_request", f"{name} is not supported by this model's server.", param=name)
    given = [*target.extra_body.items(), *asked.items()]
    chosen: JsonObject = target.extra_body.get("options", {}) | {
        _OPTION_NAMES[name]: value for name, value in given if name in _OPTION_NAMES
    }
    if options.seed not in (None, -1):
        chosen["seed"] %= 2**31  # It is read as a float, and used as 32 bits.
    if prompt.so_far.raw_text and isinstance(limit := chosen.get("num_predict"), int) and limit > 0:
        chosen["num_predict"] = max(limit - prompt.so_far.usage.output_tokens, 1)
    return chosen | {"num_ctx": context_size(target, prompt)}


def _think(target: Target, options: Options) -> bool | str | None:
    """Ollama refuses `think` for a model that cannot, and some of its versions refuse a level for most models."""
    if unknown := sorted(options.template_arguments.keys() - {*THINKING_KEYS}):
        message = f"This model's server takes no arguments for its template, such as {unknown[0]!r}."
        raise Refusal("invalid_request", message, param="chat_template_kwargs")
    arguments = template_arguments(options.reasoning_effort, options.thinking, options.template_arguments)
    own = target.extra_body
    arguments = arguments or template_arguments(own.get("reasoning_effort"), None, own.get("chat_template_kwargs", {}))
    if (thinks := thinking_flag(arguments)) is None or not target.can_think:
        return None
    if not target.thinks_in_levels:
        return thinks
    return nearest_level(str(arguments.get("reasoning_effort", "medium")), _LEVELS) if thinks else _LEVELS[0]


def _without_references(tool: JsonObject) -> JsonObject:
    """Ollama drops `$ref`, which would leave the model an argument with no type."""
    parameters: Any = tool.get("parameters") or {"type": "object", "properties": {}}
    if isinstance(parameters, dict) and parameters.keys() & {"$defs", "definitions"}:
        with suppress(TypeError):  # Ollama says what is wrong with a malformed schema.
            rest = {name: value for name, value in parameters.items() if name not in ("$defs", "definitions")}
            parameters = SchemaResolver(parameters, _MOST_REFERENCES).inlined(rest)
    return without_nulls(name=tool.get("name"), description=tool.get("description"), parameters=parameters)
