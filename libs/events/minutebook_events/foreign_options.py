"""Request fields of other servers that change the answer. None is ever ignored: it is passed on, or refused by name.

No other unknown field reaches an upstream, since a proxy there might take one as an address to call.
"""

from collections.abc import Mapping
from typing import Any

from minutebook_events.base import JsonObject
from minutebook_events.errors import Refusal

# Each field is given with the values at which it does nothing.
_FOR_UPSTREAMS: dict[str, tuple[object, ...]] = {
    # Constraints
    **dict.fromkeys(("guided_json", "guided_regex", "guided_choice", "guided_grammar", "structured_outputs"), ()),
    **dict.fromkeys(
        ("structural_tag", "grammar", "json_schema", "regex", "ebnf", "allowed_token_ids", "bad_words"), ()
    ),
    # Sampling
    **dict.fromkeys(("typical_p", "tfs_z", "repeat_penalty", "length_penalty", "num_beams"), (1,)),
    **dict.fromkeys(("top_a", "mirostat", "mirostat_tau", "mirostat_eta", "dynatemp_range", "xtc_probability"), (0,)),
    **dict.fromkeys(("dry_multiplier", "use_beam_search", "no_repeat_ngram_size", "samplers"), (0,)),
    "top_n_sigma": (0, -1),
    # Where the output ends, and what it shows
    **dict.fromkeys(("min_tokens", "stop_token_ids", "stop_regex", "include_stop_str_in_output", "no_stop_trim"), (0,)),
    **dict.fromkeys(("n_predict", "num_predict", "max_new_tokens", "thinking_token_budget", "thinking_budget"), (-1,)),
    "skip_special_tokens": (True,),
    "verbosity": ("medium",),
    # The prompt
    **dict.fromkeys(("documents", "suffix", "truncate_prompt_tokens", "web_search_options", "moderation"), ()),
    "add_special_tokens": (False,),
    "enable_search": (False,),
    "search_parameters": ({"mode": "off"},),
}

# These do nothing but tune one of the above, and go wherever it goes.
_TUNING = {
    "dry_multiplier": ("dry_base", "dry_allowed_length", "dry_penalty_last_n", "dry_sequence_breakers"),
    "xtc_probability": ("xtc_threshold",),
    "dynatemp_range": ("dynatemp_exponent",),
    "repeat_penalty": ("repeat_last_n",),
    "grammar": ("grammar_lazy", "grammar_triggers"),
}

_FOR_NOBODY: dict[str, tuple[str, tuple[object, ...]]] = {
    "audio": ("replies are text", ()),
    "modalities": ("replies are text", (["text"],)),
    "functions": ("send `tools` instead", ()),
    "function_call": ("send `tool_choice` instead", ("auto", "none")),
    "best_of": ("ask for several choices, and choose among them", (1,)),
    "tool_ids": ("on /v1, only Chat Completions takes it", ()),
    **dict.fromkeys(("echo", "prompt_logprobs"), ("the prompt is not sent back", (False,))),
    **dict.fromkeys(
        ("chat_template", "logits_processors", "custom_logit_processor", "lora", "lora_path"),
        ("only the operator decides what code and files a model uses", ()),
    ),
}


def foreign_options(fields: Mapping[str, Any]) -> JsonObject:
    """Those of the fields that ask something of an upstream. Raises Refusal for one that no model here can honour."""
    if not fields:
        return {}
    asked = {name: value for name, value in fields.items() if value not in (None, "", [])}
    for name, (reason, neutral) in _FOR_NOBODY.items():
        if name in asked and asked[name] not in neutral:
            raise Refusal("invalid_request", f"{name} is not supported: {reason}.", param=name)
    names = [name for name, value in asked.items() if value not in _FOR_UPSTREAMS.get(name, (value,))]
    names += [tuning for name in names for tuning in _TUNING.get(name, ()) if tuning in asked]
    return {name: asked[name] for name in names}
