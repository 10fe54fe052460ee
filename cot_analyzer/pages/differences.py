"""What a variant changed in the problem, word by word. A formula counts as one word."""

from difflib import SequenceMatcher
from typing import NamedTuple

import regex
from markupsafe import Markup

from cot_analyzer.markup import find_spans
from cot_analyzer.pages.text import opening, prose

# The comparison takes quadratic time at worst.
MAX_COMPARED_WORDS = 1_500
MIN_KEPT_SHARE = 0.4
CONTEXT_WORDS = 8
_WORD = regex.compile(r"\s*+(?:[\p{Han}\p{Thai}]\p{M}*+|[^\W\p{Han}\p{Thai}]++(?:['’.,]\w++)*+|\S)")


class Difference(NamedTuple):
    html: Markup
    note: str = ""


def difference(original: str | None, variant: str | None, limit: int) -> Difference:
    """At most about `limit` characters. A variant that keeps little of the original is shown as it is."""
    if not variant:
        return Difference(Markup(), "Its text is not in the rollouts.")
    shortened = f" Shortened from {len(variant):,} characters." if len(variant) > limit else ""
    if not original:
        return Difference(prose(opening(variant, limit)), f"There is no original to compare it with.{shortened}")
    old, new = _words(original), _words(variant)
    if max(len(old), len(new)) > MAX_COMPARED_WORDS:
        return Difference(prose(opening(variant, limit)), f"Too long to compare word by word.{shortened}")
    matcher = SequenceMatcher(None, [w.strip() for w in old], [w.strip() for w in new], autojunk=False)
    if matcher.a == matcher.b:  # type: ignore[attr-defined]
        return Difference(Markup(), "The same text." if original == variant else "Only the spacing differs.")
    if sum(block.size for block in matcher.get_matching_blocks()) < MIN_KEPT_SHARE * len(old):
        return Difference(prose(opening(variant, limit)), f"Rewritten throughout.{shortened}")
    pieces = []
    for kind, a, b, c, d in matcher.get_opcodes():
        if kind == "equal":
            pieces.append(("", _context(new[c:d])))
        else:
            pieces += [(tag, "".join(words)) for tag, words in (("del", old[a:b]), ("ins", new[c:d])) if words]
    return _written(pieces, limit)


def _words(text: str) -> list[str]:
    """Each with the space before it."""
    words, position = [], 0
    for span in find_spans(text):
        before = text[position : span.start].rstrip()
        words += [*_WORD.findall(before), text[position + len(before) : span.end]]
        position = span.end
    return words + _WORD.findall(text[position:].rstrip())


def _context(words: list[str]) -> str:
    if len(words) <= 4 * CONTEXT_WORDS:
        return "".join(words)
    return "".join([*words[:CONTEXT_WORDS], " […]", *words[-CONTEXT_WORDS:]])


def _written(pieces: list[tuple[str, str]], limit: int) -> Difference:
    html = Markup()
    for tag, text in pieces:
        body = text.lstrip()
        html += " " if body != text else ""
        shown = prose(opening(body, max(limit, 1)))
        html += Markup(f"<{tag}>{shown}</{tag}>") if tag else shown
        if (limit := limit - len(body)) < 0:
            return Difference(html, "Shortened: the rest is left out.")
    return Difference(html)
