"""The same sentences in another order."""

from random import Random

import regex

from cot_analyzer.perturbations.text import ProblemText

_TRANSITIONS = ("Here are the facts:", "Use this information:", "This is what we know:", "The details follow:")
# `the figure above`, `Then she sells two.`
_DEPENDS_ON_POSITION = regex.compile(
    r"\b(?:above|below|previous\w*|following|former|latter|preceding|aforementioned)\b"
    r"|^(?:then|hence|so|thus|and|but|also|finally|given this|in th(?:is|at) case)\b",
    regex.IGNORECASE,
)
# `Tom has 3 red apples.`
_PLAIN_FACT = regex.compile(r"(\p{Lu}\p{Ll}++) (?:has|owns|is|weighs) \$?\d[\d.,]*+(?: \p{Ll}++){1,3}\.")
_RELATIVE = regex.compile(r"\b(?:more|less|fewer|left|now|too|other|them|times|older|younger|first|last)\b")

# "Cal has twice as many" means as many as whoever was named last.
_DEPENDS_ON_ORDER = regex.compile(
    r"(?i)\b(?:s?he|him|his|her|it|that|this|these|those|former|latter|same|equal\w*+|as (?:many|much|well)|too|also"
    r"|twice|thrice|double|triple|half|times|more|fewer|less|\w{2,20}er\b(?<!together|number|answer|other))\b"
)


def reorder(problem: ProblemText, rng: Random) -> str | None:
    """Asks the question first, or swaps two plain facts about different people.

    Other sentences keep their order, because it often carries the order of events.
    """
    if not problem.is_english or not problem.question:
        return None
    sentences = [problem.text[start:end] for start, end in problem.sentences]
    candidates = []
    if {"first", "second", "last", "respectively"}.isdisjoint(problem.words):
        candidates += _swaps(sentences)
    if _question_can_come_first(problem):
        start, _ = problem.question_span
        facts = problem.text[:start].strip()
        candidates += [f"{sentences[-1].strip()} {transition} {facts}" for transition in _TRANSITIONS]
    return rng.choice(candidates) if candidates else None


def _question_can_come_first(problem: ProblemText) -> bool:
    start, _ = problem.question_span
    asked = problem.prose[start:].strip()
    is_last = problem.question == len(problem.sentences) - 1 and asked.endswith((".", "?")) and "\n" not in asked
    is_only_question = "?" not in problem.prose[:start]
    has_diagram = any(span.type in ("diagram", "code") and span.end > start for span in problem.spans)
    return is_last and is_only_question and not has_diagram and not _DEPENDS_ON_POSITION.search(asked)


def _swaps(sentences: list[str]) -> list[str]:
    swapped = []
    for index in range(min(len(sentences) - 2, 10)):
        pair = sentences[index : index + 2]
        facts = [_PLAIN_FACT.fullmatch(sentence.strip()) for sentence in pair]
        owners = {fact[1] for fact in facts if fact} - {"He", "She", "It", "There", "Each", "This", "That"}
        later = "".join(sentences[index + 2 :])
        if len(owners) == 2 and not _DEPENDS_ON_ORDER.search(later) and not _RELATIVE.search("".join(pair)):
            swapped.append("".join([*sentences[:index], *pair[::-1], later]))
    return swapped
