"""Which of its two APIs a provider is asked in, where the operator has not said."""

import re
from collections.abc import Callable, Sequence

from minutebook_events.chat.state import Message
from minutebook_events.opaque import ApiExtras
from minutebook_events.options import Options
from minutebook_events.parts import OpaqueBlock
from minutebook_formats.upstream.catalog import bare_name
from minutebook_formats.upstream.providers import PROVIDERS, provider_of
from minutebook_formats.upstream.responses.items import API, own_fields
from minutebook_formats.upstream.responses.request import lacking
from minutebook_formats.upstream.target import Target, target_of
from minutebook_settings import Model, UpstreamModel

_ONLY_IN_RESPONSES = re.compile(r"(gpt-\d|o\d).*-(pro|codex|deep-research)\b|codex-|computer-use")
_ONLY_IN_CHAT = re.compile(r"(gpt|o\d).*-(search|audio)\b|gpt-3\.5|o1-(mini|preview)")
_REASONS_WITH_TOOLS_ONLY_IN_RESPONSES = re.compile(r"gpt-(5\.[4-9]|[6-9])")
_OPENAIS_OWN = re.compile(r"(chat)?gpt-(?!oss)|o\d|codex-|computer-use")
_FIELDS_OF_BOTH = {"store", "metadata", "service_tier", "temperature", "top_p", "user", "safety_identifier"}


def takes_responses(name: str, model: Model, options: Callable[[], Options] = Options) -> bool:
    """Whether a Responses client's request, with those options, reaches this model in its own API."""
    if not isinstance(model, UpstreamModel):
        return False
    if model.api or not PROVIDERS[provider_of(model) or "generic"].also_speaks_responses:
        return model.api == API
    asked = options().model_copy(update={"api_extras": ApiExtras(api=API)})
    return with_best_api(model, target_of(name, model), (), asked).api == API


def with_best_api(model: UpstreamModel, target: Target, messages: Sequence[Message], options: Options) -> Target:
    """The client's own API loses nothing. Chat Completions alone has `stop`, `seed` and the like."""
    if not _may_choose(model, target):
        return target
    name = bare_name(target.model)
    is_the_clients = options.api_extras is not None and options.api_extras.api == API
    blocks = (part for message in messages for part in message.parts if isinstance(part, OpaqueBlock))
    is_the_clients = is_the_clients or any(own_fields(block.opaque) for block in blocks)
    reasons_with_tools = options.tools and _REASONS_WITH_TOOLS_ONLY_IN_RESPONSES.match(name)
    if _ONLY_IN_RESPONSES.match(name) or ((is_the_clients or reasons_with_tools) and not any(lacking(options))):
        return target.model_copy(update={"api": API})
    return target


def _may_choose(model: UpstreamModel, target: Target) -> bool:
    """Settings that were written for Chat Completions keep to it, as does the address of one Azure deployment."""
    if model.api or not target.row.also_speaks_responses:
        return False
    name = bare_name(target.model)
    is_set_for_chat = model.format or model.extra_body.keys() - _FIELDS_OF_BOTH or "/deployments/" in model.upstream[0]
    is_served = _OPENAIS_OWN.match(name) and not _ONLY_IN_CHAT.match(name)
    return bool(is_served and not is_set_for_chat)
