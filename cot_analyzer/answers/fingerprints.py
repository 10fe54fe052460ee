"""Evaluates an expression at fixed points, so that equal ones get the same fingerprint on any machine.

A rational value is known modulo a prime, which is exact however large it is. Any other is known to twelve digits.
"""

import decimal
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from cot_analyzer.answers.arithmetic import OPERATIONS
from cot_analyzer.answers.expressions import Node
from cot_analyzer.hashing import derive_seed

# A safe prime of no special form, so that the powers of a number repeat only after 2**99 steps.
PRIME = 2242291556550462362823003305867
DIGITS = 12
FRACTIONAL_DIGITS = 9
MAX_FACTORIAL = 20_000
# A value that functions of floats have touched is no more precise than this.
NOISE = Decimal("1e-14")
# Within that noise, a value such as sqrt(2)^2 or sin(pi/6) is taken for the simple fraction beside it.
MAX_SNAPPED_DENOMINATOR = 1000
MAX_SNAPPED = 10**8
# The variables are whole numbers, so that n! and (-1)^n have values. The first are small, so that no term is swamped.
_RANGES = (range(2, 5), range(5, 41), range(5, 41), range(101, 400))
# One more point is a fraction, where sin(pi x) is not 0. These functions get a negative one too.
_PIECEWISE = ("abs", "floor", "ceil")
_FRACTIONAL = len(_RANGES)
_NEGATIVE = len(_RANGES) + 1
_CONTEXT = decimal.Context(prec=40, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)
_CONTEXT.traps[decimal.Underflow] = True
_PI = Decimal("3.141592653589793238462643383279502884197")
_FLOAT_FUNCTIONS: dict[str, Callable[[float], float]] = {
    **{name: getattr(math, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "arcsin": math.asin,
    "arccos": math.acos,
    "arctan": math.atan,
    "cot": lambda x: 1 / math.tan(x),
    "sec": lambda x: 1 / math.cos(x),
    "csc": lambda x: 1 / math.sin(x),
}


class _Value(NamedTuple):
    """An expression's value at one point.

    `residue`, the value modulo `PRIME`, is known for any rational. `exact` is known for a rational that is small.
    """

    approximation: Decimal
    residue: int | None = None
    exact: Fraction | None = None


def fingerprint(tree: Node) -> str | None:
    """A text that is equal for equal expressions. None if it has no value at any point."""
    values = [_value_at(tree, point) for point in range(len(_RANGES))]
    if not any(values):
        return None
    at_integers = []
    for value in values:
        if value is not None and value.residue is not None:
            at_integers.append(f"#{value.residue}")
        else:
            at_integers.append(_formatted(value, DIGITS))
    is_piecewise = any(node.operation in _PIECEWISE and _has_variable(node) for node in _nodes(tree))
    # At a fraction a factorial is only approximate, so no value counts as exact there.
    points = (_FRACTIONAL, _NEGATIVE) if is_piecewise else (_FRACTIONAL,)
    at_fractions = [_formatted(_value_at(tree, point), FRACTIONAL_DIGITS) for point in points]
    is_constant = len(set(at_integers)) == 1 and set(at_fractions) == {_formatted(values[0], FRACTIONAL_DIGITS)}
    return at_integers[0] if is_constant else " ".join(at_integers + at_fractions)


def rational_fingerprint(value: Fraction) -> str:
    return f"#{_residue(value)}"


def _nodes(tree: Node) -> Iterator[Node]:
    yield tree
    for operand in tree.operands:
        yield from _nodes(operand)


def _has_variable(tree: Node) -> bool:
    return any(node.operation == "variable" and node.text != "e" for node in _nodes(tree))


def _value_at(tree: Node, point: int) -> _Value | None:
    try:
        with decimal.localcontext(_CONTEXT):
            return _value(tree, point)
    except (ArithmeticError, ValueError, KeyError):
        return None


def _formatted(value: _Value | None, digits: int) -> str:
    if value is None:
        return "undefined"
    return f"{value.approximation:.{digits - 1}e}" if value.approximation else "0"


def _value(node: Node, point: int) -> _Value:
    if node.operation == "number":
        return _rational(Fraction(node.text))
    if node.operation == "variable":
        return _variable(node.text, point)
    if node.operation == "pi":
        return _Value(_PI)
    operands = [_value(operand, point) for operand in node.operands]
    exact = [operand.exact for operand in operands if operand.exact is not None]
    if node.operation in OPERATIONS and len(exact) == len(operands):
        with suppress(OverflowError, ValueError):
            result = OPERATIONS[node.operation](*exact)
            if isinstance(result, Fraction):
                return _rational(result)
    value = _inexact_operation(node.operation, operands, point)
    return _snapped(value) if value.residue is None else value


def _variable(name: str, point: int) -> _Value:
    if name == "e":
        return _Value(Decimal(1).exp())
    draw = derive_seed(name.replace("{", "").replace("}", ""), point)
    if point < len(_RANGES):
        return _rational(Fraction(_RANGES[point][draw % len(_RANGES[point])]))
    size = Fraction(2 * (draw % 20) + 15, 7) + Fraction(1, 11)
    return _rational(size if point == _FRACTIONAL else -size)


def _inexact_operation(operation: str, operands: list[_Value], point: int) -> _Value:
    """One operation whose result is irrational, or too large for a fraction."""
    a, b = operands[0], operands[-1]
    if operation == "negative":
        return _Value(-a.approximation, None if a.residue is None else -a.residue % PRIME)
    if operation in ("+", "*", "/"):
        return _arithmetic(operation, a, b)
    if operation == "^":
        return _power(a, b, point)
    if operation in ("!", "!!"):
        return _factorial_of(a, step=len(operation))
    if operation == "binom":
        if a.exact is not None and b.exact is not None:
            difference = _rational(a.exact - b.exact)
        else:
            difference = _Value(a.approximation - b.approximation)
        numerator = _factorial_of(a, 1)
        denominator = _arithmetic("*", _factorial_of(b, 1), _factorial_of(difference, 1))
        return _arithmetic("/", numerator, denominator)
    if operation == "abs":
        return _inexact_operation("negative", [a], point) if a.approximation < 0 else a
    if operation in ("floor", "ceil") and abs(a.approximation) < MAX_SNAPPED:
        number = a.approximation if a.exact is None else a.exact
        return _rational(Fraction(math.floor(number) if operation == "floor" else math.ceil(number)))
    if operation == "exp":
        return _Value(a.approximation.exp())
    if operation == "ln" and a.approximation:
        imaginary = _PI * _variable("i", point).approximation if a.approximation < 0 else 0
        return _Value(abs(a.approximation).ln() + imaginary)
    result = Decimal(_FLOAT_FUNCTIONS[operation](float(a.approximation)))
    is_above_noise = abs(result) > NOISE * abs(a.approximation).min(1000)
    return _Value(result if is_above_noise else Decimal(0))


def _arithmetic(operation: str, a: _Value, b: _Value) -> _Value:
    if operation == "+":
        approximation = a.approximation + b.approximation
    elif operation == "*":
        approximation = a.approximation * b.approximation
    else:
        approximation = a.approximation / b.approximation
    if a.residue is None or b.residue is None:
        cancels = operation == "+" and abs(approximation) <= NOISE * abs(a.approximation)
        return _Value(Decimal(0) if cancels else approximation)
    if operation == "+":
        return _Value(approximation, (a.residue + b.residue) % PRIME)
    factor = pow(b.residue, -1, PRIME) if operation == "/" else b.residue
    return _Value(approximation, a.residue * factor % PRIME)


def _power(base: _Value, exponent: _Value, point: int) -> _Value:
    if exponent.exact is not None and exponent.exact.denominator == 1:
        whole = exponent.exact.numerator
        approximation = base.approximation**whole
        residue = None if base.residue is None else pow(base.residue, whole, PRIME)
        return _Value(approximation, residue)
    size = abs(base.approximation) ** exponent.approximation
    if base.approximation >= 0:
        return _Value(size)
    if exponent.exact is not None and exponent.exact.denominator % 2:
        return _Value(-size if exponent.exact.numerator % 2 else size)
    # `i` is a variable like any other, so sqrt(-4) is 2i.
    if exponent.exact == Fraction(1, 2):
        return _Value(size * _variable("i", point).approximation)
    raise ValueError


@lru_cache(maxsize=256)
def _factorial(number: int, step: int) -> _Value:
    if not 0 <= number <= MAX_FACTORIAL:
        raise OverflowError
    approximation = Decimal(1)
    residue = 1
    for factor in range(number, 0, -step):
        approximation *= factor
        residue = residue * factor % PRIME
    return _Value(approximation, residue)


def _factorial_of(value: _Value, step: int) -> _Value:
    if value.exact is not None and value.exact.denominator == 1:
        return _factorial(value.exact.numerator, step)
    if step > 1:
        raise ValueError
    return _Value(Decimal(math.gamma(float(value.approximation) + 1)))


def _snapped(value: _Value) -> _Value:
    """The simple fraction that is within `NOISE` of the value, if there is one, and otherwise the value."""
    if not value.approximation:
        return _rational(Fraction(0))
    if Decimal(1) / MAX_SNAPPED_DENOMINATOR <= abs(value.approximation) <= MAX_SNAPPED:
        near = _rational(Fraction(value.approximation).limit_denominator(MAX_SNAPPED_DENOMINATOR))
        if abs(near.approximation - value.approximation) <= NOISE * abs(value.approximation).min(100):
            return near
    return value


def _rational(value: Fraction) -> _Value:
    return _Value(Decimal(value.numerator) / Decimal(value.denominator), _residue(value), value)


def _residue(value: Fraction) -> int:
    return value.numerator * pow(value.denominator, -1, PRIME) % PRIME
