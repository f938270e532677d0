"""Each server's way of giving log probabilities comes to the same tokens."""

import pytest

from minutebook_events.options import Options
from minutebook_events.outcome import Logprob, TokenLogprob
from minutebook_events.progress import TokensGenerated
from minutebook_formats.upstream.apis import APIS
from minutebook_formats.upstream.base import Prompt
from minutebook_formats.upstream.target import Target
from tests.providers.test_chat_requests import said

YES, NO, STOP = {"token": "Yes", "logprob": -0.25}, {"token": "No", "logprob": -2.0}, {"token": ".", "logprob": 0.0}
ROWS = [YES | {"top_logprobs": [YES, NO]}, STOP]
COLUMNS = {"tokens": ["Yes", "."], "token_logprobs": [-0.25, 0.0], "top_logprobs": [{"Yes": -0.25, "No": -2.0}, None]}


def logprobs_in(api, chunk):
    reader = APIS[api].reader(Target(provider="generic", api=api, model="m"), Prompt([said("user", "Hi")], Options()))
    return [token for event in reader.feed(chunk) if isinstance(event, TokensGenerated) for token in event.logprobs]


@pytest.mark.parametrize(
    ("api", "chunk"),
    [
        ("chat", {"choices": [{"delta": {"content": "Yes."}, "logprobs": {"content": ROWS}}]}),
        ("chat", {"choices": [{"text": "Yes.", "logprobs": COLUMNS}]}),
        ("ollama", {"message": {"content": "Yes."}, "logprobs": ROWS}),
        ("ollama", {"response": "Yes.", "logprobs": ROWS}),
    ],
    ids=["chat", "text completion", "Ollama's chat", "Ollama's generate"],
)
def test_tokens_keep_their_order_and_their_alternatives(api, chunk):
    assert logprobs_in(api, chunk) == [
        TokenLogprob(**YES, top_logprobs=(Logprob(**YES), Logprob(**NO))),
        TokenLogprob(**STOP),
    ]


def test_a_text_completion_without_alternatives_keeps_every_token():
    chunk = {"choices": [{"text": "Yes.", "logprobs": COLUMNS | {"top_logprobs": None}}]}

    assert logprobs_in("chat", chunk) == [TokenLogprob(**YES), TokenLogprob(**STOP)]
