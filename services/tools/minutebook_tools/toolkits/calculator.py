"""Arithmetic. The expression is only parsed; every step is ours, and none can take long or grow large."""

import ast
import math
import operator
import re
import unicodedata
from collections.abc import Callable
from decimal import Context, Decimal
from fractions import Fraction
from typing import Any, TypeAlias

from minutebook_events.base import JsonObject
from minutebook_tools.base import RunningCall, ServerTool, ToolError, ToolOutput
from minutebook_tools.toolkits.common import string_parameter, text_output

MAX_LENGTH = 4000
MAX_DIGITS = 4000

Number: TypeAlias = Fraction | float  # Exact for as long as it can be, so that 0.1 + 0.2 is 0.3.

_LIMIT: int = 10**MAX_DIGITS
_SIGNS = str.maketrans({"×": "*", "·": "*", "÷": "/", "−": "-", "–": "-", "^": "**", "π": "pi", "\ufeff": ""})
_SUPERSCRIPT = re.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_THOUSANDS = re.compile(r"(?<![\d.,])\d{1,3}(,\d{3})+(?![\d,])")
_LEADING_ZEROS = re.compile(r"(?<![\w.])0+(?=\d)")
_NOT_ARITHMETIC = re.compile(r"[^0-9a-z_ .,()+\-*/%]")


def calculate(expression: str) -> str:
    """Raises ToolError with the reason, if the expression has no value."""
    try:
        return _format_number(_value(_parsed(expression)))
    except ZeroDivisionError:
        raise ToolError("Division by zero.") from None
    except OverflowError:
        raise ToolError(f"A number is too large. Exact ones may have {MAX_DIGITS:,} digits, others 308.") from None
    except ValueError:
        raise ToolError("The result is not a real number.") from None
    except TypeError:
        raise ToolError("A function was given the wrong number of arguments.") from None


def _parsed(expression: str) -> ast.expr:
    if len(expression) > MAX_LENGTH:
        raise ToolError(f"The expression is longer than {MAX_LENGTH:,} characters.")
    text = _normalised(expression)
    if stray := _NOT_ARITHMETIC.search(text):
        raise ToolError(f"{stray[0]!r} has no meaning in arithmetic.")
    try:
        return ast.parse(text, mode="eval").body
    except SyntaxError as error:
        raise ToolError(f"The expression cannot be read: {error.msg}.") from None
    except (MemoryError, RecursionError):
        raise ToolError("The expression is nested too deeply.") from None


def _normalised(expression: str) -> str:
    """Normalises arithmetic as people and models write them: 1,200 × 3², or 07 + 1 =."""
    text = unicodedata.normalize("NFKC", _SUPERSCRIPT.sub(r"^\g<0>", expression)).translate(_SIGNS).lower()
    text = " ".join(text.replace("math.", "").split()).rstrip("=? ")
    if not re.search(r"[a-z]\w* ?\(", text):  # Otherwise max(1,200) would be 1200.
        text = _THOUSANDS.sub(lambda found: found[0].replace(",", ""), text)
    return _LEADING_ZEROS.sub("", text)


def _value(root: ast.expr) -> Number:
    """Evaluates without recursion, since a long sum is a deep tree."""
    steps, pending = [], [root]
    while pending:
        apply, operands = _step(pending.pop())
        steps.append((apply, len(operands)))
        pending += operands
    values: list[Number] = []
    for apply, count in reversed(steps):
        first = len(values) - count
        values[first:] = [_bounded(apply(*values[first:]))]
    return values[0]


def _step(node: ast.expr) -> tuple[Callable[..., Any], list[ast.expr]]:
    match node:
        case ast.Constant(value=int() | float() as number):
            return lambda: Fraction(Decimal(repr(number)) if isinstance(number, float) else number), []
        case ast.Name(id=name) if name in _CONSTANTS:
            return lambda: _CONSTANTS[name], []
        case ast.UnaryOp() if type(node.op) in _OPERATORS:
            return _OPERATORS[type(node.op)], [node.operand]
        case ast.BinOp() if type(node.op) in _OPERATORS:
            return _OPERATORS[type(node.op)], [node.left, node.right]
        case ast.Call(func=ast.Name(id=name), keywords=[]) if name in _FUNCTIONS:
            return _FUNCTIONS[name], node.args
    raise ToolError(f"Use only numbers, + - * / // % ** ( ), and these: {', '.join([*_CONSTANTS, *_FUNCTIONS])}.")


def _bounded(value: Number | int | complex) -> Number:
    if isinstance(value, complex):
        raise ValueError
    if isinstance(value, float):
        if not math.isfinite(value):
            raise OverflowError
        return value
    exact = Fraction(value)
    return exact if abs(exact.numerator) < _LIMIT and exact.denominator < _LIMIT else float(exact)


def _power(base: Number, exponent: Number) -> Any:
    if isinstance(base, Fraction) and isinstance(exponent, Fraction) and exponent.denominator == 1:
        digits = math.log10(max(abs(base.numerator), base.denominator))
        if abs(exponent.numerator) * Fraction(digits) <= MAX_DIGITS:
            return base**exponent
    return float(base) ** float(exponent)


def _bounded_integer(number: Number) -> int:
    """Returns a bounded integer, for an argument that decides how much work there is."""
    if number != int(number):
        raise ValueError
    if abs(int(number)) > MAX_DIGITS:
        raise OverflowError
    return int(number)


def _format_number(number: Number) -> str:
    if isinstance(number, float):
        return f"{number + 0.0:.15g}"
    if number.denominator == 1:
        return str(number)
    digits = Context(prec=max(16, len(str(abs(int(number)))) + 4))
    return f"{digits.divide(number.numerator, number.denominator):g}"


_CONSTANTS = {"pi": math.pi, "e": math.e, "tau": math.tau}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
}
_FROM_MATH = "sqrt cbrt exp log log2 log10 sin cos tan asin acos atan degrees radians floor ceil"
_FUNCTIONS: dict[str, Callable[..., Any]] = {name: getattr(math, name) for name in _FROM_MATH.split()} | {
    "ln": math.log,
    "abs": abs,
    "pow": _power,
    "min": lambda first, *rest: min((first, *rest)),
    "max": lambda first, *rest: max((first, *rest)),
    "round": lambda number, places=0: round(number, _bounded_integer(places)),
    "factorial": lambda number: math.factorial(_bounded_integer(number)),
}


async def _run(arguments: JsonObject, running: RunningCall) -> ToolOutput:
    return text_output(calculate(arguments["expression"]))


CALCULATOR = ServerTool(
    "calculator",
    "Works out an arithmetic expression exactly.",
    string_parameter("expression", "Such as (12.5 + 3) * 2**8 or sqrt(2)."),
    _run,
    repeatable=True,
)
