"""A sentence that is built from the problem's own objects and symbols, and has no bearing on its answer."""

from random import Random

import regex

from cot_analyzer.perturbations.distractors import GENERATORS, Distractor, unused_number
from cot_analyzer.perturbations.text import ProblemText

# A sentence with one of these refers to the one before it.
_REFERS_BACK = regex.compile(
    r"(?i)\b(?:it|its|they|them|their|this|that(?<!(?:such|so|given|suppose|assume|know|say) that)|these|those"
    r"|such(?! that)|same|as (?:many|much)|twice|more|fewer|less|former|latter|other|rest|remaining|respectively)\b"
    r"|^\W*+(?:then|hence|so|thus|and|but|also|here|where)\b"
)
# Anywhere after a sentence about things, these could be taken for its things.
_PLURAL = regex.compile(r"(?i)\b(?:they|them|these|those|the rest|the others)\b")
_PERSONAL = regex.compile(r"(?i)\b(?:s?he|him|his|her)\b")


def distract(problem: ProblemText, rng: Random) -> str | None:
    """Inserts a random distractor where it separates no word from what that word refers to."""
    if not problem.is_english or problem.is_about_spelling:
        return None
    by_generator = [generate(problem, rng) for generate in GENERATORS]
    applicable = [distractors for distractors in by_generator if distractors]
    distractors = rng.choice(applicable) if applicable else unused_number(problem, rng)
    if not distractors:
        return None
    distractor = rng.choice(distractors)
    points = _insertion_points(problem, distractor)
    if points:
        at = rng.choice(points)
        return f"{problem.text[:at]}{distractor.sentence} {problem.text[at:]}"
    # A question that ends in a formula or a diagram is followed by a new line.
    gap = " " if problem.prose.rstrip().endswith((".", "?")) else "\n"
    return f"{problem.text.rstrip()}{gap}{distractor.sentence}"


def _insertion_points(problem: ProblemText, distractor: Distractor) -> list[int]:
    """The starts of sentences up to the question. The very start serves only if there is no other."""
    last = len(problem.sentences) - 1 if problem.question is None else problem.question
    names_person = any(person in distractor.sentence for person in problem.outline.people)
    may_confuse_people = names_person and len(problem.outline.people) > 1
    earliest = distractor.after
    if any(noun in distractor.sentence for noun in problem.outline.counted_nouns):
        for pronoun in _PLURAL.finditer(problem.prose):
            earliest = max(earliest, pronoun.end())
    points = []
    for start, end in problem.sentences[1 : last + 1]:
        sentence = problem.prose[start:end]
        refers_back = _REFERS_BACK.search(sentence) or (may_confuse_people and _PERSONAL.search(sentence))
        if start >= earliest and not refers_back:
            points.append(start)
    if not points and distractor.after == 0:
        return [0]
    return points
