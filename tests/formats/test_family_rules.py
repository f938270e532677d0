"""The rules of each family's own syntax."""

import pytest

from minutebook_formats.parser import ParsedContent, Parser
from tests.formats.parsing import TOOLS, check, check_is_text

N1 = [("f", {"n": 1})]
G = [("g", {})]


def qwen(body):
    return f"<tool_call>\n<function=f>\n{body}</function>\n</tool_call>"


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        *[("s", text, text) for text in ("007", "true", "null", '{"a": 1}', '"quoted"', " &amp; \\n ")],
        *[("n", "12", 12), ("n", "twelve", "twelve"), ("n", "null", None), ("n", "None", "None")],
        *[("b", "True", True), ("b", "false", False)],
        *[("maybe", "null", None), ("maybe", "None", None), ("maybe", "5", "5"), ("maybe", " null", " null")],
        *[("any_of", "None", None), ("any_of", "5", 5), ("one_of", "5", "5")],
        *[("undeclared", "[1]", [1]), ("undeclared", "True", "True"), ("undeclared", "NaN", "NaN")],
    ],
)
def test_tagged_values_are_typed_by_their_schema(key, text, value):
    calls = [("f", {key: value})]
    check("qwen3_coder", qwen(f"<parameter={key}>\n{text}\n</parameter>\n"), calls=calls)
    check("glm", f"<tool_call>f<arg_key>{key}</arg_key><arg_value>{text}</arg_value></tool_call>", calls=calls)
    check(
        "minimax",
        f'<minimax:tool_call><invoke name="f"><parameter name="{key}">{text}</parameter></invoke>',
        calls=calls,
    )


@pytest.mark.parametrize(("text", "value"), [("a", "a"), ("\n\na\n\n", "\na\n"), ("\n", ""), ("", ""), (" a\n", " a")])
def test_qwen_takes_one_newline_off_each_end_of_a_value(text, value):
    check("qwen3_coder", qwen(f"<parameter=s>{text}</parameter>"), calls=[("f", {"s": value})])


def test_a_tagged_value_ends_only_at_a_closer_that_markup_follows():
    value = "a</parameter> b <parameter=n> c </function> d </tool_call>"
    check("qwen3_coder", qwen(f"<parameter=s>\n{value}\n</parameter>\n"), calls=[("f", {"s": value})])


def test_a_qwen_value_also_ends_where_a_line_starts_with_markup():
    check("qwen3_coder", qwen("<parameter=s>\n<parameter=n>\n1\n"), calls=[("f", {"s": "", "n": 1})])


def test_a_qwen_call_without_its_opener_must_name_an_offered_tool():
    check("qwen3_coder", "a<function=g></function>\n</tool_call>b", content="ab", calls=G)
    check_is_text("qwen3_coder", "<function=other></function>")


def test_a_tagged_call_without_its_end_is_not_a_call():
    check_is_text("qwen3_coder", "<tool_call>\n<function=f>\n<parameter=n>\n1\n</parameter>\n</tool_call>")
    check_is_text("glm", "<tool_call>f<arg_key>n</arg_key><arg_value>1</arg_value>")


@pytest.mark.parametrize("end", ["", "\n", "<|observation|>"])
def test_glms_closer_at_the_end_of_the_output_closes_an_open_value_too(end):
    raw = f"<tool_call>f<arg_key>s</arg_key><arg_value>a</tool_call>b</tool_call>{end}"
    check("glm", raw, calls=[("f", {"s": "a</tool_call>b"})])
    check("glm", raw, cut_off=True)


@pytest.mark.parametrize("wrapper", ["function_calls", "tool_calls"])
def test_dsml_says_whether_each_value_is_text_and_a_call_may_close_itself(wrapper):
    values = [("n", "true", "1"), ("s", "false", "1"), ("b", "false", "not json")]
    body = "".join(f'<｜DSML｜parameter name="{k}" string="{kind}">{v}</｜DSML｜parameter>' for k, kind, v in values)
    raw = f'<｜DSML｜invoke name="g"/>\n<｜DSML｜invoke name="f">{body}</｜DSML｜invoke>'
    calls = [*G, ("f", {"n": "1", "s": 1, "b": "not json"})]
    check("deepseek_dsml", f"<｜DSML｜{wrapper}>{raw}</｜DSML｜{wrapper}>", calls=calls)


def test_llama_takes_either_word_for_arguments_and_semicolons_between_calls():
    check("llama3", ' {"name": "f", "arguments": {"n": 1}} ; {"parameters": {}, "name": "g"};<|eom_id|>', calls=N1 + G)
    check("llama3", 'Sure.<|python_tag|>{"name": "other"}; then', content="Sure.; then", calls=[("other", {})])


@pytest.mark.parametrize(
    "raw",
    [
        'So {"name": "f", "parameters": {}}',
        '{"name": "other", "parameters": {}}',
        '{"parameters": {}, "name": "other"}',
        '{"name": "f"}',
        '{"name": "f", "parameters": "none"}',
        '{"answer": {"name": "f", "parameters": {}}}',
        '{"name": "Imogen", "ro',
        "{braces} in prose",
        "<|python_tag|>print(1)",
    ],
)
@pytest.mark.parametrize("cut_off", [False, True])
def test_all_other_json_from_llama_is_content(raw, cut_off):
    check_is_text("llama3", raw, cut_off=cut_off)


def test_llamas_json_streams_once_it_cannot_be_a_call():
    assert Parser("llama3", TOOLS).feed('{"name": "Imogen", "ro') == [ParsedContent('{"name": "Imogen", "ro')]


@pytest.mark.parametrize(
    "form",
    [
        'f[ARGS]{"n": 1}',
        'f{"n": 1}',
        ' f [CALL_ID] a1b2c3d4e [ARGS] {"n": 1}',
        ' [{"name": "f", "arguments": {"n": 1}, "id": "a1b2c3d4e"}]',
        '[{"name": "f", "arguments": {"n": 1}}',
    ],
)
def test_mistral_has_several_forms(form):
    check("mistral", f"See [1].[TOOL_CALLS]{form}</s>", content="See [1].", calls=N1)


def test_a_mistral_call_may_have_no_arguments():
    check("mistral", "[TOOL_CALLS]g[ARGS][TOOL_CALLS]g[ARGS]", calls=G * 2)
    check("mistral", "[TOOL_CALLS]g[ARGS]", cut_off=True)


@pytest.mark.parametrize(("family", "opener"), [("mistral", "[TOOL_CALLS]"), ("smollm2", "<tool_call>")])
def test_each_element_of_an_array_is_complete_on_its_own(family, opener):
    check(family, f'{opener}[{{"name": "g"}}, {{"name": "f", "ar', calls=G, cut_off=True)
    check(family, f'{opener}[{{"name": "g"}}, {{"name": "f", "ar', content='{"name": "f", "ar', calls=G)
    check(family, f'{opener}[{{"name": "g"}}, {{oops}}, {{"name": "g"}}]', content="{oops}", calls=G * 2)
    check(family, f"{opener}[ ]")


def test_an_array_of_no_calls_is_content_with_its_markers():
    check_is_text("smollm2", '<tool_call>[{"city": "Oslo"}, {}]</tool_call>')
    check_is_text("smollm2", '<tool_call>{"name": "g"}</tool_call>')


def harmony(*messages):
    return "<|start|>assistant".join(messages)


def test_harmony_joins_bodies_of_one_kind_and_keeps_built_in_tools_as_reasoning():
    raw = harmony(
        "<|channel|>analysis<|message|>a<|end|>",
        "<|channel|>commentary<|message|>b<|end|>",
        "<|channel|>commentary to=python code<|message|>c<|call|>",
        " to=browser.search<|channel|>analysis<|message|>d<|call|>",
        "<|channel|>final<|message|>e<|return|>",
    )
    check("gpt_oss", raw, reasoning="a\nc\nd", content="b\ne")


@pytest.mark.parametrize(
    "header",
    [
        " to=functions.f<|channel|>commentary",
        "<|channel|>final to=functions.f<|constrain|>json",
        "<|channel|>analysis to=functions.f code",
    ],
)
def test_a_harmony_message_to_a_function_is_a_call_on_any_channel(header):
    check("gpt_oss", header + '<|message|> {"s": "<|end|>"}<|call|>', calls=[("f", {"s": "<|end|>"})])
    check("gpt_oss", header + "<|message|><|call|>", calls=[("f", {})])
    check("gpt_oss", header + '<|message|>{"n": 1}<|call|>', content='{"n": 1}', tools=())


def test_the_body_of_a_broken_harmony_call_is_content_and_its_header_is_not():
    raw = '<|channel|>commentary to=functions.f<|message|>{"n": '
    check("gpt_oss", raw + "<|call|>", content='{"n":')
    check("gpt_oss", raw, cut_off=True)


@pytest.mark.parametrize("header", ["<|sta", "<|start|>assistant", "<|start|>assistant<|channel|>fin"])
def test_nothing_of_an_unfinished_harmony_header_is_shown(header):
    check("gpt_oss", f"<|channel|>analysis<|message|>a<|end|>{header}", reasoning="a", cut_off=True)


def test_harmony_output_with_no_header_at_all_is_not_lost():
    check_is_text("gpt_oss", "Hello there.")


@pytest.mark.parametrize(
    ("inside", "calls"),
    [
        ('function<｜tool▁sep｜>f\n```json\n{"n": 1}\n```', N1),
        ('function<｜tool▁sep｜>f```json{"n": 1}', N1),
        ("function<｜tool▁sep｜>g\n```json\n```", G),
        (' f <｜tool▁sep｜> {"n": 1} ', N1),
        ("function<｜tool▁sep｜>{}", [("function", {})]),
        ("g<｜tool▁sep｜>", G),
    ],
)
def test_deepseek_has_two_forms(inside, calls):
    check("deepseek_v3", f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>{inside}<｜tool▁call▁end｜>", calls=calls)


def kimi(*calls):
    inside = "".join(
        f"<|tool_call_begin|>{id}<|tool_call_argument_begin|>{json}<|tool_call_end|>" for id, json in calls
    )
    return f"<|tool_calls_section_begin|>{inside}<|tool_calls_section_end|>"


def test_a_kimi_name_loses_only_its_prefix_and_its_index():
    raw = kimi(("functions.functions.a.b:12", "{}"), ("g:0", ""), ("functions.g", "{}"))
    check("kimi_k2", raw, calls=[("functions.a.b", {}), *G, *G])


def test_a_wrapper_of_broken_calls_is_content_and_one_with_a_good_call_is_markup():
    check_is_text("kimi_k2", kimi(("f:0", "{no}"), ("f:1", "{no}")))
    broken = "<|tool_call_begin|>f:1<|tool_call_argument_begin|>{no}<|tool_call_end|>"
    check("kimi_k2", kimi(("g:0", "{}"), ("f:1", "{no}"), ("g:2", "{}")), content=broken, calls=G * 2)


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ('s:<|"|>\\n"}<tool_call|><|"|>', {"s": '\\n"}<tool_call|>'}),
        ('<|"|>a:b<|"|>:None, "c" : "x\\n}", my key:-1e2', {"a:b": None, "c": "x\n}", "my key": -100.0}),
        ("a:[],b:{},c:[{d:[true,false]}]", {"a": [], "b": {}, "c": [{"d": [True, False]}]}),
    ],
)
def test_gemma_has_literals_of_its_own(text, arguments):
    check("gemma", f"<|tool_call>call:f{{{text}}}<|tool_response>", calls=[("f", arguments)])


@pytest.mark.parametrize("text", ["s:bare", "s", "n:1 2", "n:[1}"])
def test_what_gemma_cannot_mean_is_content(text):
    check_is_text("gemma", f"<|tool_call>call:f{{{text}}}<tool_call|>")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (r"'it\'s \x41\u00e9\101\n\d'", "it's AéA\n\\d"),
        ('"é\\\\"', "é\\"),
        ("'''a'b\n]'''", "a'b\n]"),
        ("''", ""),
        ("[+1, -2.5e-1, .5, 1_000,]", [1, -0.25, 0.5, 1000]),
        ("{'a': (1, None), 'b': (True), 1: ()}", {"a": [1, None], "b": True, "1": []}),
    ],
)
def test_python_literals_are_parsed(text, value):
    check("pythonic", f"[f( from = {text} )]", calls=[("f", {"from": value})])


@pytest.mark.parametrize(
    "raw",
    ["[f(1)]", "[f(n=1+1)]", "[f(n=g())]", "[f(n=x)]", "[f(**{})]", "[g(), 5]", "[g()", "[other()]", "So [g()]", "[]"],
)
def test_other_bracketed_text_is_content_and_nothing_is_evaluated(raw):
    check_is_text("pythonic", raw)


def test_only_the_first_name_of_a_bare_python_list_must_be_offered():
    check("pythonic", "[g(), a.b-c()] Done.", content="Done.", calls=[*G, ("a.b-c", {})])
    check("pythonic", "So<|python_start|>[other()]<|python_end|>", content="So", calls=[("other", {})])


def test_a_python_list_is_complete_only_at_its_end():
    check("pythonic", "[g(), f(n=1", cut_off=True)
