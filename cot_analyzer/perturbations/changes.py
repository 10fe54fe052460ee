"""What a variant changed in its problem, word by word. A formula counts as one word."""

from difflib import SequenceMatcher
from typing import NamedTuple

import regex

from cot_analyzer.markup import find_spans

# The comparison takes quadratic time at worst.
MAX_COMPARED_WORDS = 1_500
MIN_KEPT_SHARE = 0.4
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
    matcher = SequenceMatcher(None, [word.strip() for word in old], [word.strip() for word in new], autojunk=False)
    return [Stretch(old[a:b], new[c:d], kind != "equal") for kind, a, b, c, d in matcher.get_opcodes()]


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


def _words(text: str) -> list[str]:
    words, position = [], 0
    for span in find_spans(text):
        before = text[position : span.start].rstrip()
        words += [*_WORD.findall(before), text[position + len(before) : span.end]]
        position = span.end
    return words + _WORD.findall(text[position:].rstrip())
