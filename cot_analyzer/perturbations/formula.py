"""The arithmetic of templates. Formulas are parsed and interpreted here; none is ever run as Python."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

MAX_FORMULA_CHARS = 500
MAX_BITS = 4_096
MAX_FACTORIAL = 400


def _whole(value: Fraction, limit: float = math.inf) -> int:
    if value.denominator != 1 or abs(value) > limit:
        raise ArithmeticError(f"{value} is not a whole number of a usable size")
    return value.numerator


def _power(base: Fraction, exponent: Fraction) -> Fraction:
    return base ** _whole(exponent, limit=MAX_BITS / _bits(base))


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "min": min,
    "max": max,
    "floor": math.floor,
    "ceil": math.ceil,
    "gcd": lambda *values: math.gcd(*map(_whole, values)),
    "lcm": lambda *values: math.lcm(*map(_whole, values)),
    "factorial": lambda n: math.factorial(_whole(n, MAX_FACTORIAL)),
    "comb": lambda n, k: math.comb(_whole(n, MAX_BITS), _whole(k, MAX_BITS)),
}


class FormulaError(Exception):
    """The formula is wrong whatever its values. `ArithmeticError` means that it fails for these ones."""


def calculate(formula: str, values: Mapping[str, Fraction]) -> Fraction:
    """The exact value. Comparisons give 1 or 0."""
    if len(formula) > MAX_FORMULA_CHARS:
        raise FormulaError(f"a formula may have {MAX_FORMULA_CHARS} characters")
    try:
        return _value(ast.parse(formula.strip(), mode="eval").body, values)
    except (SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise FormulaError(f"`{formula}` is not a formula") from error
    except ValueError as error:
        raise ArithmeticError(str(error)) from error


def _value(node: ast.expr, values: Mapping[str, Fraction]) -> Fraction:
    result: Any
    match node:
        case ast.Constant(value=int() | float() as number):
            result = str(number)
        case ast.Name(id=name) if name in values:
            result = values[name]
        case ast.Name(id=name):
            raise FormulaError(f"`{name}` is not a number defined earlier under `values`")
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            result = _OPERATORS[type(op)](_value(left, values), _value(right, values))
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            result = _OPERATORS[type(op)](_value(operand, values))
        case ast.Compare(left, ops, others) if all(type(op) in _OPERATORS for op in ops):
            terms = [_value(term, values) for term in (left, *others)]
            result = all(_OPERATORS[type(op)](terms[i], terms[i + 1]) for i, op in enumerate(ops))
        case ast.BoolOp(ast.And(), operands):
            result = all(_value(operand, values) for operand in operands)
        case ast.BoolOp(ast.Or(), operands):
            result = any(_value(operand, values) for operand in operands)
        case ast.Call(ast.Name(id=name), arguments, []) if name in FUNCTIONS:
            result = FUNCTIONS[name](*(_value(argument, values) for argument in arguments))
        case _:
            raise FormulaError(
                f"`{ast.unparse(node)}` is not allowed; use numbers, names, + - * / // % **, comparisons, "
                f"and, or, not, and {', '.join(FUNCTIONS)}"
            )
    exact = Fraction(result)
    if _bits(exact) > MAX_BITS:
        raise OverflowError("the value is too large")
    return exact
