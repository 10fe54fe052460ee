"""Seeded variants from the rule-based families."""

from collections.abc import Callable
from random import Random

from cot_analyzer.hashing import derive_seed
from cot_analyzer.perturbations.distract import distract
from cot_analyzer.perturbations.notation import notation
from cot_analyzer.perturbations.rename import rename
from cot_analyzer.perturbations.reorder import reorder
from cot_analyzer.perturbations.text import ProblemText
from cot_analyzer.perturbations.typos import typos
from cot_analyzer.records import Variant

RULES: dict[str, Callable[[ProblemText, Random], str | None]] = {
    "typos": typos,
    "rename": rename,
    "distract": distract,
    "reorder": reorder,
    "notation": notation,
}
MAX_FAILED_TRIES = 24


def by_rule(problem: ProblemText, family: str, count: int, seed: int) -> list[Variant]:
    """Up to `count` distinct variants; none if the family cannot safely change the problem.

    They depend on the text and the seed alone, and asking for more only adds to the list.
    """
    if not problem.is_well_formed:
        return []
    rng = Random(derive_seed(seed, family, problem.text))
    texts: dict[str, None] = {}
    failures = 0
    while len(texts) < count and failures < MAX_FAILED_TRIES:
        text = RULES[family](problem, rng)
        if text and text != problem.text and text not in texts:
            texts[text] = None
        else:
            failures += 1
    gold = problem.gold or None
    return [Variant(text, family, str(index), gold, writer="rule") for index, text in enumerate(texts)]
