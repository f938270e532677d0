import operator
from contextlib import suppress
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from minutebook_tools.base import ToolError
from minutebook_tools.toolkits.calculator import calculate


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("17 * 23", "391"),
        ("10 - 3 - 2", "5"),
        ("0.1 + 0.2", "0.3"),
        ("7 / 2", "3.5"),
        ("2^10", "1024"),
        ("-2**2", "-4"),
        ("2**100", str(2**100)),
        ("10**30 / 4 + 0.5", "250000000000000000000000000000.5"),
        ("\ufeff1,200 × 3² =\r\n", "10800"),
        ("max(1,200)", "200"),
        ("07 + 1.05", "8.05"),
        ("SQRT(16) + math.floor(pi)", "7"),
        ("round(2/3, 2)", "0.67"),
        pytest.param("+".join("1" * 1500), "1500", id="a long sum"),
    ],
)
def test_a_sum_is_worked_out_as_people_write_it(expression, value):
    assert calculate(expression) == value


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("9**9**9**9", "too large"),
        ("factorial(10**9)", "too large"),
        ("round(1, 10**9)", "too large"),
        ("10**3999 * 10**3999", "too large"),
        ("1e999", "too large"),
        ("1/0", "by zero"),
        ("(-8) ** 0.5", "not a real"),
        ("sqrt(1, 2)", "wrong number"),
        ("__import__('os')", "no meaning"),
        ("pi.real", "Use only"),
        ("1\0", "no meaning"),
        ("", "cannot be read"),
        pytest.param("(" * 500 + "1" + ")" * 500, "nested", id="deep"),
        pytest.param("1" * 5000, "longer than", id="long"),
    ],
)
def test_what_has_no_value_is_refused_with_its_cause(expression, cause):
    with pytest.raises(ToolError, match=cause):
        calculate(expression)


_SIGNS = {"+": operator.add, "-": operator.sub, "*": operator.mul}


def _joined(sums):
    def join(left, sign, right):
        return f"({left[0]}{sign}{right[0]})", _SIGNS[sign](left[1], right[1])

    return st.builds(join, sums, st.sampled_from(list(_SIGNS)), sums)


@given(st.recursive(st.integers(-(10**20), 10**20).map(lambda n: (str(n), n)), _joined, max_leaves=12))
def test_whole_numbers_are_exact(sum_and_value):
    assert Fraction(calculate(sum_and_value[0])) == sum_and_value[1]


@given(
    st.lists(
        st.sampled_from(
            [
                *[
                    "0",
                    "9",
                    "99",
                    ".",
                    "e",
                    "-",
                    "**",
                    "/",
                    "%",
                    "(",
                    ")",
                    ",",
                    "sqrt(",
                    "log(",
                    "factorial(",
                    "round(",
                    "j",
                ],
                " ",
            ]
        )
    )
)
def test_any_text_gives_a_number_or_a_refusal(pieces):
    with suppress(ToolError):
        Fraction(calculate("".join(pieces)))
