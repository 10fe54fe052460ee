"""What a variant changed in its problem, word by word. A formula counts as one word."""

from difflib import SequenceMatcher
from itertools import pairwise, takewhile
from typing import NamedTuple

import regex

from cot_analyzer.markup import find_spans

# The comparison takes quadratic time at worst.
MAX_COMPARED_WORDS = 1_500
MIN_KEPT_SHARE = 0.4
SENTENCE_ENDS = frozenset(".?!。")
_WORD = regex.compile(r"\s*+(?:[\p{Han}\p{Thai}]\p{M}*+|[^\W\p{Han}\p{Thai}]++(?:['’.,]\w++)*+|\S)")


class Stretch(NamedTuple):
    """Words of the original, and those that stand in their place. Each has the space before it."""

    old: list[str]
    new: list[str]
    changed: bool


def stretches(original: str, variant: str) -> list[Stretch] | None:
    """Both texts from start to end. None if they are too long to compare."""
    old, new = _words(original), _words(variant)
    if max(len(old), len(new)) > MAX_COMPARED_WORDS:
        return None
    bare_old, bare_new = [word.strip() for word in old], [word.strip() for word in new]
    codes = SequenceMatcher(None, bare_old, bare_new, autojunk=False).get_opcodes()
    cuts = [(0, 0), *((b, d) for _, _, b, _, d in codes)]
    for index, (kind, a, b, c, d) in enumerate(codes):
        if kind in ("insert", "delete"):
            words, start, end = (bare_new, c, d) if kind == "insert" else (bare_old, a, b)
            before, after = a - cuts[max(index - 1, 0)][0], cuts[min(index + 2, len(codes))][0] - b
            shift = _to_sentence_end(words, start, end, before, after)
            cuts[index : index + 2] = (a + shift, c + shift), (b + shift, d + shift)
    # A change that moves away from an end of the text leaves equal words there.
    changed = [False, *(code[0] != "equal" for code in codes), False]
    spans = zip(pairwise([(0, 0), *cuts, (len(old), len(new))]), changed, strict=True)
    return [Stretch(old[a:b], new[c:d], differs) for ((a, c), (b, d)), differs in spans if (a, c) != (b, d)]


def is_rewritten(found: list[Stretch]) -> bool:
    """Whether so little is kept that the single changes say nothing."""
    kept = sum(len(stretch.old) for stretch in found if not stretch.changed)
    return kept < MIN_KEPT_SHARE * sum(len(stretch.old) for stretch in found)


def edits(original: str, variant: str) -> list[tuple[str, str]]:
    """Each change as (removed, added), once. Empty for a variant that cannot be told as changes."""
    found = stretches(original, variant)
    if found is None or is_rewritten(found):
        return []
    changed = [stretch for stretch in found if stretch.changed]
    return list(dict.fromkeys(("".join(each.old).strip(), "".join(each.new).strip()) for each in changed))


def _to_sentence_end(words: list[str], start: int, end: int, before: int, after: int) -> int:
    """Adding “. It rains” before a full stop is adding “It rains.” after it. This is how far to move to say so.

    The change may pass `before` and `after` equal words, as far as they repeat its own.
    """
    left = takewhile(lambda shift: words[start + shift] == words[end + shift], range(-1, -before - 1, -1))
    right = takewhile(lambda shift: words[start + shift - 1] == words[end + shift - 1], range(1, after + 1))
    return next((shift for shift in (0, *right, *left) if words[end + shift - 1] in SENTENCE_ENDS), 0)


def _words(text: str) -> list[str]:
    words, position = [], 0
    for span in find_spans(text):
        before = text[position : span.start].rstrip()
        words += [*_WORD.findall(before), text[position + len(before) : span.end]]
        position = span.end
    return words + _WORD.findall(text[position:].rstrip())
