"""The table of providers. Whatever differs between two of them is a column here, and never a test of a name."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from minutebook_settings import UpstreamModel


@dataclass(frozen=True)
class Provider:
    hosts: str | None = None
    """A pattern for the whole host name of its addresses."""
    listed_as: str | None = None
    """Its id in `genai-prices`."""
    api: str = "chat"
    credentials: str = "key"
    """How a request is signed when the model names no key."""
    key_header: str | None = None
    """Where its key goes, if not where the API has it."""
    reads: tuple[str, ...] = ("images",)
    can_continue: bool = False
    takes_template_arguments: bool = False


_WITH_FILES = ("images", "files")

PROVIDERS: dict[str, Provider] = {
    "openai": Provider(r"(.+\.)?api\.openai\.com", listed_as="openai", reads=_WITH_FILES),
    "azure": Provider(
        r".+\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)",
        listed_as="azure",
        key_header="api-key",
        reads=_WITH_FILES,
    ),
    "anthropic": Provider(r"api\.anthropic\.com", listed_as="anthropic"),
    "bedrock": Provider(r"(.+\.)?bedrock-(runtime|mantle)(-fips)?\..+\.(amazonaws\.com|api\.aws)", listed_as="aws"),
    "vertex": Provider(r"(.+-)?aiplatform(\..+)?\.googleapis\.com", listed_as="google"),
    "gemini": Provider(r"generativelanguage\.googleapis\.com", listed_as="google"),
    "openrouter": Provider(r"(.+\.)?openrouter\.ai", listed_as="openrouter", reads=_WITH_FILES),
    "mistral": Provider(r"(api|codestral)\.mistral\.ai", listed_as="mistral"),
    "groq": Provider(r"api\.groq\.com", listed_as="groq"),
    "cerebras": Provider(r"api\.cerebras\.ai", listed_as="cerebras"),
    "deepseek": Provider(r"api\.deepseek\.com", listed_as="deepseek"),
    "together": Provider(r"api\.together\.(xyz|ai)", listed_as="together"),
    "xai": Provider(r"(.+\.)?api\.x\.ai", listed_as="x-ai"),
    "vllm": Provider(can_continue=True, takes_template_arguments=True),
    "sglang": Provider(can_continue=True, takes_template_arguments=True),
    "llama.cpp": Provider(takes_template_arguments=True),
    "ollama": Provider(r"ollama\.com"),
    "lmstudio": Provider(),
    "generic": Provider(takes_template_arguments=True),
}


def provider_at(url: str) -> str | None:
    host = urlsplit(url).hostname or ""
    return next((name for name, row in PROVIDERS.items() if row.hosts and re.fullmatch(row.hosts, host)), None)


def provider_of(model: UpstreamModel) -> str | None:
    """As far as can be told without asking the server."""
    return model.provider or provider_at(model.upstream[0])
