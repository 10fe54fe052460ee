"""When two answers are the same. Grading, votes, features and the report all go by the key that this gives."""

from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from typing import Literal, NamedTuple

import regex

from cot_analyzer.answers.expressions import FUNCTIONS, Node, parse
from cot_analyzer.answers.numerals import MAX_DIGITS
from cot_analyzer.answers.points import fingerprint, rational_print
from cot_analyzer.answers.values import EMPTY_SET, canonical

Kind = Literal["value", "text", "collection", "relation", "unknown"]

MAX_CHARS = 1_000
MAX_DEPTH = 6
_NUMBER = regex.compile(r"-?\d++(?:\.\d++|/[1-9]\d*+)?")  # 12, -0.5, 1/3
_TIME = regex.compile(r"(?i)(?<hour>[01]?\d|2[0-4])(?::(?<minute>[0-5]\d))? ?(?:(?<half>[ap])\.? ?m\.?)?")  # 4:30 pm
_IN_BASE = regex.compile(r"\(?(?<digits>(?=[A-F]*\d)[\dA-F.]++)\)?_\{?(?<base>\d++|[a-z]{3,})\}?")  # 204_5, (A3)_{16}
_LETTERS = regex.compile(r"\p{L}{3}[\p{L} ]*+|\p{Lu}{2}|(?i:no)")  # east, CABD, HT; but xy is a product
# xyz, abc, mgh and nRT are products, but cab, hht and CAB are sequences of letters
_PRODUCT = regex.compile(r"(?![ht]{3})[b-df-hj-np-tv-z]{3}|a?b?c?d?|[a-z][A-Z]{2}|[A-Z]{2}[a-z]")
_APPLIED = regex.compile(r"(?<![a-z\\])[fg]'*+\(")  # f(2)
# Letters that are prose and no product: `four`, `no way`.
_WORD = regex.compile(r"(?<![\\\p{L}])\p{Ll}{4}|\p{L}{2} \p{L}{2}")
_FUNCTION = regex.compile(r"\L<names>", names=FUNCTIONS)
# One piece of an answer: `\cup`, `<=`, `or`, or else one character.
_PIECE = regex.compile(r"\\[{}]|\\(?:cup|[lg]e|neq?|in)(?![a-z])|[<>]=|\\[a-zA-Z]++|(?<![a-z])(?:and|or)(?![a-z])|.")
_OPENERS, _CLOSERS = ("(", "[", "{", "\\{"), (")", "]", "}", "\\}")
_BELOW, _ABOVE = "-\\infty", "\\infty"
_LISTS = (",", ";", "and", "or")
_LESS = {"<": "(", "\\le": "[", "<=": "["}
_GREATER = {">": "<", "\\ge": "\\le", ">=": "\\le"}
_VARIABLE = regex.compile(r"(?:\\[a-z]++|\p{L})(?:_\w|_\{\w++\})?")  # x, a_n, \theta
_NAME = regex.compile(rf"{_VARIABLE.pattern}'*+(?:\(\p{{L}}\))?")  # y, f(x), f'(x)


class Meaning(NamedTuple):
    """What an answer stands for.

    `key` is equal for answers that are the same. For the kinds `value` and `text`, it differs for all others.
    """

    kind: Kind
    key: str


@lru_cache(maxsize=4096)
def meaning(answer: str, is_time: bool = False) -> Meaning:
    """The meaning of a canonical answer. With `is_time`, `2:30` is a time of day, and otherwise a ratio."""
    if _NUMBER.fullmatch(answer) and len(answer) <= MAX_DIGITS:
        return Meaning("value", rational_print(Fraction(answer)))
    time = _TIME.fullmatch(answer)
    if time and (time["half"] or (time["minute"] and (is_time or time["minute"].startswith("0")))):
        return Meaning("text", _time_key(time))
    return _meaning(answer, 0) if len(answer) <= MAX_CHARS else Meaning("unknown", answer)


def answer_key(answer: str) -> str:
    """A key that is equal for canonical answers that are the same, where nothing is known of the problem."""
    return meaning(answer).key


def _meaning(text: str, depth: int) -> Meaning:
    text = text.strip()
    if depth < MAX_DEPTH:
        for read in (_spelled_out, _listed, _bracketed, _related, _ratio, _expression):
            found = read(text, depth + 1)
            if found:
                return found
    return Meaning("unknown", text.casefold() if _WORD.search(text) else text)


def _key(text: str, depth: int) -> str:
    """The key of a part of an answer, which may have a unit or a name of its own."""
    return _meaning(canonical(text) or text, depth).key


def _spelled_out(text: str, _: int) -> Meaning | None:
    number = _IN_BASE.fullmatch(text)
    if number:
        return Meaning("text", f"{number['digits']}_{number['base']}")
    if text in (EMPTY_SET, f"\\{{{EMPTY_SET}\\}}"):
        return Meaning("text", text)
    is_maths = _FUNCTION.match(text) or _PRODUCT.fullmatch(text)
    if _LETTERS.fullmatch(text) and not is_maths and len(_split(text, _LISTS)) == 1:
        return Meaning("text", text.casefold())
    return None


def _listed(text: str, depth: int) -> Meaning | None:
    """`2, 5`, `5 or 2` and `\\{2, 5\\}` are one answer, as are `1 \\pm x` and `1 + x, 1 - x`."""
    pieces = _split(text, (*_LISTS, "\\cup") if text.startswith(_OPENERS) else _LISTS)
    items = [item for item in pieces[::2] if item.strip()]
    both = _between(items, depth) if len(items) == 2 and "and" in pieces[1::2] else None
    if both:
        return both
    if len(items) == 1 and text.startswith("\\{") and _inside(text) is not None:
        return _meaning(text[2:-2], depth) if not set(":|") & set(text) and "\\mid" not in text else None
    if len(items) == 1 and text.count("\\pm") == 1:
        items = [text.replace("\\pm", sign) for sign in "+-"]
    if len(items) < 2:
        return None
    # In `x = 1, y = 2` the names say which is which. Their order in the alphabet is that of a tuple.
    # x_1 and x_2 are roots.
    sides = [_split(item, ("=",)) for item in items]
    names = [side[0].strip() for side in sides if len(side) == 3 and _VARIABLE.fullmatch(side[0].strip())]
    if len(set(names)) == len(items) and {name[0] for name in names} != {"x"}:
        values = [_key(side[2], depth) for side in sorted(sides, key=lambda side: side[0].strip())]
        return Meaning("collection", f"({', '.join(values)})")
    # "3/2 or 1.5" is one value.
    members = [_meaning(canonical(item) or item, depth) for item in items]
    keys = sorted(member.key for member in members)
    return members[0] if len(set(keys)) == 1 else Meaning("collection", f"{{{', '.join(keys)}}}")


def _between(bounds: list[str], depth: int) -> Meaning | None:
    """`x > 1 and x < 3` is the interval (1, 3)."""
    keys = [_key(bound, depth) for bound in bounds]
    starts = [key.removesuffix(f"{_key(_ABOVE, depth)})") for key in keys if key.endswith(f" {_key(_ABOVE, depth)})")]
    ends = [key.partition(", ")[2] for key in keys if key.startswith(f"({_key(_BELOW, depth)}, ")]
    return Meaning("collection", starts[0] + ends[0]) if len(starts) == len(ends) == 1 else None


def _bracketed(text: str, depth: int) -> Meaning | None:
    """A tuple or an interval, whose order counts."""
    inside = _inside(text) if text[:1] in ("(", "[") else None
    items = _split(inside or "", (",", ";"))[::2]
    if len(items) < 2:
        return None
    return Meaning("collection", f"{text[0]}{', '.join(_key(item, depth) for item in items)}{text[-1]}")


def _related(text: str, depth: int) -> Meaning | None:
    pieces = _split(text, ("=", "\\in", *_LESS, *_GREATER))
    sides, signs = [side.strip() for side in pieces[::2]], pieces[1::2]
    if not signs or not all(sides):
        return None
    if signs == ["\\in"] and _VARIABLE.fullmatch(sides[0]):
        return _meaning(sides[1], depth)
    if set(signs) == {"="}:
        return _equation(sides, depth)
    if set(signs) <= _GREATER.keys():
        sides, signs = sides[::-1], [_GREATER[sign] for sign in reversed(signs)]
    return _interval(sides, signs, depth) if set(signs) <= _LESS.keys() else None


def _equation(sides: list[str], depth: int) -> Meaning | None:
    """`y = 2x + 1` is its right side, and `6! = 720` either. Any other is what its sides differ by, up to sign."""
    keys = {_key(side, depth) for side in sides[1:]}
    is_named = _NAME.fullmatch(sides[0]) and not regex.search(rf"(?<![\\a-z]){regex.escape(sides[0])}", sides[-1])
    if len(keys) == 1 and (is_named or keys == {_key(sides[0], depth)}):
        return Meaning("relation", keys.pop())
    difference = parse(f"{sides[0]}-({sides[1]})") if len(sides) == 2 else None
    one = None if difference is None else fingerprint(difference)
    if difference is None or not one:
        return None
    return Meaning("relation", f"0 = {min(one, fingerprint(Node('negative', (difference,))) or one)}")


def _interval(sides: list[str], signs: list[str], depth: int) -> Meaning | None:
    """`0 < t \\le 4` is the interval (0, 4]. The sides rise from left to right."""
    is_variable = [bool(_VARIABLE.fullmatch(side)) and side not in ("e", "\\pi", "\\infty") for side in sides]
    if is_variable == [True, False]:
        sides, signs = [_BELOW, *sides], ["<", *signs]
    elif is_variable == [False, True]:
        sides, signs = [*sides, _ABOVE], [*signs, "<"]
    elif is_variable != [False, True, False]:
        return Meaning("relation", " ".join([*(_key(side, depth) for side in sides), *map(_LESS.__getitem__, signs)]))
    closer = ")" if _LESS[signs[1]] == "(" else "]"
    return Meaning("collection", f"{_LESS[signs[0]]}{_key(sides[0], depth)}, {_key(sides[2], depth)}{closer}")


def _ratio(text: str, depth: int) -> Meaning | None:
    """`2:6` is 1/3, and `2:4:6` is `1:2:3`."""
    *terms, last = _split(text, (":",))[::2]
    shares = [_expression(f"({term})/({last})", depth) for term in terms]
    if not terms or not all(shares):
        return None
    return Meaning("value", ":".join(share.key for share in shares if share))


def _expression(text: str, _: int) -> Meaning | None:
    tree = None if _WORD.search(_FUNCTION.sub("", text)) or _APPLIED.search(text) else parse(text)
    found = tree and fingerprint(tree)
    return Meaning("value", found) if found else None


def _time_key(time: regex.Match[str]) -> str:
    """A time on the clock of 24 hours. One without am or pm stays as it is."""
    hour = int(time["hour"])
    if time["half"]:
        hour = hour % 12 + 12 * (time["half"].lower() == "p")
    return f"{hour}:{time['minute'] or '00'}"


def _depths(text: str) -> Iterator[tuple[str, int]]:
    """Each piece, and how many brackets are open after it."""
    depth = 0
    for piece in _PIECE.findall(text):
        depth += (piece in _OPENERS) - (piece in _CLOSERS)
        yield piece, depth


def _split(text: str, separators: tuple[str, ...]) -> list[str]:
    """Parts and separators in turn. Nothing within brackets is split."""
    parts = [""]
    for piece, depth in _depths(text):
        if piece in separators and not depth:
            parts += [piece, ""]
        else:
            parts[-1] += piece
    return parts


def _inside(text: str) -> str | None:
    """What stands between the first bracket and the last, if they belong together."""
    pieces = list(_depths(text))
    if len(pieces) < 2 or pieces[-1][1] or not all(depth > 0 for _, depth in pieces[:-1]):
        return None
    return text[len(pieces[0][0]) : -len(pieces[-1][0])]
