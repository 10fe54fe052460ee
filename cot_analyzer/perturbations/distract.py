"""A sentence with a plausible quantity that has no bearing on the question."""

from random import Random

import regex

from cot_analyzer.numerals import quantities_in
from cot_analyzer.perturbations.text import ProblemText

# Each sentence places its quantity outside the problem's world, so that no total can be read to include it.
# It is not used if the problem has one of the words beside it.
_FRAMES = [
    ("{person} once read a story about {n} {noun}.", "read reads story stories book books pages"),
    ("{person} saw {n} {noun} mentioned in an old magazine.", "saw see sees magazine magazines read"),
    ("A puzzle in another book is about {n} {noun}.", "puzzle puzzles book books"),
    ("A film that came out long ago mentions {n} {noun}.", "film films movie movies"),
    ("An unrelated exercise involves {n} {noun}.", "exercise exercises"),
    ("{person} lives at house number {n}.", "house houses live lives street address"),
    (
        "{person} has a cousin who is {n} years old.",
        "old older age ages year years cousin cousins family people",
    ),
]
_WITHOUT_OWN_WORDS = [
    ("This problem is number {n} on a practice sheet.", "problem problems sheet sheets"),
    ("This question was printed on page {n} of a workbook.", "page pages question questions"),
    ("A class of {n} students once discussed this problem.", "class student students people"),
]


def distract(problem: ProblemText, rng: Random) -> str | None:
    """Puts the sentence before the question, or first. Its number is new to the problem and is not gold."""
    if not problem.is_english:
        return None
    outline = problem.outline
    own = {"person": outline.people, "noun": outline.counted_nouns}
    words = set(problem.words)
    frames = [
        frame
        for frame, avoid in _FRAMES
        if words.isdisjoint(avoid.split()) and all(own[slot] for slot in own if f"{{{slot}}}" in frame)
    ] or [frame for frame, avoid in _WITHOUT_OWN_WORDS if words.isdisjoint(avoid.split())]
    if not frames:
        return None
    chosen = {slot: rng.choice(options) for slot, options in own.items() if options}
    sentence = rng.choice(frames).format(n=_new_number(problem, rng), **chosen)
    at = _place(problem)
    return f"{problem.text[:at]}{sentence} {problem.text[at:]}"


def _new_number(problem: ProblemText, rng: Random) -> int:
    """Of the size of the problem's own numbers."""
    taken = set(quantities_in(f"{problem.text} {problem.gold}"))
    sizes = [int(number) for number in taken if number.isdigit() and len(number) < 3]
    limit = max([12, *sizes]) + len(taken)
    return rng.choice([n for n in range(2, limit + 3) if str(n) not in taken])


def _place(problem: ProblemText) -> int:
    """Before the question, unless that would come between a word and what it refers to."""
    if not problem.question:
        return 0
    start, _ = problem.sentences[problem.question]
    pointing = {"it", "its", "they", "them", "their", "this", "that", "these", "those", "such"}
    if len(problem.outline.people) > 1:
        pointing |= {"he", "him", "his", "she", "her"}
    return start if pointing.isdisjoint(regex.findall(r"\w++", problem.prose[start:].lower())) else 0
