"""What Chat Completions and Completions requests have in common."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from minutebook_events.chat.commands import CreateChat, Draft
from minutebook_events.errors import Refusal
from minutebook_events.options import Options, Sampling
from minutebook_gateway.core.ids import Ids
from minutebook_gateway.core.turns import Ask
from minutebook_gateway.web.call import validated
from minutebook_gateway.web.fields import Lenient

_RECORDED = ("user", "safety_identifier", "metadata", "store")

# These change the answer, and some servers know them. An upstream gets them; the local engine refuses them by name.
# No other unknown field is passed on: a proxy behind us might take one as an address, or a template, to use.
_PASSED_ON = (
    *("verbosity", "prediction", "web_search_options", "moderation"),
    *("guided_json", "guided_regex", "guided_choice", "guided_grammar", "structured_outputs", "grammar", "json_schema"),
    *("regex", "ebnf", "min_tokens", "stop_token_ids", "allowed_token_ids", "bad_words", "include_stop_str_in_output"),
    *("typical_p", "top_a", "tfs_z", "repeat_penalty", "length_penalty", "use_beam_search", "truncate_prompt_tokens"),
    *("mirostat", "mirostat_tau", "mirostat_eta", "skip_special_tokens", "add_special_tokens", "suffix", "documents"),
)

# Each with the values that ask for nothing.
_UNSUPPORTED: dict[str, tuple[str, tuple[Any, ...]]] = {
    "audio": ("replies are text", ()),
    "modalities": ("replies are text", (["text"], [])),
    "functions": ("send `tools` instead", ([],)),
    "function_call": ("send `tool_choice` instead", ("auto", "none")),
    "echo": ("the prompt is not sent back", (False,)),
    "best_of": ("ask for `n` choices, and choose among them", (1,)),
    "chat_template": ("the model's own template is used", ()),
    "tool_ids": ("this server has no tools of its own", ([],)),
}


class StreamOptions(Lenient):
    include_usage: bool = False


class GenerationRequest(Lenient):
    model: str | None = None
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    n: int = Field(1, ge=1, le=128)
    stop: str | list[str] = Field(default_factory=list)
    max_completion_tokens: int | None = Field(None, ge=1, lt=2**31)

    def ask(self, ids: Ids, drafts: Sequence[Draft], **options: Any) -> Ask:
        self._refuse_unsupported()
        options |= self.extras(*Sampling.model_fields) | {
            "stop": [stop for stop in ([self.stop] if isinstance(self.stop, str) else self.stop) if stop],
            "extra_body": self.extras(*_PASSED_ON),
        }
        if self.max_completion_tokens:
            options["max_tokens"] = self.max_completion_tokens
        chat = CreateChat(ids.make("chat"), door="openai", extras=self.extras(*_RECORDED))
        return Ask(chat, drafts, self.model, validated(Options, options), self.n)

    def _refuse_unsupported(self) -> None:
        for name, value in self.extras(*_UNSUPPORTED).items():
            reason, harmless = _UNSUPPORTED[name]
            if value not in harmless:
                raise Refusal("invalid_request", f"{name} is not supported: {reason}.", param=name)
