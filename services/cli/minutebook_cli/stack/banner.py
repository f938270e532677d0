"""What `up` prints once it is ready."""

import json
import shlex
import sys
from pathlib import Path
from urllib.parse import quote

from minutebook_cli.admin_key import key_file
from minutebook_cli.client.api import gateway_url
from minutebook_cli.terminal import terminal_safe
from minutebook_settings import Settings, find_model

_MODELS_SHOWN = 8
_EXAMPLES: dict[str, tuple[str, dict[str, object]]] = {
    "chat": ("chat/completions", {"messages": [{"role": "user", "content": "Hello!"}]}),
    "embed": ("embeddings", {"input": "Hello!"}),
    "rerank": ("rerank", {"query": "A greeting", "documents": ["Goodbye!", "Hello!"]}),
}


def ready_banner(settings: Settings, *, key_is_given: bool, key_is_new: bool) -> str:
    url, names = gateway_url(settings), list(settings.models)
    key = "$MINUTEBOOK_ADMIN_KEY" if key_is_given else secret(key_file(settings.data), is_new=key_is_new)
    is_shown = key_is_new or sys.stdout.isatty()
    linked = quote(settings.admin_key or "", safe="") if is_shown else key
    more = f" and {len(names) - _MODELS_SHOWN} more" if len(names) > _MODELS_SHOWN else ""
    model = find_model(settings.models, None) or names[0]
    route, fields = _EXAMPLES[settings.models[model].task]
    body = json.dumps({"model": model, **fields})
    return terminal_safe(f"""
minutebook is ready.

  Chat       {url}/#key={linked}
  Address    {url}  (for OpenAI clients, {url}/v1)
  Admin key  {"the one that you set" if key_is_given else key}
  Models     {", ".join(names[:_MODELS_SHOWN])}{more}
  Data       {settings.data}

Try it:

  curl {url}/v1/{route} \\
    -H "Authorization: Bearer {key}" \\
    -H "Content-Type: application/json" \\
    -d {shlex.quote(body)}
""")


def join_instructions(url: str, credential: Path, *, is_new: bool) -> str:
    return f"""A worker on another host joins with:

  MINUTEBOOK_JOIN={secret(credential, is_new=is_new)} minutebook worker --nats {shlex.quote(url)}

"""


def secret(path: Path, *, is_new: bool) -> str:
    """Output that is not a terminal is likely a log. It gets a secret once, and after that a way to read it."""
    return path.read_text().strip() if is_new or sys.stdout.isatty() else f"$(cat {shlex.quote(str(path))})"
