"""What the local engine cannot do, said clearly and never ignored."""

from collections.abc import Iterable, Iterator

from minutebook_events.base import JsonObject
from minutebook_events.chat.state import Message
from minutebook_events.errors import Refusal
from minutebook_events.parts import File, Image, Part, ToolResult

# Fields of other servers that would change the answer, each with the values at which it does nothing.
_NEUTRAL_VALUES: dict[str, tuple[object, ...]] = {
    # Constraints
    **dict.fromkeys(("guided_json", "guided_regex", "guided_choice", "guided_grammar", "structured_outputs"), ()),
    **dict.fromkeys(("structural_tag", "grammar", "json_schema", "regex", "ebnf"), ()),
    **dict.fromkeys(("allowed_token_ids", "bad_words", "logits_processors", "custom_logit_processor"), ()),
    # Sampling
    **dict.fromkeys(("typical_p", "tfs_z", "repeat_penalty", "length_penalty", "best_of", "num_beams"), (1,)),
    **dict.fromkeys(("top_a", "mirostat", "dynatemp_range", "xtc_probability", "dry_multiplier"), (0,)),
    **dict.fromkeys(("use_beam_search", "no_repeat_ngram_size", "samplers"), (0,)),
    "top_n_sigma": (0, -1),
    # Where the output ends, and what it shows
    **dict.fromkeys(("min_tokens", "stop_token_ids", "stop_regex", "include_stop_str_in_output", "no_stop_trim"), (0,)),
    **dict.fromkeys(("n_predict", "num_predict", "max_new_tokens", "thinking_token_budget"), (-1,)),
    **dict.fromkeys(("echo", "prompt_logprobs"), (False,)),
    "skip_special_tokens": (True,),
    # The prompt
    **dict.fromkeys(("chat_template", "documents", "suffix", "truncate_prompt_tokens", "lora", "lora_path"), ()),
    **dict.fromkeys(("audio", "web_search_options"), ()),
    "add_generation_prompt": (True,),
    "continue_final_message": (False,),
}


def refuse_unsupported_fields(extra_body: JsonObject) -> None:
    for field, value in extra_body.items():
        if field in _NEUTRAL_VALUES and value not in (None, "", [], *_NEUTRAL_VALUES[field]):
            raise Refusal("invalid_request", f"This model does not support `{field}`.", param=field)


def refuse_attachments(messages: Iterable[Message]) -> None:
    for part in (part for message in messages for part in contents_of(message)):
        if isinstance(part, Image | File):
            raise Refusal("invalid_request", f"This model reads text only, not {part.type}s.", param="messages")


def contents_of(message: Message) -> Iterator[Part]:
    """Its parts, with those of each tool result in that result's place."""
    for part in message.parts:
        yield from part.content if isinstance(part, ToolResult) else (part,)


def too_long(tokens: str, context_length: int) -> Refusal:
    message = (
        f"This model's maximum context length is {context_length} tokens, for the prompt and the reply together. "
        f"The prompt has {tokens} tokens."
    )
    return Refusal("context_length_exceeded", message, param="messages")
