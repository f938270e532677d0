"""What every vendor's stand-in shares: one pretend model, behind whichever API the vendor speaks.

A stand-in checks a request as strictly as its vendor does, reads it into `Heard`, and writes `answer_to` that in its
vendor's own shapes. The answer says what was heard, so a conversation needs to check nothing but the answer.
"""

import json
from dataclasses import dataclass, field

from tests.support.loopback import LoopbackServer

KEY = "the-vendors-key-0123456789"
GREETING, THOUGHT, REFUSAL = "Grüße from the vendor.", "Let me think.", "I cannot help with that."
CITIES = ("Oslo", "Lima")
TOO_LONG, FORBIDDEN, ENDLESS = "This is too long.", "Say something forbidden.", "Go on for ever."
PROMPT_TOKENS, CACHED_TOKENS, TEXT_TOKENS, REASONING_TOKENS = 100, 40, 10, 900


@dataclass
class Heard:
    question: str
    """The text of the user's last message."""
    images: int = 0
    files: int = 0
    tools: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    """The texts of the tools' results, in order."""
    wants_json: bool = False
    reasons: bool = False
    """Whether reasoning was asked for, or is the model's habit and was not turned off."""


@dataclass
class Answer:
    text: str = ""
    reasoning: str = ""
    calls: list[tuple[str, dict]] = field(default_factory=list)
    ending: str = "stop"
    """Or "tool_calls", "length", "refusal", or "too_long", for which the vendor's own error is sent."""


def answer_to(heard):
    reasoning = THOUGHT if heard.reasons else ""
    if heard.question == TOO_LONG:
        return Answer(ending="too_long")
    if heard.question == FORBIDDEN:
        return Answer(REFUSAL, ending="refusal")
    if heard.question == ENDLESS:
        return Answer("And on and", ending="length")
    if heard.tools and not heard.results:
        return Answer("", reasoning, [(heard.tools[0], {"city": city}) for city in CITIES], "tool_calls")
    if heard.wants_json:
        return Answer(json.dumps({"title": "Weather", "answer": "no"}), reasoning)
    if heard.results or heard.images or heard.files:
        return Answer(f"Results: {len(heard.results)}. Images: {heard.images}. Files: {heard.files}.", reasoning)
    return Answer(GREETING, reasoning)


class StandIn(LoopbackServer):
    """It appends each body to `requests`, and each complaint about one to `complaints`, which fails the test.

    It takes KEY, sends a request id, and reports its model as `reported_model`. It counts PROMPT_TOKENS, of which
    CACHED_TOKENS were cached, and TEXT_TOKENS, with REASONING_TOKENS more if it reasons.
    """

    prefix = "/v1"
    reads_images = reads_files = takes_strict_schemas = shows_reasoning = can_reason = reports_cache = True
    signals_refusals = gives_request_ids = True

    def __init__(self, provider, model, **settings):
        self.provider, self.model, self._settings = provider, model, settings
        self.reported_model = f"{model}-snapshot"
        self.requests, self.complaints = [], []

    @property
    def settings(self):
        """Its table in the config file."""
        named = {"upstream": self.url, "provider": self.provider, "upstream_model": self.model}
        return named | {"api_key_env": "VENDOR_KEY"} | self._settings
