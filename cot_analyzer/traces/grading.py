"""Compares an answer with the gold one. Grading feeds labels and `correct`, never a feature."""

from collections.abc import Callable
from fractions import Fraction

import regex

from cot_analyzer.numerals import format_rational
from cot_analyzer.traces.answers import read_value
from cot_analyzer.traces.arithmetic import Number, evaluate
from cot_analyzer.traces.prose import WORDS, Answer
from cot_analyzer.traces.values import NO_SOLUTION, answer_key, canonical

SymbolicComparer = Callable[[str, str], bool]

MAX_SYMBOLIC_CHARS = 400
# A decimal with this many places counts as the unending value that it rounds.
ROUNDED_PLACES = 6
_LONG_DECIMAL = regex.compile(rf"-?\d{{1,100}}\.(\d{{{ROUNDED_PLACES},100}})")
_EQUATION = regex.compile(r"[^=]*[a-z] ?[-+*][^=]*=")
_TIME = regex.compile(r"(\d\d?:\d\d) ?(?:([ap])\.? ?m)?", regex.IGNORECASE)
_EXPLOSIVE = regex.compile(r"\^[{(]?[^{}()^+,=-]{0,20}\^|\^[{(]?-?\d{5}|\d{5}!|![)}]?[!^]\W?\d*!")


def is_correct(answer: Answer | None, gold: str, symbolic: SymbolicComparer | None = None) -> bool:
    """Whether the answer equals gold: exactly for constants, by `symbolic` for the rest. None is wrong."""
    gold = gold.rpartition("####")[2]  # GSM8K's gold is a whole solution.
    if WORDS.search(gold, 0, max(gold.find("\\boxed"), 0)) and (box := read_value(gold, gold.rfind("\\boxed"))):
        gold = box.written  # And so is MATH's.
    expected = canonical(gold)
    if answer is None or expected is None:
        return False
    given = answer.value
    if all("=" in side for side in (gold, answer.written)) and _EQUATION.match(gold):
        # Here the left side is part of the answer, though `canonical` would drop it.
        given, expected = ("".join(side.replace("$", "").split()) for side in (answer.written, gold))
    if answer_key(given) == answer_key(expected):
        return True
    times = [_TIME.fullmatch(side) for side in (given, expected)]
    if halves := {time[2].lower() for time in times if time and time[2]}:
        # A time of day is no expression. Read as one, 2:15pm is the same multiple of p·m as 4:30pm.
        return len(halves) == 1 and len({time and time[1].lstrip("0") for time in times}) == 1
    left, right = evaluate(given), evaluate(expected)
    if left is not None and right is not None:
        percent = ("%" in answer.written) - ("%" in gold)
        as_share = bool(percent) and isinstance(left, Fraction) and left == right * Fraction(100) ** percent
        return as_share or _rounds_to(given, right) or _rounds_to(expected, left)
    if symbolic is None or NO_SOLUTION in (given, expected):
        return False
    safe = all(len(side) <= MAX_SYMBOLIC_CHARS and not _EXPLOSIVE.search(side) for side in (given, expected))
    return safe and symbolic(expected, given)


def _rounds_to(decimal: str, value: Number) -> bool:
    match = _LONG_DECIMAL.fullmatch(decimal)
    if not match or (isinstance(value, Fraction) and "/" not in format_rational(value)):
        return False
    size, error = abs(Fraction(value)), abs(Fraction(decimal) - Fraction(value))
    # The last digits of a printed float are noise, and a tiny value rounds to anything.
    return error <= max(Fraction(1, 10 ** len(match[1])), size / 10**14) and error <= size / 10**4
