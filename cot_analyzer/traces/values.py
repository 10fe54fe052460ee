"""One canonical spelling per answer, and the portable comparison of two answers."""

import unicodedata
from fractions import Fraction
from functools import lru_cache

import regex

from cot_analyzer.numerals import (
    MAX_DIGITS,
    SCALE_WORDS,
    ascii_digits,
    format_rational,
    from_words,
    plain_numeral,
)
from cot_analyzer.traces.arithmetic import evaluate

NO_SOLUTION = "NaN"
MAX_EXPRESSION_CHARS = 1_000
MAX_NESTED_WRAPPERS = 8

_SYMBOLS = str.maketrans(
    dict.fromkeys("−–—‐‑﹣", "-")
    | dict.fromkeys("×·⋅∗", "*")
    | dict.fromkeys("÷⁄∕", "/")
    | dict.fromkeys("\u200b\u200c\u200d\ufeff", "")
    | {"π": "\\pi ", "√": "\\sqrt ", "∞": "\\infty ", "。": ".", "≤": "\\le ", "≥": "\\ge "}
    | {"℃": "°", "℉": "°", "º": "°"}
)
_SUPERSCRIPT = regex.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+")
_VULGAR = regex.compile("[¼-¾⅐-⅞]")
_TEXT = r"\\(?:text(?:rm|normal|sf|tt|up|bf|it)?|mbox|mathrm|operatorname)\s*+"
_WRAPPER = regex.compile(
    rf"(?:{_TEXT}|\\(?:math(?:bf|it|sf|tt)|bm|boldsymbol|pmb|emph|underline|boxed|fbox|num|ensuremath"
    r"|textcolor\{\w++\})\s*+)\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+)\}"
)
_RESPELLINGS = [
    (regex.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\\[dtc](frac|binom)", r"\\\1"),
        # A decimal comma, where it can be neither a thousands separator nor a list.
        (r"(?<=\d)\{,\}(?!\d{3}(?!\d))|(?<=^\D{0,9}\d++),(?=0\d\D*+$)|(?<=^-?0),(?=\d{3}\D*+$)", "."),
        (r"\{,\}|,\\!\s?", ","),
        (r"\\(?:left|right|[bB]igg?[lr]?|displaystyle|textstyle|[lL]arge|[hH]uge|bf|rm)(?![a-zA-Z])", ""),
        (
            r"\\color\{\w++\}|\\!|`|(?<=\d)\^\{(?:\\\w++\{)?(?:st|nd|rd|th)\}++|(?<!\\)\\[()\[\]]|\*\*(?!\d)|(?<![\d)])\*\*|__",
            "",
        ),
        (r"\*\*", "^"),
        (r"(?<!\\)\\[,;: ]|~|\\q?quad", " "),
        (r"\\(?:cdot|times|ast)(?![a-zA-Z])", "*"),
        (r"\\div(?![a-zA-Z])", "/"),
        (r"\\approx", "≈"),
        (r"^(?:negative|minus) (?=\d)", "-"),
        (r"(?<=\d) out of (?=\d)", "/"),
        (r"(?<=\d)万", "*10^4"),
        (r"(?<=\d)亿", "*10^8"),
        (r"^\[(-?[\d.]++)\]$", r"\1"),
        (r"[\p{Emoji_Presentation}✓✔∎□■\ufe0f]|\\(?:checkmark|blacksquare|square|qed)\b", ""),
        (r"\\([lg]e)q(?![a-zA-Z])", r"\\\1"),
        (r"(?:\^\s?\{?\s?\\circ\s?\}?|\\degree|\\textdegree|°)(?:\s?(?:[CF]\b|\\text\{\s?[CF]\}))?", ""),
        (r"(?:\b(?:US|[ACR]))?\\?\p{Sc}|\\(?:pounds|euro|textdollar)|\\?%|\b(?:USD|EUR|Rs\.?)(?=\s?\d)", ""),
        (r"(?<![a-zA-Z\\])(sqrt|pi)(?![a-zA-Z])", r"\\\1"),
        (r"\\(frac|binom)\s?(\d)\s?(\d)", r"\\\1{\2}{\3}"),
        (r"\\(frac|binom)\s?(\d)(?=\{)", r"\\\1{\2}"),
        (r"\\sqrt\s{0,2}(\d++)", r"\\sqrt{\1}"),
        (r"\{([^{}]*?)\\over(?![a-z])([^{}]*+)\}", r"\\frac{\1}{\2}"),
    ]
]
_LEAD = regex.compile(
    r"^(?:(?:the |final )*+answer(?: is)?\s?:?|about |approximately |approx\. |exactly |roughly |[=≈])\s*+",
    regex.IGNORECASE,
)
_NAME = regex.compile(
    r"(?:m? ?\\(?:angle|triangle) ?)?(?:\\?\p{L}[\p{L} ]*+|[a-z] ?[-+*] ?[a-z](?: ?[-+*] ?[a-z])*+ ?)"
    r"(?:_\w|_\{[^{}]*+\})?(?:\([^()]*+\))? ?|\\overline\{\w++\} ?|\|\w++\| ?|\[\w++\] ?"
)
_TEXT_UNIT = regex.compile(rf"(?<=\S) ?(?:(?:{_TEXT}\{{[^{{}}\d]*+\}}(?:\^\{{?-?\d\}}?)?[ /*]*+)++)\.?$")
_NOT_UNIT = regex.compile(
    r"\b(?:or|and|not|[ap]\.? ?m|squared|cubed|factorial|halves|thirds?|quarters? of|fourths?|fifths?"
    rf"|sin|cos|tan|log|ln|mod|{'|'.join(SCALE_WORDS)})\b|\{{ ?[ie] ?\}}|[万亿千百]",
    regex.IGNORECASE,
)
_SHORT_UNITS = "cm|mm|km|kg|mg|ml|mL|dm|ft|in|yd|mi|lbs?|oz|hrs?|mins?|secs?|mph|sq|cu|kW|Hz|am|st|nd|rd|th"
_WORD_UNIT = regex.compile(
    rf"(?<=[\d}})]|\\pi)(?: ?(?:{_SHORT_UNITS})\b| [mgshlL](?=$|[/.]|\^\{{?\d)"
    r"| (?!abc|xyz)(?=\p{L}*[aeiouyäöüé])\p{L}{3}"
    r"| ?[^\P{L}\p{Latin}\p{Greek}])(?:[\p{L}\p{M} ./'()-]|\^\{?-?\d\}?)*+$"
)
_SCALED = regex.compile(rf"^(-?[\d.,]++) ?({'|'.join(SCALE_WORDS)})\b[\p{{L}} ]*+$", regex.IGNORECASE)
_GROUPED = regex.compile(r"[-+]?[1-9]\d{0,2}(?:(?:[, '’]\d{3})++|(?:,\d\d(?=,))++,\d{3})(?:\.\d++)?")
_GROUPED_INSIDE = regex.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3}(?!\d))++")
_MIXED = regex.compile(r"([-+]?)(\d++)(?: ?\\frac\{(\d++)\}\{(\d++)\}| (\d++)/(\d++))")
_REPEATING = regex.compile(r"(-?)(\d*+)\.(\d*+)\\(?:overline|bar)\{(\d++)\}")
_DECIMAL = regex.compile(r"([-+]?)(\d++(?:\.\d++)?)")
_NO_SOLUTION = regex.compile(r"nan|no (?:real |such )?solutions?(?: exists?)?", regex.IGNORECASE)
_VARIABLE = regex.compile(r"(?<![\p{L}\\])\p{Latin}(?!\p{L})(?<!\de)")
_PLACEHOLDER = regex.compile(r"n/a|\\[lc]?dots|\\phantom.*|<?(?:your |final )*+(?:answer|value)>?", regex.IGNORECASE)
_CHOICE = regex.compile(r"\(([a-e])\)|\(([A-E])\)(?: .*)?")
_CONSTANT = regex.compile(r"\d|\\pi")
_GROUP_MARK = regex.compile("[, '’]")
_LISTING = regex.compile(r"[,;]\D|\b(?:or|and)\b")
_BRACKET = regex.compile(r"[(\[]|\\\{")
_NEEDLESS_SPACE = regex.compile(r"(?<![a-zA-Z\d]) | (?![a-zA-Z\d])|(?<=\d) (?=[a-zA-Z])(?!or |and )")
_NEEDLESS_BRACES = regex.compile(r"([\^_])\{(\w)\}(?!\d)")


@lru_cache(maxsize=4096)
def canonical(answer: str) -> str | None:
    """An answer without decoration, units or a leading `x =`; None if nothing is left.

    A rational value becomes an integer, a finite decimal or `p/q`. Anything else stays as tidied LaTeX.
    """
    text = " ".join(answer.split())
    if text.isascii() and text.isdigit():
        return plain_numeral(text)
    if len(text) <= MAX_EXPRESSION_CHARS:
        text = _bare(_respell(text))
    if decimal := _DECIMAL.fullmatch(text):
        digits = plain_numeral(decimal[2])
        return f"-{digits}" if decimal[1] == "-" and digits != "0" else digits
    if len(text) > MAX_EXPRESSION_CHARS:
        return text[:MAX_DIGITS]
    if _PLACEHOLDER.fullmatch(text):
        return None
    if _NO_SOLUTION.fullmatch(text):
        return NO_SOLUTION
    if (number := from_words(text)) is not None:
        return str(number)
    if choice := _CHOICE.fullmatch(text):
        return (choice[1] or choice[2]).upper()
    text = _NEEDLESS_SPACE.sub("", _as_arithmetic(text))
    value = evaluate(text)
    if isinstance(value, Fraction):
        return format_rational(value)
    return _NEEDLESS_BRACES.sub(r"\1\2", text) if any(c.isalnum() for c in text) else None


@lru_cache(maxsize=4096)
def answer_key(answer: str) -> str:
    """Equal for canonical answers that mean the same. Irrational constants are compared to 12 digits."""
    value = evaluate(answer)
    if isinstance(value, float):
        return f"{value:.12g}"
    return answer.casefold() if len(answer) > 2 and answer.replace(" ", "").isalpha() else answer


def _respell(text: str) -> str:
    if not text.isascii():
        text = _SUPERSCRIPT.sub(lambda match: f"^{{{match[0]}}}", text.translate(_SYMBOLS))
        text = _VULGAR.sub(lambda match: f" {match[0]}", text)
        text = ascii_digits(unicodedata.normalize("NFKC", text).translate(_SYMBOLS))
    for pattern, replacement in _RESPELLINGS:
        text = pattern.sub(replacement, text)
    return " ".join(text.split())


def _bare(text: str) -> str:
    for _ in range(MAX_NESTED_WRAPPERS):
        unit = _TEXT_UNIT.search(text)
        if unit and not _NOT_UNIT.search(unit[0]) and _CONSTANT.search(text, 0, unit.start()):
            text = text[: unit.start()]
        unwrapped = _WRAPPER.sub(r"\1", text).strip(' *"').rstrip(".,; ")
        if unwrapped[:1] + unwrapped[-1:] == "{}" and not any(mark in unwrapped[1:-1] for mark in "{},"):
            unwrapped = unwrapped[1:-1]
        if unwrapped == text:
            break
        text = " ".join(unwrapped.split())
    text = _right_hand_side(_LEAD.sub("", text))
    if scaled := _SCALED.match(text):
        return f"{scaled[1].replace(',', '')}*{SCALE_WORDS[scaled[2].lower()]}"
    unit = _WORD_UNIT.search(text)
    if unit and not _NOT_UNIT.search(unit[0]) and not _VARIABLE.search(text[: unit.start()]):
        text = text[: unit.start()]
    text = text.strip()
    return _GROUP_MARK.sub("", text) if _GROUPED.fullmatch(text) else text


def _right_hand_side(text: str) -> str:
    """`x = 12` and `3 + 4 = 7` give their value. `y = 2x + 1` and `x = 1, y = 2` are answers as they are."""
    exact = text.partition("≈")[0]
    text = exact if evaluate(exact.rpartition("=")[2].replace(" ", "")) is not None else text.replace("≈", "=")
    first, *middle, last = text.split("=") if "=" in text else ("", "")
    if not first or first[-1] in "<>!" or any(map(_LISTING.search, middle)):
        return text
    named = _NAME.fullmatch(first) or evaluate(first.replace(" ", "")) is not None
    has_variable = _VARIABLE.search(_WORD_UNIT.sub("", last))
    return last.strip() if named and not has_variable else text


def _as_arithmetic(text: str) -> str:
    if mixed := _MIXED.fullmatch(text):
        return f"{mixed[1]}({mixed[2]}+{mixed[3] or mixed[5]}/{mixed[4] or mixed[6]})"
    if repeating := _REPEATING.fullmatch(text):
        sign, whole, part, cycle = repeating.groups()
        return f"{sign}({whole or 0}.{part or 0}+{cycle}/{'9' * len(cycle)}{'0' * len(part)})"
    if "\\frac" in text and not _BRACKET.search(text):
        return _GROUPED_INSIDE.sub(lambda match: match[0].replace(",", ""), text)
    return text
