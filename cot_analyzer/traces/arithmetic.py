"""Evaluates a constant LaTeX expression exactly where it can, within fixed limits of size."""

import math
from fractions import Fraction

import regex

from cot_analyzer.numerals import MAX_DIGITS

Number = Fraction | float

MAX_TOKENS = 200
MAX_BITS = 13_000
MAX_FACTORIAL = 1_000

_TOKEN = regex.compile(r"\d++(?:\.\d*+)?(?:[eE][-+]?\d{1,3}(?!\d))?|\.\d++|\\(?:frac|sqrt|binom|pi)|!!|.")
_CLOSERS = {"(": ")", "{": "}"}


def evaluate(expression: str) -> Number | None:
    """The value of a normalised expression: a Fraction, a float if it is irrational, or None.

    None stands for a variable, an unknown command, or a value too large to be worth computing.
    """
    if len(expression) > MAX_DIGITS:
        return None
    tokens = _TOKEN.findall(expression)
    if not 0 < len(tokens) <= MAX_TOKENS:
        return None
    parser = _Parser(tokens)
    try:
        value = parser.sum()
    except (ValueError, ArithmeticError, RecursionError):
        return None
    return None if parser.peek() else value


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _bounded(value: Number) -> Number:
    if _bits(value) > MAX_BITS if isinstance(value, Fraction) else not math.isfinite(value):
        raise OverflowError
    return value


def _natural(value: Number, limit: int) -> int:
    if not isinstance(value, Fraction) or value.denominator != 1 or not 0 <= value <= limit:
        raise ValueError
    return value.numerator


def power(base: Number, exponent: Number) -> Number:
    """Exact for whole exponents and perfect roots. Raises before it would compute something huge."""
    if isinstance(base, Fraction) and isinstance(exponent, Fraction):
        if (_bits(base) - 1) * abs(exponent) > MAX_BITS or _bits(exponent) > 64:
            raise OverflowError
        if exponent.denominator == 1:
            return _bounded(base**exponent.numerator)
        degree = exponent.denominator
        if degree <= 64 and (base >= 0 or degree % 2):
            parts = (abs(base.numerator), base.denominator)
            root = Fraction(*(round(math.pow(part, 1 / degree)) for part in parts)) * (-1 if base < 0 else 1)
            if root**degree == base:
                return _bounded(root**exponent.numerator)
    result = math.pow(base, exponent)
    if result == 0 and base != 0:
        raise OverflowError
    return result


class _Parser:
    def __init__(self, tokens: list[str]) -> None:
        self._tokens = tokens[::-1]

    def peek(self) -> str:
        return self._tokens[-1] if self._tokens else ""

    def _take(self, expected: str | None = None) -> str:
        if not self._tokens or expected not in (None, self._tokens[-1]):
            raise ValueError
        return self._tokens.pop()

    def sum(self) -> Number:
        value = self._product()
        while self.peek() in ("+", "-"):
            value = _bounded(value + self._product())
        return value

    def _product(self) -> Number:
        value = self._signed()
        while True:
            following = self.peek()
            if following == "/":
                self._take()
                value = _bounded(value / self._signed())
            elif following == "*":
                self._take()
                value = _bounded(value * self._signed())
            elif following in _CLOSERS or following.startswith("\\"):
                value = _bounded(value * self._power())
            else:
                return value

    def _signed(self) -> Number:
        if self.peek() in ("+", "-"):
            return -self._signed() if self._take() == "-" else self._signed()
        return self._power()

    def _power(self) -> Number:
        value = self._atom()
        while self.peek() in ("!", "!!"):
            value = Fraction(math.prod(range(_natural(value, MAX_FACTORIAL), 0, -len(self._take()))))
        if self.peek() == "^":
            self._take()
            value = power(value, self._signed())
        return value

    def _atom(self) -> Number:
        token = self._take()
        if token in _CLOSERS:
            value = self.sum()
            self._take(_CLOSERS[token])
            return value
        if token == "\\frac":
            return _bounded(self._atom() / self._atom())
        if token == "\\binom":
            return Fraction(math.comb(_natural(self._atom(), MAX_BITS), _natural(self._atom(), MAX_BITS)))
        if token == "\\sqrt":
            degree: Number = Fraction(2)
            if self.peek() == "[":
                self._take()
                degree = self.sum()
                self._take("]")
            return power(self._atom(), 1 / degree)
        return math.pi if token == "\\pi" else _bounded(Fraction(token))
