"""Compares an answer with the gold one. Grading feeds labels and `correct`, never a feature."""

from collections.abc import Callable
from fractions import Fraction

import regex

from cot_analyzer.answers.arithmetic import Number, evaluate
from cot_analyzer.answers.finding import read_value
from cot_analyzer.answers.numerals import format_rational
from cot_analyzer.answers.prose import WORDS, Answer
from cot_analyzer.answers.question import Question, question_of
from cot_analyzer.answers.sameness import meaning
from cot_analyzer.answers.values import NO_SOLUTION, canonical, labelled_option

SymbolicComparer = Callable[[str, str], bool]

MAX_SYMBOLIC_CHARS = 400
# A decimal with this many places counts as the unending value that it rounds.
ROUNDED_PLACES = 6
_LONG_DECIMAL = regex.compile(rf"-?\d{{1,100}}\.(\d{{{ROUNDED_PLACES},100}})")  # 0.333333
# the y of y = 0 and of y > 3, the x+y of x+y = 5
_LEFT_SIDE = regex.compile(
    r"[\s$]*+((?:\\(?![lg]eq?\b)[a-z]++|[a-z])(?: ?[-+*] ?\d*[a-z])*+) ?(?:[=<>≤≥]|\\[lg]eq?)[^=]*+"
)
# Our rules take i for a variable, and a bare log to be to base 10.
_MAY_BE_MISREAD = regex.compile(r"(?<![a-z\\])i(?![a-z])|log(?!_)")
_TIME = regex.compile(r"(?i)0?(\d\d?:\d\d) ?([ap]\.? ?m\.?)?")  # 4:30, 04:30 pm
_BASE = regex.compile(r"(?<=^\d[\dA-F.]*+)_\{?\d++\}?$")  # the _5 of 204_5
# What SymPy would not finish: 9^{9^{9}}, 2^{100000}, 100000!, (5!)!
_EXPLOSIVE = regex.compile(r"\^[{(]?\d++\^|\^[{(]?-?\d{5}|\d{5}!|![)}]?[!^]\W?\d*!")


def is_correct(answer: Answer | None, gold: str, symbolic: SymbolicComparer | None = None) -> bool:
    """Whether the answer is the same as gold, or as near as gold allows. No answer is wrong.

    `symbolic` gives a second opinion where our own rules cannot tell two answers apart for certain.
    """
    gold = _final_part(gold)
    expected = canonical(gold)
    if answer is None or expected is None or _names_another_side(answer.written, gold):
        return False
    if answer.value == expected:
        return True
    question = question_of(answer.problem)
    ours, theirs = question.meaning(answer.value), question.meaning(expected)
    if ours.key == theirs.key or _is_near_enough(answer, gold, expected, question):
        return True
    kinds = {ours.kind, theirs.kind}
    are_values = kinds == {"value"} and not _MAY_BE_MISREAD.search(f"{answer.value} {expected}")
    is_settled = are_values or "text" in kinds or kinds == {"value", "collection"}
    if symbolic is None or is_settled or NO_SOLUTION in (answer.value, expected):
        return False
    sides = (answer.value, expected)
    is_safe = all(len(side) <= MAX_SYMBOLIC_CHARS and not _EXPLOSIVE.search(side) for side in sides)
    return is_safe and symbolic(expected, answer.value)


def _final_part(gold: str) -> str:
    """The answer in a gold, which may be a whole solution that ends in `####` (GSM8K) or in a box (MATH)."""
    gold = gold.rpartition("####")[2]
    is_solution = WORDS.search(gold, 0, max(gold.find("\\boxed"), 0))
    box = read_value(gold, gold.rfind("\\boxed")) if is_solution else None
    return box.written if box else gold


def _names_another_side(written: str, gold: str) -> bool:
    """Whether the answer is for another variable: `y = 0` does not meet the gold `x = 0`."""
    sides = [_LEFT_SIDE.fullmatch(text) for text in (written, gold)]
    left = [side[1] for side in sides if side]
    if len(left) < 2 or meaning(left[0].replace(" ", "")) == meaning(left[1].replace(" ", "")):
        return False
    # With a variable on the right, as in `y = x + 1` and `x = y - 1`, they may still be one equation.
    return not (
        regex.search(rf"\b{regex.escape(left[0])}\b", gold) or regex.search(rf"\b{regex.escape(left[1])}\b", written)
    )


def _is_near_enough(answer: Answer, gold: str, expected: str, question: Question) -> bool:
    """What gold accepts beyond sameness. None of it holds from a first answer over a second to a third."""
    given = answer.value
    times = [_TIME.fullmatch(side) for side in (given, expected)]
    if times[0] and times[1] and not (times[0][2] and times[1][2]):
        return times[0][1] == times[1][1]  # 4:30 and 4:30 pm
    if _BASE.sub("", given) == expected or _BASE.sub("", expected) == given:
        return True  # 204 and 204_5
    if not question.options:
        # "(D) 40" meets D and 40, though the problem's text does not list its options.
        one, other = labelled_option(answer.written), labelled_option(gold)
        if bool(one) != bool(other):
            return meaning(one or given).key == meaning(other or expected).key
    left, right = evaluate(given), evaluate(expected)
    if left is None or right is None:
        return False
    percent = ("%" in answer.written) - ("%" in gold)
    as_share = bool(percent) and isinstance(left, Fraction) and left == right * Fraction(100) ** percent
    return as_share or _rounds_to(given, right) or _rounds_to(expected, left)


def _rounds_to(decimal: str, value: Number) -> bool:
    match = _LONG_DECIMAL.fullmatch(decimal)
    if not match or (isinstance(value, Fraction) and "/" not in format_rational(value)):
        return False
    size, error = abs(Fraction(value)), abs(Fraction(decimal) - Fraction(value))
    # The last digits of a printed float are noise, and a tiny value rounds to anything.
    return error <= max(Fraction(1, 10 ** len(match[1])), size / 10**14) and error <= size / 10**4
