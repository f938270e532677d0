"""A field that would change the answer is honoured, or refused by name."""

import openai
import pytest

from tests.gateway.responses.scripts import WEATHER
from tests.support.upstream import script

ALLOWLIST = {"type": "container_auto", "network_policy": {"type": "allowlist", "allowed_domains": ["example.org"]}}


@pytest.mark.parametrize(("verbosity", "sent"), [("low", "low"), ("medium", None), ("high", "high")])
def test_verbosity_reaches_the_upstream(create, upstream, verbosity, sent):
    create(input=(prompt := script(words=1)), text={"verbosity": verbosity}, extra_body={"typical_p": 0.5})

    assert (upstream.asked(prompt)[0].get("verbosity"), upstream.asked(prompt)[0]["typical_p"]) == (sent, 0.5)


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("mode", {"reasoning": {"mode": "pro"}}),
        ("experimental", {"reasoning": {"experimental": {"persistent": {"deadline": "24h"}}}}),
        ("prewarm", {"prompt_cache_options": {"prewarm": True}}),
        ("continuation_id", {"background_options": {"continuation_id": "c"}}),
        ("web_search_call.results", {"include": ["web_search_call.results"]}),
        ("allowed_callers", {"tools": [WEATHER | {"allowed_callers": ["programmatic"]}]}),
        ("connector_id", {"tools": [{"type": "mcp", "server_label": "mail", "connector_id": "connector_gmail"}]}),
        ("input_image_mask", {"tools": [{"type": "image_generation", "input_image_mask": {"file_id": "f"}}]}),
        ("network_policy", {"tools": [{"type": "shell", "environment": ALLOWLIST}]}),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(create, name, fields):
    with pytest.raises(openai.BadRequestError, match=name):
        create(input="Hi", extra_body=fields)
