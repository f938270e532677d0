"""The body of a Messages request, and the betas that it needs."""

import re

from minutebook_events.base import JsonObject
from minutebook_events.errors import Refusal
from minutebook_events.foreign_options import foreign_options
from minutebook_events.json_values import without_nulls
from minutebook_events.opaque import ApiExtras, extras_for
from minutebook_events.options import DEFAULT_MAX_TOKENS, Options
from minutebook_formats.effort import THINKING_KEYS
from minutebook_formats.upstream.base import Prompt
from minutebook_formats.upstream.catalog import output_limit_of
from minutebook_formats.upstream.estimate import estimate_prompt
from minutebook_formats.upstream.messages import thinking
from minutebook_formats.upstream.messages.blocks import text_block
from minutebook_formats.upstream.messages.history import ending_with_a_prefill, ending_with_the_user, system_and_turns
from minutebook_formats.upstream.messages.marks import API
from minutebook_formats.upstream.messages.models import traits_of
from minutebook_formats.upstream.messages.schemas import enforceable
from minutebook_formats.upstream.messages.tools import tool_fields
from minutebook_formats.upstream.target import Target

_UNKNOWN_MODELS_LIMIT = _ROOM_TO_THINK = 8192
_JSON_ONLY = "Answer with one JSON object and nothing else. Do not put it in a code fence."
_BETA = re.compile(r"(?!oauth-)[\w.-]{1,100}", re.ASCII)
_OURS = {"model", "messages", "system", "tools", "stream", "max_tokens", "anthropic_version", "anthropic_beta"}
_FOR_A_PROXY = re.compile(
    r"(^|_)(api|base|url|host|endpoint|proxy|key|secret|credentials?|headers?|model|provider|deployment|callbacks?|mock"
    r"|aws|azure|vertex|litellm|langfuse|langsmith)(_|$)|^(extra_body|user_config|n)$|_fallbacks$",
    re.IGNORECASE,
)
"""A proxy may take such a field as an address to call, a key to use or another model to run."""

# Each is given with the values at which it asks for nothing.
_SAMPLING: dict[str, tuple[object, ...]] = {"temperature": (1,), "top_p": (1,), "top_k": (0, -1)}
_NOT_IN_THIS_API: dict[str, tuple[object, ...]] = {
    **dict.fromkeys(("presence_penalty", "frequency_penalty", "min_p", "ignore_eos"), (0,)),
    **dict.fromkeys(("seed", "logprobs"), ()),
    "repetition_penalty": (1,),
    "logit_bias": ({},),
}


def body_and_betas(target: Target, prompt: Prompt) -> tuple[JsonObject, list[str]]:
    options, written = prompt.options, prompt.so_far.raw_text
    extras = extras_for(options.api_extras, API)
    _refuse_what_the_api_lacks(options)
    given, betas = _passed_on(target, extras), _betas(extras)
    system, turns = system_and_turns(prompt.messages, target.provider)
    limit = _max_tokens(target, prompt)
    body = _automatic_caching(options) | target.extra_body
    body |= _sampling(target, options, as_given=extras is not None) | tool_fields(options, extras)

    if not (written or {"thinking", "output_config"} & given.keys()):
        is_asked = thinking.asks_to_think(options) is not None
        if is_asked or not (extras or "thinking" in body):
            body.pop("thinking", None)
            body = _merged(body, thinking.thinking_fields(traits_of(target.model), options, turns, limit))
    if (format := options.output_format) and not {"output_config", "output_format"} & given.keys():
        if format.json_schema is None:
            system.append(text_block(_JSON_ONLY))
        else:
            body = _merged(body, {"output_config": {"format": _format(format.json_schema, format.description)}})
    body = _merged(body, given)

    if written:
        body.pop("thinking", None)  # It is over, and Anthropic takes no prefill with it.
    elif isinstance(asked := body.get("thinking"), dict) and limit < (options.max_tokens or 0):
        body["thinking"] = asked | ({"budget_tokens": limit - 1} if _budget(asked) >= limit else {})
    if _may_hold_stale_thinking(target, prompt) and (tolerant := thinking.tolerating_changes(body.get("thinking"))):
        body["thinking"], betas = tolerant, [*betas, thinking.BINDING_BETA]

    turns = ending_with_a_prefill(turns, written) if written or options.continue_last else ending_with_the_user(turns)
    only_warms_the_cache = extras is not None and extras.fields.get("max_tokens") == 0
    own = without_nulls(
        model=target.model,
        max_tokens=0 if only_warms_the_cache else limit,
        system=system or None,
        messages=turns,
        stream=prompt.streamed and not only_warms_the_cache,
    )
    return body | own, list(dict.fromkeys(betas))


def _refuse_what_the_api_lacks(options: Options) -> None:
    if options.raw:
        raise Refusal(
            "invalid_request", "This model takes messages, and cannot complete a raw `prompt`.", param="prompt"
        )
    names = [name for name, idle in _NOT_IN_THIS_API.items() if getattr(options, name) not in (None, *idle)]
    names += foreign_options(options.extra_body)
    names += ["chat_template_kwargs"] * any(name not in THINKING_KEYS for name in options.template_arguments)
    if names:
        message = f"`{names[0]}` is not supported by this model, whose server speaks Anthropic's Messages API."
        raise Refusal("invalid_request", message, param=names[0])


def _passed_on(target: Target, extras: ApiExtras | None) -> JsonObject:
    """The operator's own fields stand, except that a request decides how its model reasons and answers."""
    fields = extras.fields if extras else {}
    if fields.get("fallbacks", "default") != "default":
        message = '`fallbacks` can only be "default", because the operator decides which models are used.'
        raise Refusal("invalid_request", message, param="fallbacks")
    taken = _OURS | (target.extra_body.keys() - {"thinking", "output_config", "tool_choice"})
    return {name: value for name, value in fields.items() if name not in taken and not _FOR_A_PROXY.search(name)}


def _automatic_caching(options: Options) -> JsonObject:
    """Clients of Chat Completions ask for it in Anthropic's own words."""
    return without_nulls(cache_control=options.api_extras.fields.get("cache_control")) if options.api_extras else {}


def _betas(extras: ApiExtras | None) -> list[str]:
    named = extras.headers.get("anthropic-beta", "") if extras else ""
    return [beta for beta in map(str.strip, named.split(",")) if _BETA.fullmatch(beta)]


def _sampling(target: Target, options: Options, *, as_given: bool) -> JsonObject:
    """Clients of other APIs send defaults, and Anthropic refuses even those in some combinations."""
    asked = without_nulls(**{name: getattr(options, name) for name in _SAMPLING})
    if not as_given:
        asked = {name: value for name, value in asked.items() if value not in _SAMPLING[name]}
        if asked and not traits_of(target.model).takes_sampling:
            if not options.adaptable:
                name = next(iter(asked))
                raise Refusal("invalid_request", f"`{name}` is not supported by this model. Leave it out.", param=name)
            asked = {}
    return asked | without_nulls(stop_sequences=list(options.stop) or None)


def _max_tokens(target: Target, prompt: Prompt) -> int:
    most = target.max_output_tokens
    if (limit := prompt.options.max_tokens or target.extra_body.get("max_tokens")) is None:
        limit = min(most or output_limit_of("anthropic", target.model) or _UNKNOWN_MODELS_LIMIT, DEFAULT_MAX_TOKENS)
        if (context := target.context_length) and not traits_of(target.model).stops_at_full_context:
            room = context - estimate_prompt(prompt.messages, prompt.options) * 3 // 2
            limit = min(limit, max(room, context // 32))
    if prompt.options.adaptable and traits_of(target.model).always_thinks:
        limit += _ROOM_TO_THINK
    spent = prompt.so_far.usage.output_tokens if prompt.so_far.raw_text else 0
    return max(int(min(limit, most or limit)) - spent, 1)


def _format(schema: JsonObject, description: str | None) -> JsonObject:
    return {"type": "json_schema", "schema": enforceable(without_nulls(description=description) | schema)}


def _budget(asked: JsonObject) -> int:
    return budget if isinstance(budget := asked.get("budget_tokens"), int) else 0


def _may_hold_stale_thinking(target: Target, prompt: Prompt) -> bool:
    return traits_of(target.model).binds_thinking and thinking.has_restored_thinking(prompt.messages, target.provider)


def _merged(body: JsonObject, more: JsonObject) -> JsonObject:
    """`output_config` holds settings that have nothing to do with each other."""
    configs = body.get("output_config"), more.get("output_config")
    if isinstance(configs[0], dict) and isinstance(configs[1], dict):
        return body | more | {"output_config": configs[0] | configs[1]}
    return body | more
