"""How each provider's Chat Completions differs. These are one column of the table of providers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


@dataclass(frozen=True)
class ChatDialect:
    fields: frozenset[str] | None = None
    """The optional fields that it takes, under our names. None: whichever a client asks for."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    hints: frozenset[str] = frozenset()
    """The fields about cost, caching, retention and routing that it takes. Without them the answer is the same."""
    carried: frozenset[str] = frozenset()
    """The fields of messages, of their pieces and of calls that it takes from a client."""
    reasoning_switch: Literal["effort", "thinking", "reasoning"] = "effort"
    """The field that turns reasoning on and off."""
    takes_any_effort: bool = False
    """Whether even a model that does not reason takes the effort `none`."""
    reasoning_back: tuple[str, ...] = ()
    """The names under which it reads the reasoning of earlier turns."""
    needs_reasoning_back: bool = False
    unsigned_call: Mapping[str, object] | None = None
    """What it needs on a call that another model made."""
    roles: frozenset[str] = _names("system")
    """Which of `system` and `developer` it knows."""
    named_roles: frozenset[str] = _names("system developer user assistant")
    strict_order: bool = False
    """System messages come only at the start, and no user's turn directly after a result."""
    call_ids: str | None = None
    """A pattern that every call's id must fit."""
    files: Literal["file", "document_url", "image_url"] | None = None
    enforces_named_tool: bool = True
    enforces_schemas: bool = True
    continues_by: Literal["flags", "prefix", "position"] = "position"
    continues_at: str | None = None
    """The path at which it continues a reply, if that is another. It takes no tools there."""
    repeats_prefix: bool = False
    reports_usage_unasked: bool = False
    has_no_output_limit: bool = False


_BASIC = "max_tokens temperature top_p stop "
_PENALTIES = "presence_penalty frequency_penalty "
_COMMON = _BASIC + _PENALTIES + "seed logit_bias logprobs parallel_tool_calls "
_OPEN_SAMPLING = "top_k min_p repetition_penalty "
_COMPLETION_LIMIT = {"max_tokens": "max_completion_tokens"}
_EVERY_ROLE = _names("system developer")
_OPENAI_HINTS = "prompt_cache_key prompt_cache_retention prompt_cache_options service_tier store safety_identifier "

OPENAI = ChatDialect(
    fields=_names(_COMMON + "verbosity web_search_options moderation"),
    renamed=_COMPLETION_LIMIT,
    hints=_names(_OPENAI_HINTS + "prediction"),
    carried=_names("prompt_cache_breakpoint"),
    roles=_EVERY_ROLE,
    call_ids=r".{1,40}",
    files="file",
)
ANTHROPIC = ChatDialect(fields=_names(_BASIC + "parallel_tool_calls"), call_ids=r"[\w-]+", enforces_schemas=False)
BEDROCK = ChatDialect(
    fields=_names(_COMMON), renamed=_COMPLETION_LIMIT, hints=_names("service_tier"), roles=_EVERY_ROLE
)
GEMINI = ChatDialect(
    fields=_names(_BASIC + "presence_penalty"),
    carried=_names("extra_content"),
    unsigned_call={"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}},
    named_roles=_names("tool"),
    files="image_url",
)
VERTEX = replace(GEMINI, fields=_names(_BASIC + _PENALTIES + "seed parallel_tool_calls web_search_options"))
OPENROUTER = ChatDialect(
    fields=_names(_COMMON + _OPEN_SAMPLING + "top_a verbosity web_search_options"),
    hints=_names("provider cache_control prompt_cache_key prompt_cache_options service_tier session_id prediction"),
    carried=_names("cache_control prompt_cache_breakpoint reasoning_details"),
    reasoning_switch="reasoning",
    reasoning_back=("reasoning",),
    roles=_EVERY_ROLE,
    files="file",
)
MISTRAL = ChatDialect(
    fields=_names(_BASIC + _PENALTIES + "seed logprobs parallel_tool_calls top_k repetition_penalty min_tokens"),
    renamed={"seed": "random_seed"},
    hints=_names("prompt_cache_key service_tier prediction safe_prompt prompt_mode"),
    named_roles=_names("tool"),
    strict_order=True,
    call_ids=r"[A-Za-z0-9]{9}",
    files="document_url",
    continues_by="prefix",
    repeats_prefix=True,
    reports_usage_unasked=True,
)
GROQ = ChatDialect(
    fields=_names(_BASIC + _PENALTIES + "seed parallel_tool_calls documents"),
    renamed=_COMPLETION_LIMIT,
    hints=_names("service_tier reasoning_format"),
    reports_usage_unasked=True,
)
CEREBRAS = ChatDialect(
    fields=_names(_COMMON + "min_tokens"),
    renamed=_COMPLETION_LIMIT,
    hints=_names("prompt_cache_key service_tier prediction reasoning_format"),
)
DEEPSEEK = ChatDialect(
    fields=_names(_BASIC + _PENALTIES + "logprobs"),
    reasoning_switch="thinking",
    reasoning_back=("reasoning_content",),
    needs_reasoning_back=True,
    enforces_schemas=False,
    continues_by="prefix",
    continues_at="/beta/chat/completions",
)
TOGETHER = ChatDialect(
    fields=_names(_BASIC + _PENALTIES + _OPEN_SAMPLING + "seed logit_bias logprobs chat_template_kwargs"),
    reasoning_switch="reasoning",
    reasoning_back=("reasoning",),
)
XAI = ChatDialect(
    fields=_names(_COMMON + "search_parameters web_search_options"),
    renamed=_COMPLETION_LIMIT,
    named_roles=_names("user"),
)

GENERIC = ChatDialect(
    hints=_names(_OPENAI_HINTS + "prediction provider cache_control"),
    carried=_names("cache_control prompt_cache_breakpoint"),
    reasoning_back=("reasoning_content",),
    roles=_EVERY_ROLE,
    named_roles=_names("system developer user assistant tool"),
    files="file",
    continues_by="flags",
)
SGLANG = replace(GENERIC, hints=frozenset(), carried=frozenset(), has_no_output_limit=True)
VLLM = replace(SGLANG, reasoning_back=("reasoning_content", "reasoning"))
LLAMA_CPP = replace(
    SGLANG, renamed={"repetition_penalty": "repeat_penalty"}, enforces_named_tool=False, repeats_prefix=True
)
OLLAMA = ChatDialect(
    fields=_names(_BASIC + _PENALTIES + "seed logprobs"),
    takes_any_effort=True,
    reasoning_back=("reasoning",),
    enforces_named_tool=False,
)
LM_STUDIO = ChatDialect(
    fields=_names(_COMMON + _OPEN_SAMPLING + "repeat_penalty"),
    renamed={"repetition_penalty": "repeat_penalty"},
    reasoning_back=("reasoning_content",),
    enforces_named_tool=False,
)
