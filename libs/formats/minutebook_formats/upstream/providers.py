"""The table of providers. Whatever differs between two of them is a column here, and never a test of a name."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit


@dataclass(frozen=True)
class Provider:
    hosts: str | None = None
    """A pattern for the whole host name of its addresses."""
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
    "openai": Provider(r"(.+\.)?api\.openai\.com", reads=_WITH_FILES),
    "azure": Provider(
        r".+\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)", key_header="api-key", reads=_WITH_FILES
    ),
    "anthropic": Provider(r"api\.anthropic\.com"),
    "bedrock": Provider(r"(.+\.)?bedrock-(runtime|mantle)(-fips)?\..+\.(amazonaws\.com|api\.aws)"),
    "vertex": Provider(r"(.+-)?aiplatform(\..+)?\.googleapis\.com"),
    "gemini": Provider(r"generativelanguage\.googleapis\.com"),
    "openrouter": Provider(r"(.+\.)?openrouter\.ai", reads=_WITH_FILES),
    "mistral": Provider(r"(api|codestral)\.mistral\.ai"),
    "groq": Provider(r"api\.groq\.com"),
    "cerebras": Provider(r"api\.cerebras\.ai"),
    "deepseek": Provider(r"api\.deepseek\.com"),
    "together": Provider(r"api\.together\.(xyz|ai)"),
    "xai": Provider(r"(.+\.)?api\.x\.ai"),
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
