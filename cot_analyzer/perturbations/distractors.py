"""The sentences that `distract` adds. Each generator returns those that are safe for a problem, or none."""

from itertools import islice, product
from random import Random
from typing import NamedTuple

import regex

from cot_analyzer.answers.numerals import NUMBER_WORDS, quantities_in
from cot_analyzer.perturbations.text import HIDDEN, ProblemText
from cot_analyzer.perturbations.words import MEN, WOMEN, carries_maths

MAX_SYMBOLS = 8
# How someone has a quantity of this sort. Any other noun is a thing that can be owned.
_NOUNS_BY_PHRASE = {
    "has saved {}": "dollars cents euros pounds rupees",
    "cycles {} a week": "miles kilometers kilometres meters metres yards",
    "has a rope that is {} long": "feet inches centimeters centimetres",
    "reads for {} each month": "hours minutes",
    "was away for {}": "days weeks months years",
    "buys {} of paint": "liters litres gallons",
    "buys {} of flour": "kilograms grams ounces",
    "scores {} in a quiz": "points marks",
    "teaches {}": "students children pupils players boys girls kids",
    "knows {}": "people friends men women workers guests passengers adults",
}
_PHRASE_OF = {noun: phrase for phrase, nouns in _NOUNS_BY_PHRASE.items() for noun in nouns.split()}
_PEOPLE = f"{_NOUNS_BY_PHRASE['teaches {}']} {_NOUNS_BY_PHRASE['knows {}']}".split()
# With these, a newcomer might count towards the answer.
_MAY_INCLUDE_STRANGER = regex.compile(
    r"(?i)\b(?:they|their|them all|every(?:one|body)|anyone|who|others?|average|mean|towns?|cit(?:y|ies)|people)\b"
)
# With these, the looks of a thing might matter.
_LOOKS_MATTER = regex.compile(
    r"(?i)\b(?:small|larg|big|size|weigh|heav|light|identical|same|equal|distin|probab|random|ways|colou?r|dark|pale"
    r"|new|old|long|wide|area|volume|hold|fit|arrang)"
)
_LOOKS: tuple[str, ...] = ("a little smaller than usual", "a shade darker than usual")
_SPARE_LETTERS = "kmtuvwq"
_SPARE_CAPITALS = "MKJUVWZ"
_GROUP_NAMES = ("bundle", "batch", "lot")
_TRIVIA = (
    ("has a cousin who is {} years old", r"(?i)\b(?:old|young|age|year|cousin|family|people|born)"),
    ("lives at house number {}", r"(?i)\b(?:house|home|live|street|address)"),
)
_OPENS = r"(?:\$|\\\()"
_CLOSES = r"(?:\$|\\\))"
_LETTER = "([a-df-hj-z])"


def _variable_of(sort: str) -> regex.Pattern[str]:
    """Matches "integer $n$", "integer $n \\ge 2$" and "$n$ be a positive integer", for the sort `integer`."""
    named_after = rf"(?:{sort})s? {_OPENS}{_LETTER}(?:{_CLOSES}| ?(?:\\[lg]e|[<>]))"
    return regex.compile(rf"{named_after}|{_OPENS}{_LETTER}{_CLOSES} (?:be|is) an? (?:[a-z-]++ )?(?:{sort})\b")


_SCALAR = _variable_of("integer|number|real")
_INTEGER_VARIABLE = _variable_of("integer")
_UNKNOWN = regex.compile(r"(?<![\\a-zA-Z_])[a-cxyz](?= ?[-+^=])")  # the x of $3x + 2$
# Signs that a problem's letters are no numbers: `vector`, `\mathbf`.
_NOT_NUMBERS = regex.compile(r"(?i)vector|matri|\\mathbf|\\vec|\bsets?\b|\bgroup|operation")
_FUNCTION = regex.compile(r"(?<![\\a-zA-Z])([a-zA-Z])\(([a-z])\) ?=(?! ?\()")  # f(x) =
_SEQUENCE = regex.compile(r"(?<![\\a-zA-Z])([a-zA-Z])_\{?(?:[nki](?: ?\+ ?\d)?)\}? ?=")  # a_{n+1} =
_LENGTH = regex.compile(r"(?:\$|\\\(|, ?)([A-Z]{2}) ?= ?(\d{1,5})(?=[.,]?(?:\$|\\\))|, ?[A-Z])")  # $AB = 39$
# `triangle $ABC$`, `$ABC$ be an acute triangle`
_TRIANGLE = regex.compile(
    r"(?i:triangle) \$?(?:\\\()?([A-Z])([A-Z])([A-Z])\b|\$([A-Z])([A-Z])([A-Z])\$ be an? \w*+ ?triangle"
)
# The number in `has 12 apples`, but no exponent, numerator or decimal.
_INTEGER = regex.compile(r"(?<![\w.,^_{/])[1-9]\d{0,5}(?![\w^_}/!]|[.,]\d)")


class Distractor(NamedTuple):
    """A distracting sentence.

    The sentence makes sense only from the offset `after` on, where what it names has been introduced.
    """

    sentence: str
    after: int = 0


def strangers_quantity(problem: ProblemText, rng: Random) -> list[Distractor]:
    """A quantity of the problem's sort that belongs to a stranger: "Omar, who lives in another town, has 7 apples." """
    if _MAY_INCLUDE_STRANGER.search(problem.prose) or problem.is_formal:
        return []
    # A stranger of the other sex leaves the problem's pronouns as they are.
    has_she = not {"she", "her"}.isdisjoint(problem.words)
    has_he = not {"he", "him", "his"}.isdisjoint(problem.words)
    names = [name for name in (MEN if has_she else WOMEN) if name not in problem.text]
    if not names or (has_she and has_he):
        names = ["A stranger"]
    who = rng.choice(names)
    number = _new_number(problem, rng)
    nouns = [noun for noun in problem.outline.counted_nouns if noun in _PHRASE_OF] + _things(problem)
    holdings = [_PHRASE_OF.get(noun, "has {}").format(f"{number} {noun}") for noun in nouns]
    if regex.search(r"\$\d", problem.prose) and not problem.formulas:
        holdings.append(f"has saved ${number}")
    return [Distractor(f"{who}, who lives in another town, {holding}.") for holding in holdings]


def useless_detail(problem: ProblemText, rng: Random) -> list[Distractor]:
    """Something about the problem's own things or people: "Exactly 5 of the players are left-handed." """
    return _counted_details(problem, rng) or _personal_trivia(problem, rng)


def _counted_details(problem: ProblemText, rng: Random) -> list[Distractor]:
    details = {}
    if not problem.is_formal and not _LOOKS_MATTER.search(problem.prose):
        details = dict.fromkeys(_things(problem), _LOOKS)
    if "hand" not in problem.prose:
        details |= {noun: ("left-handed",) for noun in problem.outline.counted_nouns if noun in _PEOPLE}
    distractors = []
    taken = _numbers_in_use(problem)
    for noun, looks in details.items():
        counted = rf"\b(\d{{1,4}}|\L<words>)(?:\$|\\\))? (?:other )?{regex.escape(noun)}\b"
        found = regex.search(counted, problem.readable, words=NUMBER_WORDS)
        if not found:
            continue
        total = int(NUMBER_WORDS.get(found[1], found[1]))
        free = [number for number in range(2, min(total, 100)) if str(number) not in taken]
        if free:
            sentence = f"Exactly {rng.choice(free)} of the {noun} are {rng.choice(looks)}."
            distractors.append(Distractor(sentence, after=found.end()))
    return distractors


def _personal_trivia(problem: ProblemText, rng: Random) -> list[Distractor]:
    if problem.is_formal:
        return []
    distractors = []
    for trivia, might_matter in _TRIVIA:
        if regex.search(might_matter, problem.prose):
            continue
        for person in problem.outline.people[:MAX_SYMBOLS]:
            sentence = f"{person} {trivia.format(_new_number(problem, rng))}."
            distractors.append(Distractor(sentence, after=problem.text.find(person) + 1))
    return distractors


def true_fact(problem: ProblemText, rng: Random) -> list[Distractor]:
    """What follows from the problem's own lengths, integers or numbers: "Note that $AB + BC = 147$." """
    if not problem.is_formal and (problem.outline.people or _things(problem)):
        return []
    if regex.search(r"(?i)\bbases?\b|\d_|\bmod\b|\\pmod|\boperation", problem.text):
        return []  # Digits or signs may have another meaning.
    lengths = {match[1]: match for match in _first_matches(_LENGTH, problem.readable)}
    integers = _first_matches(_INTEGER_VARIABLE, problem.readable)
    numbers = sorted({int(match[0]) for match in _first_matches(_INTEGER, problem.readable)} - {1, 2})
    taken = _numbers_in_use(problem)

    def equation(left: str, value: int, after: int = 0) -> list[Distractor]:
        """No sentence if the value is a number of the problem, or gold."""
        if str(value) in taken:
            return []
        return [Distractor(f"Note that {_formula(problem, f'{left} = {value}')}.", after)]

    if problem.is_geometry and len(lengths) > 1:
        one, other = rng.sample(list(lengths.values()), 2)
        return equation(f"{one[1]} + {other[1]}", int(one[2]) + int(other[2]), after=max(one.end(), other.end()))
    if integers:
        odd = _new_number(problem, rng)
        if odd % 2 == 0:
            odd += 1
        evens = [(f"{_letter(match)}({_letter(match)} + {odd})", match.end()) for match in integers]
        return [Distractor(f"Note that {_formula(problem, even)} is even.", after) for even, after in evens]
    if len(numbers) > 1:
        a, b = rng.sample(numbers, 2)
        return equation(f"{a} + {b}", a + b) + equation(f"{a} {_times(problem)} {b}", a * b)
    return []


def unused_definition(problem: ProblemText, rng: Random) -> list[Distractor]:
    """A new name for something made of the problem's own symbols: "Let $k = 3n + 7$." """
    number = _new_number(problem, rng)
    text = problem.readable
    if not problem.is_formal and (problem.outline.people or problem.outline.counted_nouns):
        names = [name for name in _GROUP_NAMES if name not in problem.text.lower()]
        pairs = product(_things(problem), names)
        return [Distractor(f"A group of {number} {noun} is called a {name}.") for noun, name in pairs]
    small = _new_letter(problem, _SPARE_LETTERS, rng)
    capital = _new_letter(problem, _SPARE_CAPITALS, rng)
    distractors = _definitions(problem, small, number) if small else []
    triangle = _TRIANGLE.search(text)
    # A further point would add to a count of points, lines or triangles.
    if triangle and capital and not regex.search(r"(?i)how many|number of", problem.prose):
        one, other = rng.sample([corner for corner in triangle.groups() if corner], 2)
        point = _formula(problem, capital)
        side = _formula(problem, one + other)
        ratio = _formula(problem, f"{one}{capital} = {number} {_times(problem)} {capital}{other}")
        distractors.append(Distractor(f"Let {point} be the point on segment {side} with {ratio}.", triangle.end()))
    if small and not distractors:
        given = [match[0] for match in _first_matches(_INTEGER, text) if int(match[0]) > 1]
        distractors = [_let(problem, f"{small} = {each} + {number}") for each in given]
    return distractors


def _definitions(problem: ProblemText, letter: str, number: int) -> list[Distractor]:
    """Defines `letter` as each variable, function or sequence of the problem, plus `number`."""
    definitions = []
    for match in _first_matches(_SCALAR, problem.readable):
        definitions.append(_let(problem, f"{letter} = {_letter(match)} + {number}", match.end()))
    for match in _first_matches(_FUNCTION, problem.readable):
        name, argument = match.groups()
        definitions.append(_let(problem, f"{letter}({argument}) = {name}({argument}) + {number}", match.end()))
    for match in _first_matches(_SEQUENCE, problem.readable):
        definitions.append(_let(problem, f"{letter}_n = {match[1]}_n + {number}", match.end()))
    if not definitions and not _NOT_NUMBERS.search(problem.text):
        for match in _first_matches(_UNKNOWN, _formulas_only(problem)):
            definitions.append(_let(problem, f"{letter} = {match[0]} + {number}", match.end()))
    return definitions


def _let(problem: ProblemText, definition: str, after: int = 0) -> Distractor:
    return Distractor(f"Let {_formula(problem, definition)}.", after)


def unused_number(problem: ProblemText, rng: Random) -> list[Distractor]:
    """The last resort, for a problem that no generator can build on: "Let $k = 7$." """
    letter = _new_letter(problem, _SPARE_LETTERS, rng)
    if not letter:
        return []
    return [_let(problem, f"{letter} = {_new_number(problem, rng)}")]


GENERATORS = (strangers_quantity, useless_detail, true_fact, unused_definition)


def _first_matches(pattern: regex.Pattern[str], text: str) -> list[regex.Match[str]]:
    return list(islice(pattern.finditer(text), MAX_SYMBOLS))


def _formulas_only(problem: ProblemText) -> str:
    """The formulas without the prose, at the offsets of the text."""
    return "".join(
        char if hidden == HIDDEN else " " for char, hidden in zip(problem.readable, problem.prose, strict=True)
    )


def _letter(variable: regex.Match[str]) -> str:
    return variable[1] or variable[2]


def _things(problem: ProblemText) -> list[str]:
    """The counted nouns that are neither units nor people."""
    nouns = [noun for noun in problem.outline.counted_nouns if noun not in _PHRASE_OF and not carries_maths(noun)]
    # What follows "one" is a verb: "One says 80."
    return [noun for noun in nouns if f"one {noun}" not in problem.prose.lower()]


def _numbers_in_use(problem: ProblemText) -> set[str]:
    return set(quantities_in(f"{problem.text} {problem.gold}"))


def _new_number(problem: ProblemText, rng: Random) -> int:
    """A number of the size of the problem's own, but none of them, nor gold."""
    taken = _numbers_in_use(problem)
    sizes = [int(number) for number in taken if number.isdigit() and len(number) < 3]
    limit = max([12, *sizes]) + len(taken)
    return rng.choice([n for n in range(2, limit + 3) if str(n) not in taken])


def _new_letter(problem: ProblemText, letters: str, rng: Random) -> str | None:
    """A letter that neither a formula nor gold has, and that stands nowhere alone in the prose."""
    maths = " ".join([problem.gold, *(problem.text[span.start : span.end] for span in problem.spans)])
    used = set(regex.sub(r"\\[a-zA-Z]++", "", maths))
    used |= set("".join(regex.findall(r"\b\p{Lu}{2,}\b", problem.prose)))
    used |= set(regex.findall(r"(?<!\p{L})\p{L}(?!\p{L})", problem.prose))
    free = [letter for letter in letters if letter not in used and letter.swapcase() not in used]
    return rng.choice(free) if free else None


def _formula(problem: ProblemText, maths: str) -> str:
    """The maths in the problem's own delimiters, if it has any."""
    inline = next((span for span in problem.formulas if span.type == "inline"), None)
    if inline is None:
        return f"\\({maths}\\)" if problem.formulas else maths
    return f"{problem.text[inline.start : inline.inner_start]}{maths}{problem.text[inline.inner_end : inline.end]}"


def _times(problem: ProblemText) -> str:
    return "\\cdot" if problem.formulas else "*"
