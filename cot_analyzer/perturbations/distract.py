"""A sentence that is woven from the problem's own objects and symbols, and has no bearing on its answer."""

from random import Random

import regex

from cot_analyzer.perturbations.asides import KINDS, Aside, unused_number
from cot_analyzer.perturbations.text import ProblemText

# A sentence with one of these leans on the one before it.
_REFERS_BACK = regex.compile(
    r"(?i)\b(?:it|its|they|them|their|this|that(?<!(?:such|so|given|suppose|assume|know|say) that)|these|those"
    r"|such(?! that)|same|as (?:many|much)|twice|more|fewer|less|former|latter|other|rest|remaining|respectively)\b"
    r"|^\W*+(?:then|hence|so|thus|and|but|also|here|where)\b"
)
# Anywhere after a sentence about things, these could be taken for its things.
_PLURAL = regex.compile(r"(?i)\b(?:they|them|these|those|the rest|the others)\b")
_PERSONAL = regex.compile(r"(?i)\b(?:s?he|him|his|her)\b")


def distract(problem: ProblemText, rng: Random) -> str | None:
    """Draws a kind of aside that suits the problem, and a place at which it parts no word from what it refers to."""
    if not problem.is_english or problem.is_about_spelling:
        return None
    offers = list(filter(None, (kind(problem, rng) for kind in KINDS)))
    asides = rng.choice(offers) if offers else unused_number(problem, rng)
    if not asides:
        return None
    aside = rng.choice(asides)
    places = _places(problem, aside)
    if places:
        at = rng.choice(places)
        return f"{problem.text[:at]}{aside.sentence} {problem.text[at:]}"
    # A question that ends in a formula or a diagram is followed by a new line.
    gap = " " if problem.prose.rstrip().endswith((".", "?")) else "\n"
    return f"{problem.text.rstrip()}{gap}{aside.sentence}"


def _places(problem: ProblemText, aside: Aside) -> list[int]:
    """The starts of sentences up to the question. The very start serves only if there is no other."""
    last = len(problem.sentences) - 1 if problem.question is None else problem.question
    names_person = any(person in aside.sentence for person in problem.outline.people)
    confuses = names_person and len(problem.outline.people) > 1
    names_things = any(noun in aside.sentence for noun in problem.outline.counted_nouns)
    pronouns = [match.end() for match in _PLURAL.finditer(problem.prose) if names_things]
    earliest = max([aside.after, *pronouns])
    places = []
    for start, end in problem.sentences[1 : last + 1]:
        sentence = problem.prose[start:end]
        if start >= earliest and not _REFERS_BACK.search(sentence) and not (confuses and _PERSONAL.search(sentence)):
            places.append(start)
    return places or ([0] if aside.after == 0 else [])
