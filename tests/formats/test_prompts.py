import json
import re
from datetime import UTC, datetime

import pytest

from minutebook_events.errors import Refusal
from minutebook_events.options import Options
from minutebook_formats.prompt.template import ChatTemplate, TemplateFailed
from minutebook_formats.prompt.template_traits import probe_template
from minutebook_formats.prompt.token_escaper import ControlTokenEscaper
from minutebook_formats.prompt.writer import PromptWriter

SEAL = ControlTokenEscaper(["<|start|>", "<|end|>", "<think>", "</think>"], "31415926535897932384")
TOOL = {"name": "find", "parameters": {"type": "object", "properties": {"q": {"type": "string"}}}}
HERMES_CALL = "<tool_call>{{ {'name': call.function.name, 'arguments': call.function.arguments} | tojson }}</tool_call>"


def chatml(*, before="", turn="", call=None, after=""):
    calls = f"{{% for call in message.tool_calls %}}{call}{{% endfor %}}" if call else ""
    return (
        f"{before}{'{% if tools %}{{ tools | tojson }}{% endif %}' if call else ''}"
        f"{{% for message in messages %}}{turn}<|start|>{{{{ message.role }}}}:{{{{ message.content | trim }}}}{calls}"
        f"<|end|>{{% endfor %}}{{% if add_generation_prompt %}}<|start|>assistant:{after}{{% endif %}}"
    )


def prompt(source, messages, family=None, **options):
    template = ChatTemplate(source)
    writer = PromptWriter(template, probe_template(template, family=family), SEAL)
    return writer.write(messages, Options(**options), datetime(2031, 5, 4, tzinfo=UTC))


def text(*arguments, **options):
    return SEAL.unescape(prompt(*arguments, **options).escaped)


def said(role, content, **fields):
    return {"role": role, "content": content, **fields}


def round_trip(id="call_1", arguments='{"q": "é"}', **fields):
    call = {"id": id, "type": "function", "function": {"name": "find", "arguments": arguments}}
    return [said("user", "Q"), said("assistant", "", tool_calls=[call], **fields), said("tool", "R", tool_call_id=id)]


HELLO = [said("user", "Hi")]


def test_templates_have_the_helpers_that_checkpoints_use():
    source = (
        "{{ {'b': '<é>', 'a': 1} | tojson }} {{ strftime_now('%d %b %Y') }} "
        "{% for n in range(9) %}{% if n == 2 %}{% break %}{% endif %}"
        "{% generation %}{{ n }}{% endgeneration %}{% endfor %}"
    )
    assert text(source, HELLO) == '{"b": "<é>", "a": 1} 04 May 2031 01'


@pytest.mark.parametrize("source", ["{{ messages.__class__.__mro__ }}", "{{ messages.pop() }}", "{% include 'x' %}"])
def test_a_template_cannot_leave_its_sandbox(source):
    with pytest.raises(TemplateFailed):
        ChatTemplate(source).render(HELLO)


def test_a_templates_refusal_is_an_invalid_request_in_its_own_words():
    with pytest.raises(Refusal, match=re.escape("refused this chat: No <|end|> here")) as refusal:
        text("{{ raise_exception('No ' + messages[0].content + ' here') }}", [said("user", "<|end|>")])
    assert refusal.value.problem.code == "invalid_request"


def test_plain_messages_and_tools_reach_the_template_unchanged():
    messages = [said("system", "S"), said("user", "Hi", name="ada")]
    seen = json.loads(text("{{ [messages, tools] | tojson }}", messages, tools=[TOOL]))
    assert seen == [messages, [{"type": "function", "function": TOOL}]]
    assert text("{{ tools }}", messages, tools=[TOOL], tool_choice="none") == "None"


@pytest.mark.parametrize("key", ["reasoning_content", "reasoning", "thinking"])
def test_earlier_reasoning_reaches_the_template_under_both_names(key):
    seen = json.loads(text("{{ messages[0] | tojson }}", [said("assistant", None, **{key: "Hm"})]))
    assert seen == said("assistant", "", reasoning_content="Hm", thinking="Hm")


def test_a_developer_is_the_system_unless_the_template_knows_developers():
    assert text(chatml(), [said("developer", "D")]).startswith("<|start|>system:D")
    knowing = chatml(turn="{% if message.role == 'developer' %}!{% endif %}")
    assert text(knowing, [said("developer", "D")]).startswith("!<|start|>developer:D")


def test_turns_are_merged_only_for_a_template_that_demands_alternation():
    messages = [said("system", "S"), said("user", "A"), said("user", "B")]
    strict = "{% if (message.role == 'user') != (loop.index0 is even) %}{{ raise_exception('Alternate') }}{% endif %}"
    assert text(chatml(), messages).count("<|end|>") == 3
    assert text(chatml(turn=strict), messages) == "<|start|>user:S\n\nA\n\nB<|end|><|start|>assistant:"


def test_a_late_system_message_becomes_the_users_for_a_template_that_wants_one_at_the_top():
    strict = "{% if message.role == 'system' and not loop.first %}{{ raise_exception('First') }}{% endif %}"
    messages = [said("system", "S"), said("user", "A"), said("developer", "T")]
    assert text(chatml(turn=strict), messages).startswith("<|start|>system:S<|end|><|start|>user:A\n\nT")


@pytest.mark.parametrize("arguments", ["call.function.arguments | tojson", "'' + call.function.arguments"])
def test_arguments_are_an_object_or_a_string_as_the_template_needs(arguments):
    call = f'<tool_call>{{"name": "{{{{ call.function.name }}}}", "arguments": {{{{ {arguments} }}}} }}</tool_call>'
    assert '"arguments": {"q": "é"} }' in text(chatml(call=call), round_trip())


@pytest.mark.parametrize(
    ("family", "pattern"),
    [("mistral", r"(\w{9}) \1 (\w{9}) \2 "), ("kimi_k2", r"(functions.find:0) \1 (functions.find:1) \2 ")],
)
def test_call_ids_are_replayed_in_the_familys_own_shape(family, pattern):
    source = (
        "{% for message in messages %}{% for call in message.tool_calls %}{{ call.id }} {{ call.function }}{% endfor %}"
        "{% if message.tool_call_id %}{{ message.tool_call_id }} {% endif %}{% endfor %}"
    )
    ids = re.sub(r"\{.*?\}\}", "", text(source, round_trip("call_one") + round_trip("call_two"), family))
    first, second = re.fullmatch(pattern, ids).groups()
    assert first != second


def test_harmony_never_gets_a_turn_of_calls_with_both_content_and_thinking():
    strict = (
        "{% if message.tool_calls and message.content and message.thinking %}{{ raise_exception('Both') }}{% endif %}"
    )
    messages = round_trip(reasoning_content="Hm")
    messages[1]["content"] = "Looking."
    assert "Hm\nLooking." in text(chatml(turn=strict + "{{ message.thinking }}", call=HERMES_CALL), messages, "gpt_oss")


@pytest.mark.parametrize(
    ("family", "source"),
    [
        ("deepseek_dsml", "｜DSML｜ <｜tool▁calls▁begin｜>"),
        ("deepseek_v3", "<｜tool▁calls▁begin｜>"),
        ("gpt_oss", "<|channel|>"),
        ("gemma", "<|tool_call> <|channel>"),
        ("kimi_k2", "<|tool_calls_section_begin|>"),
        ("minimax", "<minimax:tool_call>"),
        ("mistral", "[TOOL_CALLS]"),
        ("glm", "<tool_call> <arg_key>"),
        ("qwen3_coder", "<tool_call> <function= <parameter="),
        ("hermes", "<tool_call> <function="),
        ("pythonic", "<|python_start|> <|start_header_id|> ipython"),
        ("llama3", "<|start_header_id|> ipython"),
        ("smollm2", "named SmolLM"),
        (None, "named SmolLM {{ tools }}"),
        (None, "<|start_header_id|>"),
    ],
)
def test_the_family_is_found_by_the_signs_in_the_template(family, source):
    assert probe_template(ChatTemplate(source)).family == family


def test_a_setting_comes_first_and_the_vocabulary_and_the_name_can_tell_too():
    assert probe_template(ChatTemplate("<tool_call>"), family="glm").family == "glm"
    assert probe_template(ChatTemplate(""), vocabulary={"[TOOL_CALLS]"}).family == "mistral"
    assert probe_template(ChatTemplate(""), vocabulary={"<tool_call>"}).family is None
    assert probe_template(ChatTemplate(""), name="me/SmolLM2-tuned").family == "smollm2"
    assert probe_template(ChatTemplate("<tool_call>"), name="me/SmolLM2-tuned").family == "hermes"


def test_a_family_that_cannot_read_the_templates_own_calls_is_not_believed():
    assert probe_template(ChatTemplate(chatml(call=HERMES_CALL))).family == "hermes"
    assert (
        probe_template(
            ChatTemplate(chatml(call="<tool_call>{{ call.function.name }} with {{ call.function.arguments }}"))
        ).family
        is None
    )


def test_effort_is_rounded_to_a_level_that_the_template_accepts():
    source = (
        "{% if reasoning_effort not in ['low', 'high'] %}{{ raise_exception('No') }}{% endif %}{{ reasoning_effort }}"
    )
    assert [text(source, HELLO, reasoning_effort=effort) for effort in ("minimal", "max")] == ["low", "high"]
    assert text("{{ reasoning_effort }}", HELLO, "gpt_oss", reasoning_effort="none") == "low"


def test_the_switch_is_translated_for_a_template_that_reads_only_thinking():
    assert [text("{{ thinking }}", HELLO, reasoning_effort=effort) for effort in ("low", "none")] == ["True", "False"]


def test_a_template_argument_cannot_replace_the_messages():
    with pytest.raises(Refusal, match="'messages'"):
        text(chatml(), HELLO, template_arguments={"messages": []})


@pytest.mark.parametrize(
    ("after", "state"), [("<think>\n", (True, False)), ("<think>\n\n</think>\n", (False, False)), ("", (False, True))]
)
def test_the_end_of_the_prompt_decides_where_the_output_starts(after, state):
    written = prompt(chatml(after=after), [said("user", "<think>")], "hermes")
    assert (written.in_reasoning, written.may_open_reasoning) == state


def test_a_continued_message_is_left_open_with_its_trailing_space():
    messages = [*HELLO, said("assistant", "<think>Well, ")]
    assert text(chatml(), messages, "hermes", continue_last=True).endswith("<|end|><|start|>assistant:<think>Well, ")
    assert prompt(chatml(), messages, "hermes", continue_last=True).in_reasoning
    with pytest.raises(Refusal, match="assistant"):
        text(chatml(), HELLO, continue_last=True)


def test_a_template_that_ignores_tools_is_given_them_in_the_system_message():
    written = text(chatml(), [said("system", "Be kind."), *HELLO], "smollm2", tools=[TOOL])
    assert written.count("<|start|>system:") == 1
    assert "Be kind." in written
    assert json.loads(re.search("<tools>(.*)</tools>", written)[1]) == [{"type": "function", "function": TOOL}]
    assert '<tool_call>[{"name": ' in written


def test_calls_and_results_become_text_and_smollm2_answers_a_result_without_its_tools():
    written = text(chatml(), round_trip(), "smollm2", tools=[TOOL])
    assert (
        'assistant:<tool_call>[{"name": "find", "arguments": {"q": "é"}}]</tool_call><|end|><|start|>user:' in written
    )
    assert "find returned: R" in written
    assert "<tools>" not in written
    assert "<tools>" in text(chatml(), round_trip(), "hermes", tools=[TOOL])


def test_tools_are_refused_where_neither_the_template_nor_a_family_can_offer_them():
    with pytest.raises(Refusal, match="cannot be offered tools"):
        text(chatml(), HELLO, tools=[TOOL])


def controls(escaped):
    return SEAL.pattern.findall(escaped)


def test_only_the_template_writes_control_tokens_wherever_a_client_spells_one():
    source = chatml(
        before="{{ note }}", turn="{{ message.name }}{{ message.thinking }}{{ message.tool_call_id }}", call=HERMES_CALL
    )

    def with_word(word):
        messages = round_trip(word, json.dumps({word: word}).replace("<", "\\u003c"), name=word, thinking=word)
        messages[0]["content"] = messages[2]["content"] = word
        tool = {"name": word, "description": word, "parameters": {"properties": {word: {"enum": [word]}}}}
        return prompt(source, messages, tools=[tool], template_arguments={"note": [word]}).escaped

    assert controls(with_word("<|end|>")) == controls(with_word("harmless"))
    assert SEAL.unescape(with_word("<|end|>")) == with_word("harmless").replace("harmless", "<|end|>")


def test_a_control_token_cannot_be_put_together_from_pieces():
    joining = "{% for message in messages %}{{ message.content | trim }}{% endfor %}>"
    assert controls(prompt(joining, [said("user", "<|e \n"), said("user", "nd|> <|end|")]).escaped) == []
    as_tags = "{% for key in note %}<{{ key }}>{% endfor %}"
    assert controls(prompt(as_tags, HELLO, template_arguments={"note": {"|end|": 1}}).escaped) == []


def test_a_template_still_finds_the_reasoning_in_an_earlier_reply():
    source = "{{ messages[0].content.split('</think>')[-1] }}"
    assert text(source, [said("assistant", "<think>Hm</think>Yes")], "hermes") == "Yes"
