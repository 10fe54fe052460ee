"""Other spellings that typeset the same maths."""

from random import Random

import regex

from cot_analyzer.markup import Span
from cot_analyzer.perturbations.text import Edit, ProblemText, apply_edits

CHANGE_PROBABILITY = 0.6
_OTHER_DELIMITERS = {"$": ("\\(", "\\)"), "\\(": ("$", "$"), "$$": ("\\[", "\\]"), "\\[": ("$$", "$$")}
_MERGES = regex.compile(r"[\d$\\]")
_SYNONYMS = {"frac": "dfrac", "dfrac": "frac"}
# Inside these, a space is a space.
_VERBATIM = r"\\(?:text\w*+|mbox|operatorname|label|tag|begin|end)\s*+\{(?:[^{}]|\{[^{}]*+\})*+\}"
# The next command, as `\frac`, or spaced sign, as in `x = 2`. An exponent such as `^\frac` is passed over.
_PART = regex.compile(
    rf"{_VERBATIM}|[\^_] ?\\[a-zA-Z]++|\\(?<command>[a-zA-Z]++)|\\.|(?<=[\w)}}])(?<sign> ?[=+] ?)(?=[\w(\\])"
)


def notation(problem: ProblemText, rng: Random) -> str | None:
    """Changes delimiters, the style of fractions or the spacing around = and +, alike in every formula."""
    change_delimiters = rng.random() < CHANGE_PROBABILITY
    change_commands = rng.random() < CHANGE_PROBABILITY
    change_spacing = rng.random() < CHANGE_PROBABILITY
    edits = []
    has_prices = "$" in problem.prose
    for span in problem.formulas:
        if change_delimiters:
            edits += _delimiters(problem.text, span, has_prices)
        for part in _PART.finditer(problem.text, span.inner_start, span.inner_end):
            if change_commands and part["command"] in _SYNONYMS:
                edits.append((*part.span("command"), _SYNONYMS[part["command"]]))
            elif change_spacing and part["sign"]:
                sign = part["sign"]
                edits.append((*part.span("sign"), sign.strip() if " " in sign else f" {sign} "))
    return apply_edits(problem.text, edits)


def _delimiters(text: str, span: Span, has_prices: bool) -> list[Edit]:
    other = _OTHER_DELIMITERS.get(text[span.start : span.inner_start])
    if not other or "$" in text[span.inner_start : span.inner_end]:
        return []
    opener, closer = other
    touching = text[max(span.start - 1, 0) : span.start] + text[span.end : span.end + 1]
    # A new dollar sign must not pair with a price, or merge with a neighbour's.
    if "$" in opener and (has_prices or _MERGES.search(touching)):
        return []
    return [(span.start, span.inner_start, opener), (span.inner_end, span.end, closer)]
