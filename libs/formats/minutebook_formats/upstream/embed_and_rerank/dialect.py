"""What differs between providers' embeddings and rerank APIs."""

from dataclasses import dataclass, field

from minutebook_events.base import JsonObject


@dataclass(frozen=True)
class EncodingDialect:
    embeddings_path: str = "/embeddings"
    """One that begins with /api/ is under the server's root, and not under its /v1."""
    batch_size: int = 2048
    takes_base64: bool = False
    takes_token_ids: bool = True
    dimensions_field: str = "dimensions"
    cuts_unasked: bool = False
    """Whether the server may cut a long input, and say nothing."""
    context_length: int | None = None
    """Where such a server is assumed to cut, if the model's own length is not known."""
    to_cut: JsonObject | None = None
    """The fields that ask it to cut long inputs, if it can."""
    not_to_cut: JsonObject = field(default_factory=dict)


UNKNOWN_ENCODING = EncodingDialect(cuts_unasked=True, to_cut={"truncate": True})
OPENAI_ENCODING = EncodingDialect(takes_base64=True)
GEMINI_ENCODING = EncodingDialect(
    batch_size=100, takes_token_ids=False, cuts_unasked=True, context_length=2048, to_cut={}
)
MISTRAL_ENCODING = EncodingDialect(batch_size=128, takes_token_ids=False, dimensions_field="output_dimension")
VLLM_ENCODING = EncodingDialect(takes_base64=True, to_cut={"truncate_prompt_tokens": -1})
PLAIN_ENCODING = EncodingDialect()
# Its /v1/embeddings always cuts.
OLLAMA_ENCODING = EncodingDialect(
    "/api/embed", takes_token_ids=False, to_cut={"truncate": True}, not_to_cut={"truncate": False}
)
