import pytest

from minutebook_cli.stack.plan import plan_workers
from minutebook_events.chat.encoding_inputs import EncodingInputs
from minutebook_events.embed_and_rerank import Encoding
from minutebook_events.errors import Refusal
from minutebook_events.options import Options
from minutebook_events.quota.reservations import longest_output, longest_prompt
from minutebook_formats.upstream.apis import APIS
from minutebook_formats.upstream.base import Prompt
from minutebook_formats.upstream.target import target_of
from minutebook_settings import Settings, UpstreamModel

CHAT, EMBED = {"checkpoint": "org/model"}, {"checkpoint": "org/model", "task": "embed"}


@pytest.mark.parametrize(
    ("models", "said"),
    [
        ({"a": CHAT | {"truncate": True}}, "`truncate` does not apply"),
        ({"a": CHAT | {"price": {"input": 1}}}, "output"),
        ({"a": EMBED | {"quantize": "int8"}}, "`quantize` does not apply"),
        ({"a": EMBED | {"fallbacks": ["b"]}, "b": EMBED}, "`fallbacks` does not apply"),
        ({"a": CHAT | {"fallbacks": ["b"]}, "b": EMBED}, "not a chat model"),
    ],
)
def test_a_setting_that_does_not_fit_the_task_is_refused(models, said):
    with pytest.raises(ValueError, match=said):
        Settings(models=models)


def test_an_embedding_model_takes_no_cores_from_a_chat_model():
    workers = plan_workers(Settings(models={"a": CHAT, "b": EMBED}), 1, gpus=0, cores=8)
    assert [worker.flags for worker in workers] == [(), ("--threads=4",)]


def test_a_quota_reserves_the_query_once_for_each_document():
    messages, options = EncodingInputs(["d"] * 100, "q" * 1000).drafts(), Options(encoding=Encoding(task="rerank"))
    assert longest_prompt(messages, options) > 100 * 1000
    assert longest_output(options) == 0


def test_gemini_is_not_sent_what_it_would_cut_though_no_length_is_set():
    model = UpstreamModel(upstream="http://127.0.0.1:1/v1", provider="gemini", task="embed")
    prompt = Prompt(EncodingInputs(["word " * 2000]).drafts(), Options(encoding=Encoding(task="embed")))
    with pytest.raises(Refusal, match="2048 tokens"):
        APIS["embed"].request(target_of("gemini-embedding-001", model), prompt)
