"""Typos, mostly in the words that say what a problem is about, but never in a way that changes the problem."""

from collections import Counter
from itertools import pairwise
from random import Random

import regex

from cot_analyzer.answers.numerals import NUMBER_WORDS, SCALE_WORDS
from cot_analyzer.perturbations.text import WORD, ProblemText, apply_edits
from cot_analyzer.perturbations.words import FUNCTION_WORDS, HARMLESS, UNMISTAKABLE, carries_maths

MIN_LETTERS = 4
# Anything longer is a string of the problem's, not a word.
MAX_LETTERS = 100
# A shorter word with a wrong or missing letter may be another word.
LONG_WORD = 7
WORDS_PER_TYPO = 8
MAX_TYPOS = 12
# A word such as "that" is this much less likely to be hit than one that has content.
FILLER_WEIGHT = 0.05
_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_NEIGHBOURS: dict[str, str] = {}
for _row in _KEYBOARD:
    for _left, _right in pairwise(_row):
        _NEIGHBOURS[_left] = _NEIGHBOURS.get(_left, "") + _right
        _NEIGHBOURS[_right] = _left
_KNOWN = FUNCTION_WORDS | HARMLESS | UNMISTAKABLE | {*NUMBER_WORDS, *SCALE_WORDS}


def typos(problem: ProblemText, rng: Random) -> str | None:
    """Swaps, doubles, drops or mistypes an inner letter in about one word in eight."""
    if not problem.is_english or problem.is_about_spelling:
        return None
    candidates = _candidates(problem)
    with_content = sum(match[0].lower() not in HARMLESS for match in candidates)
    wanted = min(MAX_TYPOS, 1 + len(problem.words) // WORDS_PER_TYPO, with_content + 2)

    def rank(match: regex.Match[str]) -> float:
        """Sorting by this draws without replacement, in proportion to the weights."""
        return rng.expovariate(FILLER_WEIGHT if match[0].lower() in HARMLESS else 1.0)

    ranked = sorted(candidates, key=rank)
    chosen = ranked[: rng.randint(max(wanted - 1, 1), wanted)]
    return apply_edits(problem.text, [(*match.span(), _misspell(match[0], problem, rng)) for match in chosen])


def _candidates(problem: ProblemText) -> list[regex.Match[str]]:
    """The words that may be misspelt.

    In a formal problem an unfamiliar word may be a technical term. It is hit only after its first mention.
    """
    found = []
    gold = problem.gold.lower()
    seen: Counter[str] = Counter()
    for match in WORD.finditer(problem.prose):
        word = match[0].lower()
        seen[word] += 1
        if not MIN_LETTERS <= len(word) <= MAX_LETTERS or not match[0][1:].islower() or word in gold:
            continue
        is_ordinary = match[0].islower() and not carries_maths(word) and (not problem.is_formal or seen[word] > 1)
        if is_ordinary or word in HARMLESS or word in UNMISTAKABLE or word.removesuffix("s") in UNMISTAKABLE:
            found.append(match)
    return found


def _misspell(word: str, problem: ProblemText, rng: Random) -> str:
    inner = range(1, len(word) - 1)
    misspellings = [word[:i] + word[i] + word[i:] for i in inner]
    misspellings += [word[:i] + word[i + 1] + word[i] + word[i + 2 :] for i in inner]
    if len(word) >= LONG_WORD:
        misspellings += [word[:i] + word[i + 1 :] for i in inner]
        misspellings += [word[:i] + rng.choice(_NEIGHBOURS[word[i]]) + word[i + 1 :] for i in inner]
    rng.shuffle(misspellings)
    # "there" must not become "three", nor one word of the problem another.
    taken = _KNOWN | set(problem.words)
    is_term = carries_maths(word.lower())
    for misspelling in misspellings:
        lowered = misspelling.lower()
        if lowered not in taken and (is_term or not carries_maths(lowered)):
            return misspelling
    return word
