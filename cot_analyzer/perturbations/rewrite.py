"""Prompts that ask an LLM for the challenge's five families, and the check of what it writes."""

from collections import Counter

import regex

from cot_analyzer.markup import find_spans, mask
from cot_analyzer.numerals import numerals_in, quantities_in

REWRITES = {
    "rephrase": "Say the same thing in different words and with different sentence structure.",
    "rename": "Give every person, object and variable a different name, consistently. Change nothing else.",
    "domain": "Move the problem to a different everyday setting that has exactly the same mathematics.",
    "distract": "Add one or two sentences that fit the setting and mention a number, but have no effect on "
    "the answer. Leave the existing sentences as they are.",
    "typos": "Add a few typing mistakes to ordinary words. Leave numbers, formulas and mathematical terms alone.",
}
_RULES = (
    "You edit maths problems. {task} Keep every number, formula and condition, and keep what is asked, so "
    "that the answer stays the same. Do not solve the problem or give hints. Reply with the edited problem "
    "and nothing else."
)
_PREAMBLE = regex.compile(r"^(?:(?:here|sure)\b[^\n]{0,80}:\s*\n|(?:edited |new |rewritten )?problem:)", regex.I)
_SOLUTION = regex.compile(r"\\boxed|\banswer is\b|^[^\w\n]*+(?:answer|solution)\W*:", regex.I | regex.MULTILINE)
_MARKS = [
    (regex.compile(r"(?<![\w)}\n]|\d )[-−]\d"), regex.compile(r"[-−] ?\d|\b(?:negative|minus|below)\b")),
    (regex.compile("%"), regex.compile("%|per ?cent")),
]
MAX_GROWTH = 4


def rewrite_prompt(family: str, problem: str) -> list[dict[str, str]]:
    return [
        {"role": "system", "content": _RULES.format(task=REWRITES[family])},
        {"role": "user", "content": f"Problem:\n{problem}\n\nEdited problem:"},
    ]


def tidy(reply: str) -> str:
    return _PREAMBLE.sub("", reply.strip()).strip()


def rejection(family: str, problem: str, rewrite: str) -> str | None:
    """Why a rewrite cannot be used; None if it can. A number may change between digits and words."""
    if not rewrite or rewrite.split() == problem.split():
        return "empty or unchanged"
    if _loses_quantity(problem, rewrite):
        return "lost a quantity"
    if len(_SOLUTION.findall(rewrite)) > len(_SOLUTION.findall(problem)):
        return "gives a solution"
    if family != "distract" and set(numerals_in(rewrite)) - set(quantities_in(problem)) - {"0", "1", "2"}:
        return "added a quantity"
    if "?" in problem and not regex.search(r"\?|\b(?:find|compute|determine|calculate)\b", rewrite, regex.I):
        return "lost the question"
    return "too long" if len(rewrite) > MAX_GROWTH * len(problem) + 400 else None


def _loses_quantity(problem: str, rewrite: str) -> bool:
    """A number in the prose must stay as often as it occurs. A formula may repeat one that prose need not."""
    # "one" is as often a pronoun as a quantity.
    needed = Counter(set(numerals_in(problem)) | (set(quantities_in(problem)) - {"1"}))
    needed |= Counter(numerals_in(mask(problem, find_spans(problem))))
    dropped = any(mark.search(problem) and not spelled.search(rewrite) for mark, spelled in _MARKS)
    return dropped or bool(needed - Counter(quantities_in(rewrite)))
