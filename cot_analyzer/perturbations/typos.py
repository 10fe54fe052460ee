"""Slips of the keyboard in words that carry no maths."""

from random import Random

from cot_analyzer.perturbations.text import WORD, ProblemText, apply_edits
from cot_analyzer.perturbations.words import FORMAL, FUNCTION_WORDS, HARMLESS, carries_maths

MIN_LETTERS = 4
# Anything longer is a string of the problem's, not a word.
MAX_LETTERS = 100
WORDS_PER_TYPO = 12
MAX_TYPOS = 12


def typos(problem: ProblemText, rng: Random) -> str | None:
    """Swaps, doubles or drops an inner letter in about one word in twelve."""
    if not problem.is_english or _is_about_spelling(problem):
        return None
    formal = bool(problem.formulas) or not FORMAL.isdisjoint(problem.words)
    candidates = [
        match
        for match in WORD.finditer(problem.prose)
        if MIN_LETTERS <= len(word := match[0].lower()) <= MAX_LETTERS
        and (word in HARMLESS or (not formal and match[0].islower() and not carries_maths(word)))
        and match[0][1:].islower()
        and word not in problem.gold.lower()
    ]
    wanted = min(len(candidates), MAX_TYPOS, 1 + len(problem.words) // WORDS_PER_TYPO)
    chosen = rng.sample(candidates, wanted)
    return apply_edits(problem.text, [(*m.span(), _slip(m[0], problem, rng)) for m in chosen])


def _is_about_spelling(problem: ProblemText) -> bool:
    return not {"letters", "vowels", "consonants", "sentence", "spelled"}.isdisjoint(problem.words)


def _slip(word: str, problem: ProblemText, rng: Random) -> str:
    inner = range(1, len(word) - 1)
    slips = [word[:i] + word[i] + word[i:] for i in inner]
    slips += [word[:i] + word[i + 1] + word[i] + word[i + 2 :] for i in inner]
    if len(word) > 5:
        slips += [word[:i] + word[i + 1 :] for i in inner]
    rng.shuffle(slips)
    # "there" must not become "three", nor one word of the problem another.
    taken = FUNCTION_WORDS | HARMLESS | {word.lower(), *problem.words}
    return next((s for s in slips if s.lower() not in taken and not carries_maths(s.lower())), word)
