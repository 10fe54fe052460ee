"""Evaluates a constant LaTeX expression exactly where it can, within fixed limits of size."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache

from cot_analyzer.answers.expressions import Node, parse

Number = Fraction | float

MAX_BITS = 13_000
MAX_FACTORIAL = 1_000


@lru_cache(maxsize=4096)
def evaluate(expression: str) -> Number | None:
    """The value of a normalised expression: a Fraction, a float if it is irrational, or None.

    None stands for a variable, a function, an unknown command, or a value too large to be worth computing.
    """
    tree = parse(expression)
    try:
        return _value(tree) if tree else None
    except (ValueError, ArithmeticError, KeyError):
        return None


def _value(node: Node) -> Number:
    if node.operation == "number":
        return _bounded(Fraction(node.text))
    if node.operation == "pi":
        return math.pi
    return OPERATIONS[node.operation](*map(_value, node.operands))


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _bounded(value: Number) -> Number:
    fits = _bits(value) <= MAX_BITS if isinstance(value, Fraction) else math.isfinite(value)
    if not fits:
        raise OverflowError
    return value


def _natural(value: Number, limit: int) -> int:
    if not isinstance(value, Fraction) or value.denominator != 1 or not 0 <= value <= limit:
        raise ValueError
    return value.numerator


def _power(base: Number, exponent: Number) -> Number:
    """Exact for whole exponents and perfect roots. Raises before it would compute something huge."""
    if isinstance(base, Fraction) and isinstance(exponent, Fraction):
        if (_bits(base) - 1) * abs(exponent) > MAX_BITS or _bits(exponent) > 64:
            raise OverflowError
        if exponent.denominator == 1:
            return _bounded(base**exponent.numerator)
        degree = exponent.denominator
        if degree <= 64 and (base >= 0 or degree % 2):
            numerator = round(math.pow(abs(base.numerator), 1 / degree))
            denominator = round(math.pow(base.denominator, 1 / degree))
            root = Fraction(-numerator if base < 0 else numerator, denominator)
            if root**degree == base:
                return _bounded(root**exponent.numerator)
    result = math.pow(base, exponent)
    if result == 0 and base != 0:
        raise OverflowError
    return result


def _factorial(value: Number, step: int) -> Number:
    return Fraction(math.prod(range(_natural(value, MAX_FACTORIAL), 0, -step)))


# Each raises OverflowError or ValueError before it would compute something huge.
OPERATIONS: dict[str, Callable[..., Number]] = {
    "negative": lambda a: -a,
    "+": lambda a, b: _bounded(a + b),
    "*": lambda a, b: _bounded(a * b),
    "/": lambda a, b: _bounded(a / b),
    "^": _power,
    "!": lambda a: _factorial(a, 1),
    "!!": lambda a: _factorial(a, 2),
    "binom": lambda n, k: Fraction(math.comb(_natural(n, MAX_BITS), _natural(k, MAX_BITS))),
}
