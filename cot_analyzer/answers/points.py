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
DIGITS, FRACTIONAL_DIGITS = 12, 9
MAX_FACTORIAL = 20_000
# A value that functions of floats have touched is no more precise than this.
NOISE = Decimal("1e-14")
# Within that noise, a value such as sqrt(2)^2 or sin(pi/6) is taken for the simple fraction beside it.
MAX_SNAPPED_DENOMINATOR, MAX_SNAPPED = 1000, 10**8
# The variables are whole numbers, so that n! and (-1)^n have values. The first are small, so that no term is swamped.
_RANGES = (range(2, 5), range(5, 41), range(5, 41), range(101, 400))
# One more point is a fraction, where sin(pi x) is not 0. These functions get a negative one too.
_STEPPED = ("abs", "floor", "ceil")
_FRACTIONAL, _NEGATIVE = len(_RANGES), len(_RANGES) + 1
_CONTEXT = decimal.Context(prec=40, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)
_CONTEXT.traps[decimal.Underflow] = True
_PI = Decimal("3.141592653589793238462643383279502884197")
_OF_FLOATS: dict[str, Callable[[float], float]] = {
    **{name: getattr(math, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{"arcsin": math.asin, "arccos": math.acos, "arctan": math.atan},
    **{"cot": lambda x: 1 / math.tan(x), "sec": lambda x: 1 / math.cos(x), "csc": lambda x: 1 / math.sin(x)},
}


class _Value(NamedTuple):
    """An expression's value at one point.

    `residue` is known for a rational, and `exact` for one that is small enough too.
    """

    rough: Decimal
    residue: int | None = None
    exact: Fraction | None = None


def fingerprint(tree: Node) -> str | None:
    """A text that is equal for equal expressions. None if it has no value at any point."""
    values = [_value_at(tree, place) for place in range(len(_RANGES))]
    if not any(values):
        return None
    prints = [
        _printed(value, DIGITS) if value is None or value.residue is None else f"#{value.residue}" for value in values
    ]
    is_stepped = any(node.kind in _STEPPED and _has_variable(node) for node in _nodes(tree))
    # There a factorial is known only roughly, so no value counts as exact.
    places = (_FRACTIONAL, _NEGATIVE) if is_stepped else (_FRACTIONAL,)
    rough = [_printed(_value_at(tree, place), FRACTIONAL_DIGITS) for place in places]
    is_constant = len(set(prints)) == 1 and set(rough) <= {_printed(values[0], FRACTIONAL_DIGITS)}
    return prints[0] if is_constant else " ".join(prints + rough)


def rational_print(value: Fraction) -> str:
    return f"#{_residue(value)}"


def _nodes(tree: Node) -> Iterator[Node]:
    yield tree
    for part in tree.parts:
        yield from _nodes(part)


def _has_variable(tree: Node) -> bool:
    return any(node.kind == "variable" and node.text != "e" for node in _nodes(tree))


def _value_at(tree: Node, place: int) -> _Value | None:
    try:
        with decimal.localcontext(_CONTEXT):
            return _value(tree, place)
    except (ArithmeticError, ValueError, KeyError):
        return None


def _printed(value: _Value | None, digits: int) -> str:
    return "undefined" if value is None else f"{value.rough:.{digits - 1}e}" if value.rough else "0"


def _value(node: Node, place: int) -> _Value:
    if node.kind == "number":
        return _rational(Fraction(node.text))
    if node.kind == "variable":
        return _variable(node.text, place)
    if node.kind == "pi":
        return _Value(_PI)
    parts = [_value(part, place) for part in node.parts]
    exact = [part.exact for part in parts if part.exact is not None]
    if node.kind in OPERATIONS and len(exact) == len(parts):
        with suppress(OverflowError, ValueError):
            result = OPERATIONS[node.kind](*exact)
            if isinstance(result, Fraction):
                return _rational(result)
    value = _beyond_exact(node.kind, parts, place)
    return _snapped(value) if value.residue is None else value


def _variable(name: str, place: int) -> _Value:
    if name == "e":
        return _Value(Decimal(1).exp())
    draw = derive_seed(name.replace("{", "").replace("}", ""), place)
    if place < len(_RANGES):
        return _rational(Fraction(_RANGES[place][draw % len(_RANGES[place])]))
    size = Fraction(2 * (draw % 20) + 15, 7) + Fraction(1, 11)
    return _rational(size if place == _FRACTIONAL else -size)


def _beyond_exact(kind: str, parts: list[_Value], place: int) -> _Value:
    """One operation whose result is irrational, or too large for a fraction."""
    a, b = parts[0], parts[-1]
    if kind == "negative":
        return _Value(-a.rough, None if a.residue is None else -a.residue % PRIME)
    if kind in ("+", "*", "/"):
        return _combined(kind, a, b)
    if kind == "^":
        return _power(a, b, place)
    if kind in ("!", "!!"):
        return _factorial_of(a, len(kind))
    if kind == "binom":
        rest = (
            _rational(a.exact - b.exact) if a.exact is not None and b.exact is not None else _Value(a.rough - b.rough)
        )
        return _combined("/", _factorial_of(a, 1), _combined("*", _factorial_of(b, 1), _factorial_of(rest, 1)))
    if kind == "abs":
        return _beyond_exact("negative", [a], place) if a.rough < 0 else a
    if kind in ("floor", "ceil") and abs(a.rough) < MAX_SNAPPED:
        return _rational(Fraction(getattr(math, kind)(a.rough if a.exact is None else a.exact)))
    if kind == "exp":
        return _Value(a.rough.exp())
    if kind == "ln" and a.rough:
        imaginary = _PI * _variable("i", place).rough if a.rough < 0 else 0
        return _Value(abs(a.rough).ln() + imaginary)
    result = Decimal(_OF_FLOATS[kind](float(a.rough)))
    return _Value(result if abs(result) > NOISE * abs(a.rough).min(1000) else Decimal(0))


def _combined(kind: str, a: _Value, b: _Value) -> _Value:
    rough = a.rough + b.rough if kind == "+" else a.rough * b.rough if kind == "*" else a.rough / b.rough
    if a.residue is None or b.residue is None:
        cancels = kind == "+" and abs(rough) <= NOISE * abs(a.rough)
        return _Value(Decimal(0) if cancels else rough)
    if kind == "+":
        return _Value(rough, (a.residue + b.residue) % PRIME)
    return _Value(rough, a.residue * pow(b.residue, -1 if kind == "/" else 1, PRIME) % PRIME)


def _power(base: _Value, exponent: _Value, place: int) -> _Value:
    whole = exponent.exact.numerator if exponent.exact is not None and exponent.exact.denominator == 1 else None
    if whole is not None:
        return _Value(base.rough**whole, None if base.residue is None else pow(base.residue, whole, PRIME))
    size = abs(base.rough) ** exponent.rough
    if base.rough >= 0:
        return _Value(size)
    if exponent.exact is not None and exponent.exact.denominator % 2:
        return _Value(-size if exponent.exact.numerator % 2 else size)
    # `i` is a variable like any other, so sqrt(-4) is 2i.
    if exponent.exact == Fraction(1, 2):
        return _Value(size * _variable("i", place).rough)
    raise ValueError


@lru_cache(maxsize=256)
def _factorial(number: int, step: int) -> _Value:
    if not 0 <= number <= MAX_FACTORIAL:
        raise OverflowError
    rough, residue = Decimal(1), 1
    for factor in range(number, 0, -step):
        rough, residue = rough * factor, residue * factor % PRIME
    return _Value(rough, residue)


def _factorial_of(value: _Value, step: int) -> _Value:
    if value.exact is not None and value.exact.denominator == 1:
        return _factorial(value.exact.numerator, step)
    if step > 1:
        raise ValueError
    return _Value(Decimal(math.gamma(float(value.rough) + 1)))


def _snapped(value: _Value) -> _Value:
    if not value.rough:
        return _rational(Fraction(0))
    if Decimal(1) / MAX_SNAPPED_DENOMINATOR <= abs(value.rough) <= MAX_SNAPPED:
        near = _rational(Fraction(value.rough).limit_denominator(MAX_SNAPPED_DENOMINATOR))
        if abs(near.rough - value.rough) <= NOISE * abs(value.rough).min(100):
            return near
    return value


def _rational(value: Fraction) -> _Value:
    return _Value(Decimal(value.numerator) / Decimal(value.denominator), _residue(value), value)


def _residue(value: Fraction) -> int:
    return value.numerator * pow(value.denominator, -1, PRIME) % PRIME
