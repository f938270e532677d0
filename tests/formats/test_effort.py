import pytest

from minutebook_formats.effort import LEVELS, nearest_level, starts_in_reasoning, template_arguments
from minutebook_formats.families import FAMILIES

ON = {"enable_thinking": True, "thinking_mode": "enabled"}
OFF = {"enable_thinking": False, "thinking_mode": "disabled"}


@pytest.mark.parametrize(
    ("effort", "thinking", "arguments"),
    [
        ("high", None, ON | {"reasoning_effort": "high"}),
        ("none", None, OFF),
        (None, None, {}),
        ("high", False, OFF),
        ("none", True, ON),
        ("low", True, ON | {"reasoning_effort": "low"}),
    ],
)
def test_effort_is_given_in_every_spelling_beside_unrelated_arguments(effort, thinking, arguments):
    assert template_arguments(effort, thinking, {"other": 1}) == {"other": 1} | arguments


@pytest.mark.parametrize("key", ["enable_thinking", "thinking", "thinking_mode", "reasoning_effort"])
def test_a_thinking_key_of_the_clients_own_wins_outright(key):
    assert template_arguments("high", True, {key: False}) == {key: False}


def starting_in_reasoning(arguments, has_tools=False, default=None):
    return {name for name in FAMILIES if starts_in_reasoning(name, arguments, has_tools=has_tools, default=default)}


def test_the_thinking_flag_decides_where_an_upstreams_output_starts():
    thinking = {"hermes", "qwen3_coder", "deepseek_v3", "deepseek_dsml", "glm", "kimi_k2", "minimax"}
    assert starting_in_reasoning({"thinking": True}) == thinking
    assert starting_in_reasoning({"reasoning_effort": "low"}) == thinking
    assert starting_in_reasoning({}, default=True) == thinking
    assert starting_in_reasoning(OFF, has_tools=True, default=True) == {"minimax"}
    assert starting_in_reasoning({"thinking": False, "reasoning_effort": "high"}) == {"minimax"}


def test_some_families_think_unasked():
    assert starting_in_reasoning({}) == {"glm", "minimax"}
    assert starting_in_reasoning({}, has_tools=True) == {"glm", "minimax", "deepseek_dsml"}


@pytest.mark.parametrize(
    ("effort", "accepted", "level"),
    [
        ("medium", LEVELS, "medium"),
        ("minimal", ("low", "high"), "low"),
        ("medium", ("low", "high"), "high"),
        ("xhigh", ("low", "max"), "low"),
        ("max", ("high", "max"), "max"),
        ("high", ("max",), None),
    ],
)
def test_the_nearest_accepted_level_is_sent_but_never_rounded_up_to_max(effort, accepted, level):
    assert nearest_level(effort, accepted) == level
