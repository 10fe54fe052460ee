"""What a variant changed in its problem, word by word. A formula counts as one word."""

from difflib import SequenceMatcher
from typing import NamedTuple

import regex

from cot_analyzer.markup import find_spans

# The comparison takes quadratic time at worst.
MAX_COMPARED_WORDS = 1_500
MIN_KEPT_SHARE = 0.4
SENTENCE_ENDS = frozenset(".?!。")
# A word or a sign with the space before it: ` Tom's`, ` 1,200`, `?`.
_WORD = regex.compile(r"\s*+(?:[\p{Han}\p{Thai}]\p{M}*+|[^\W\p{Han}\p{Thai}]++(?:['’.,]\w++)*+|\S)")


class Passage(NamedTuple):
    """Words of the original, and those that stand in their place. Each has the space before it."""

    old: list[str]
    new: list[str]
    changed: bool


def stretches(original: str, variant: str) -> list[Passage] | None:
    """Both texts from start to end, as kept and changed passages. None if they are too long to compare."""
    old, new = _words(original), _words(variant)
    if max(len(old), len(new)) > MAX_COMPARED_WORDS:
        return None
    matcher = SequenceMatcher(None, _bare(old), _bare(new), autojunk=False)
    found = [Passage(old[a:b], new[c:d], kind != "equal") for kind, a, b, c, d in matcher.get_opcodes()]
    # With an empty stretch at each end, every change lies between two equal ones.
    found = [Passage([], [], False), *found, Passage([], [], False)]
    for index, stretch in enumerate(found):
        if stretch.changed and not (stretch.old and stretch.new):
            around = slice(index - 1, index + 2)
            found[around] = _at_sentence_end(*found[around])
    return [stretch for stretch in found if stretch.old or stretch.new]


def is_rewritten(found: list[Passage]) -> bool:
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


def _at_sentence_end(before: Passage, change: Passage, after: Passage) -> list[Passage]:
    """Adding “. It rains” before a full stop is adding “It rains.” after it, and is better told so.

    Words that are only added, or only dropped, may move into the equal stretches as far as those repeat them.
    """
    old, new = before.old + change.old + after.old, before.new + change.new + after.new
    for shift in (0, *range(1, len(after.old) + 1), *range(-1, -len(before.old) - 1, -1)):
        start = len(before.old) + shift
        old_end, new_end = start + len(change.old), start + len(change.new)
        moved = Passage(old[start:old_end], new[start:new_end], True)
        if (moved.old or moved.new)[-1].strip() not in SENTENCE_ENDS:
            continue
        around = Passage(old[:start], new[:start], False), Passage(old[old_end:], new[new_end:], False)
        if all(_bare(each.old) == _bare(each.new) for each in around):
            return [around[0], moved, around[1]]
    return [before, change, after]


def _bare(words: list[str]) -> list[str]:
    return [word.strip() for word in words]


def _words(text: str) -> list[str]:
    words, position = [], 0
    for span in find_spans(text):
        before = text[position : span.start].rstrip()
        words += [*_WORD.findall(before), text[position + len(before) : span.end]]
        position = span.end
    return words + _WORD.findall(text[position:].rstrip())
